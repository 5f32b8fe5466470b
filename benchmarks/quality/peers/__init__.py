"""What a user would run instead of bitnas. Each peer is a script that is timed whole."""
