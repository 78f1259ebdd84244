"""The fast recipe for classifiers."""
