"""The experiments that reproduce the papers' tables, with one file for each paper."""
