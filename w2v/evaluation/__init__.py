"""Benchmarks, held-out scores and their intervals."""
