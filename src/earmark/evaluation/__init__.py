"""Scores, with intervals that respect groups."""
