"""The formats of results, the run folder, and the rules for replacing any file."""
