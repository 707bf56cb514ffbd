"""Metrics, calibration, thresholds and cross-validation, with intervals that respect groups."""
