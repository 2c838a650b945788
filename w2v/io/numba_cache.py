"""numba's disk cache, made safe for processes that compile at the same time.

numba keeps one index for all the signatures of a function, and numbers its files of code without a lock. Two
processes can take the same number, and one signature then runs the other's code for ever. Here each
signature has an index of its own, so processes that write the same file write the same code.
"""

import hashlib
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


def cached(function: Any) -> Any:
    """A decorator for a function that `njit` has made, to use instead of `cache=True`.

    If numba finds no folder that it can write to, each process compiles the function anew.
    """
    with suppress(RuntimeError):
        function._cache = _Cache(function.py_func)
    return function


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file: Any = _IndexForEachKey(self.cache_path, self._impl.filename_base, source_stamp)


class _IndexForEachKey:
    """The files of one function. A key holds the signature, the CPU's features and a hash of the bytecode."""

    def __init__(self, folder: str, prefix: str, source_stamp: Any) -> None:
        self._folder = folder
        self._prefix = prefix
        self._source_stamp = source_stamp

    def load(self, key: Any) -> Any:
        return self._index(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        self._index(key).save(key, data)

    def _index(self, key: Any) -> IndexDataCacheFile:
        signature, *rest = key
        described = repr([list(map(str, signature)), rest, self._source_stamp])
        digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        return IndexDataCacheFile(self._folder, f"{self._prefix}.{digest}", self._source_stamp)
