"""What people read: the page of a search, and the comparison of samplers."""
