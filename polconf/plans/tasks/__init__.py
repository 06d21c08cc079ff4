"""What a source's columns mean: clean rows, and the checks on them."""
