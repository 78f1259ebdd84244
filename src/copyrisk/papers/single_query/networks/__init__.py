"""The published networks that the paper trains as students, one file each."""
