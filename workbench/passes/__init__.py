"""Changes that give a new program."""
