"""A lone owner and an outside analyst: the same protocol, with two files for a network."""
