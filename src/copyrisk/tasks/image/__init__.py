"""Models that answer a picture with a picture."""
