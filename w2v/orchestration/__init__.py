"""Released import paths. The code is elsewhere."""
