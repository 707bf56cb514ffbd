"""The named models: one file for each family, and the registry."""
