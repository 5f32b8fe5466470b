"""One search, step by step. `run` gives the order."""
