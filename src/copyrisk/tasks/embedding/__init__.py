"""Models that answer with a vector, by which images are compared."""
