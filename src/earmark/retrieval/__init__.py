"""Search by example: stored embeddings of recordings, and rankings of their moments."""
