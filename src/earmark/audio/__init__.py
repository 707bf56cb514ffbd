"""Finding, decoding and resampling audio. Blocks are float32 `(samples, channels)`."""
