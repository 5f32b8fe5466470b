"""The HTTP server behind `bitnas serve`."""
