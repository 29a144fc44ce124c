"""A comparison as charts and static HTML."""
