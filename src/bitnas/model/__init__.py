"""The shipped classifier and its metrics. Nothing here imports torch."""
