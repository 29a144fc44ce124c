"""Charts and cards of what a language model wrote."""
