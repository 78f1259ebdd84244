"""Models that answer with a class for each pixel: segmentation and background removal."""
