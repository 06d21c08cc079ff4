"""What a source's columns mean: clean rows, the checks on them, and their summary."""
