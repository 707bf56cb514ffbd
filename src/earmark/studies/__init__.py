"""The papers' tables and figures: one file for each study, and the runner."""
