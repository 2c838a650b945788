"""Start-up is much of a small run, and most of start-up is imports."""

import atexit
import gc
import threading
from importlib import import_module


def collect_less() -> None:
    """Importing torch and Ray makes millions of lasting objects, which the collector keeps rescanning."""
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)


def import_in_background(*modules: str) -> threading.Thread:
    thread = threading.Thread(
        target=lambda: list(map(import_module, modules)), name="w2v-imports", daemon=True
    )
    thread.start()
    return thread
