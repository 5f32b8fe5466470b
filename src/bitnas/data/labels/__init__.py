"""Which class, split and group each image has."""
