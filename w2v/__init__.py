"""word2vec training and queries.

`train` trains a model in this process, `load` opens a saved one, and `load_vectors` another tool's file. The
names are imported on first use, so that `import w2v` costs nothing in the workers that never query.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from w2v.version import __version__

if TYPE_CHECKING:
    from w2v.api import train
    from w2v.errors import W2VError
    from w2v.vectors.formats import load_vectors
    from w2v.vectors.model import Model, load
    from w2v.vectors.queries import Vectors

__all__ = ["Model", "Vectors", "W2VError", "__version__", "load", "load_vectors", "train"]

_HOMES = {
    "Model": "w2v.vectors.model",
    "Vectors": "w2v.vectors.queries",
    "W2VError": "w2v.errors",
    "load": "w2v.vectors.model",
    "load_vectors": "w2v.vectors.formats",
    "train": "w2v.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'w2v' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
