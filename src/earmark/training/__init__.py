"""Training a network: cached features, sampling, augmentation, losses and the loop."""
