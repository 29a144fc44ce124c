"""A report as charts and static HTML."""
