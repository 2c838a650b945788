"""The folder in which w2v keeps what it can make again."""

import os
from pathlib import Path


def user_cache() -> Path:
    """The path `$XDG_CACHE_HOME/w2v`, or `~/.cache/w2v` by default. The folder is not created here."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "w2v"
