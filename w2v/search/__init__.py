"""The search for the best model and loss, on Ray Tune. `stages.py` is the place to start."""
