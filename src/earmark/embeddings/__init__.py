"""Pretrained encoders behind one interface, with a cache of their embeddings."""
