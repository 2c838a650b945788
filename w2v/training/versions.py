"""The versions that a result depends on, which a model records."""

import platform
import unicodedata
from contextlib import suppress
from functools import cache
from importlib import metadata

from w2v.corpus.tokenizers import LIBRARIES
from w2v.version import __version__

_ALWAYS = ("numpy", "numba", "llvmlite", "torch", "triton", "pyarrow", "scipy", "ray", "optuna", "gensim")


@cache
def versions(tokenizer: str) -> dict[str, str]:
    """The versions of w2v, Python and the libraries that cut, train or score, and the kind of machine."""
    found = {
        "w2v": __version__,
        "python": platform.python_version(),
        "unicode": unicodedata.unidata_version,
        "platform": f"{platform.system()} {platform.machine()}",
    }
    for package in (*_ALWAYS, *LIBRARIES.get(tokenizer, ())):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
