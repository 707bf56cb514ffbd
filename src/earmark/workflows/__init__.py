"""Whole jobs. The command line is a thin caller of these."""
