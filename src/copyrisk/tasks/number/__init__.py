"""Models that answer with a few real values, such as an age or a score of quality."""
