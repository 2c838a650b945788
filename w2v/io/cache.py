"""The folder in which w2v keeps what it can make again."""

import os
from pathlib import Path


def user_cache() -> Path:
    """The path `$XDG_CACHE_HOME/w2v`, or `~/.cache/w2v` by default. The folder is not created here.

    A user who has no home to write to, as in many containers, gets `.cache/w2v` in the working folder.
    """
    if given := os.environ.get("XDG_CACHE_HOME"):
        return Path(given).expanduser() / "w2v"
    in_home = Path(os.path.expanduser("~/.cache/w2v"))
    has_home = in_home.is_absolute() and is_writable(in_home)
    return in_home if has_home else Path.cwd() / ".cache" / "w2v"


def is_writable(folder: Path) -> bool:
    """Whether files can be put into this folder, once any missing part of its absolute path is made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
