"""Each image decoded once, and kept by its content."""
