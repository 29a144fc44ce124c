"""Static pictures and HTML."""
