"""Timing w2v beside its peers."""
