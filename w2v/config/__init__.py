"""Settings, their checks and limits, and the overrides that change them."""
