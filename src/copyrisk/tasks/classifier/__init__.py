"""Models that answer a picture with a label, or with a score for each class."""
