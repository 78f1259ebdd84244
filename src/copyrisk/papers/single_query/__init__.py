"""The paper "Stealing Image-to-Image Translation Models With a Single Query"."""
