"""A profile as charts and static HTML."""
