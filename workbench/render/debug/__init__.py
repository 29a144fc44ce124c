"""A debugger or a finding as static HTML."""
