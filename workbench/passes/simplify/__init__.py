"""Local rules, which `rounds` applies to every graph until none is left to apply."""
