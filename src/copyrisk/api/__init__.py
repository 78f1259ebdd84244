"""The library's functions, one file for each command."""
