"""The command line. Commands import their work lazily, so that `predict` starts quickly."""
