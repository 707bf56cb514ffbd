"""One module for each layout or annotation format."""
