"""Which images must stay together."""
