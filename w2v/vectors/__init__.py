"""Saved models, strategies, queries and exchange formats."""
