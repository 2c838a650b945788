"""Runs first in the driver and in each process of a private cluster."""

import gc


def collect_less() -> None:
    """Importing torch, Ray and pandas makes millions of lasting objects, and the collector keeps rescanning them."""
    gc.set_threshold(200_000, 50, 100)
