"""Scoring a model on benchmarks and held-out text, with intervals. Start with `scores.py`."""
