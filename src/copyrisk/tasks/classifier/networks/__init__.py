"""The networks that make up the fast recipe's copy of a classifier."""
