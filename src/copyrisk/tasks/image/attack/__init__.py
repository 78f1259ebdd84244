"""The fast recipe for image-to-image models."""
