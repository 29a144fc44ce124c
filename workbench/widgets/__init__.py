"""Live views. Requests come from the browser; what `render` draws goes back as synced traits."""
