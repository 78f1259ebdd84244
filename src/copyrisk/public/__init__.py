"""Models that anyone can download, as networks that a baseline or a copy can be made of."""
