"""Held-out scores: metrics, calibration, thresholds and cross-validation."""
