"""From clips to a checked model file: features, batches, the loop, calibration, export."""
