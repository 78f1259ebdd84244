"""Models that answer with tags, of which any number may be true."""
