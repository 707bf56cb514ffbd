"""Detection over many recordings: resumable, in order, and written as it comes."""
