"""The fast recipe for these kinds."""
