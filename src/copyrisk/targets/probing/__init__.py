"""Working out how a local model is fed, by trying the usual conventions on a few images."""
