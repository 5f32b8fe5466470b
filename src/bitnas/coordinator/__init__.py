"""A search from start to end, and the other jobs that join the packages."""
