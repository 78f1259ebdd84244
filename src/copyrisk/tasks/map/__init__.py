"""Models that answer with a quantity for each pixel: depth, disparity, edges or heat."""
