"""Ways to fit a model: from scratch, on a pretrained encoder, or as an ensemble."""
