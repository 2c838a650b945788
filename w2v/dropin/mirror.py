"""The import hook that makes `w2v.gensim.X` stand for `gensim.X`, at any depth.

A package, or a module that holds something which we replace, is shown through a `View`. Any other module is
gensim's own object. gensim itself is never changed.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from w2v.dropin.classes import REPLACEMENTS

_OURS = {id(theirs): ours for theirs, ours in REPLACEMENTS.items()}
_THEIRS = {id(ours): theirs for theirs, ours in REPLACEMENTS.items()}
"""Both directions of `REPLACEMENTS`, by `id`, since a module's other values need not be hashable."""


def install() -> None:
    """Make the modules below `w2v.gensim` importable."""
    if not any(isinstance(finder, _Mirror) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Mirror())


def mirrored(value: Any) -> Any:
    """What `w2v.gensim` shows in place of a value of gensim's."""
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "gensim":
        return import_module(f"w2v.{value.__name__}")
    return _OURS.get(id(value), value)


def public_names(module: ModuleType) -> list[str]:
    """The names that `import *` takes from a module."""
    return list(getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")]))


class View(ModuleType):
    """A module of gensim's, with our classes and loaders. It holds no copy, so changes go both ways."""

    def __getattr__(self, name: str) -> Any:
        original = _original(self)
        return public_names(original) if name == "__all__" else mirrored(getattr(original, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, View):  # the import system's own records
            super().__setattr__(name, value)
        else:
            setattr(_original(self), name, _THEIRS.get(id(value), value))

    def __delattr__(self, name: str) -> None:
        delattr(_original(self), name)

    def __dir__(self) -> list[str]:
        return dir(_original(self))


def _original(view: View) -> ModuleType:
    return sys.modules[view.__name__.removeprefix("w2v.")]


class _Mirror(MetaPathFinder, Loader):
    """Finds and loads the modules below `w2v.gensim`. Those of `gensim.models` are also found at the top."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not fullname.startswith("w2v.gensim."):
            return None
        below = fullname.removeprefix("w2v.gensim.")
        found = find_spec(f"gensim.{below}")
        if not found and "." not in below:
            found = find_spec(f"gensim.models.{below}")
        if not found:
            return None
        is_package = found.submodule_search_locations is not None
        return ModuleSpec(fullname, self, loader_state=found.name, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        original = import_module(module.__spec__.loader_state)
        if module.__name__ != f"w2v.{module.__spec__.loader_state}":  # a short name, without `models`
            sys.modules[module.__name__] = mirrored(original)
        elif hasattr(original, "__path__") or any(id(value) in _OURS for value in vars(original).values()):
            module.__doc__ = original.__doc__
            module.__class__ = View
        else:
            sys.modules[module.__name__] = original
