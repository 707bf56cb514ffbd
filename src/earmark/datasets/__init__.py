"""Labelled audio: every layout becomes one table of clips, which is surveyed and split."""
