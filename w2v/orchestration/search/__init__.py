"""The Ray Tune search."""
