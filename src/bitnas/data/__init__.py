"""From a user's files to one audited, split, uint8 array."""
