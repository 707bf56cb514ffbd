"""Training a detector on whole recordings, with a target for each time step."""
