"""A file's bytes to upright 8-bit pixels: one preprocessing for training and prediction."""
