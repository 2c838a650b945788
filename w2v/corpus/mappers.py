"""Ways to run a corpus stage over its items in this process. `cluster/data.py` has Ray Data's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Given a stage's name, calls a function on each item and returns the results in order."""


def map_here(_stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(map(function, items))


@dataclass(frozen=True)
class ThreadMapper:
    """NumPy and Arrow do most of the work without the GIL, and threads need no copy of a corpus in memory."""

    threads: int
    announce: Callable[[str, int, int], None]

    def __call__(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        self.announce(stage, 0, len(items))
        with ThreadPoolExecutor(self.threads, "w2v-corpus") as pool:
            # A lone item may be a generator, such as a database cursor, that only its own thread may read.
            for result in pool.map(function, items) if len(items) > 1 else map(function, items):
                results.append(result)
                self.announce(stage, len(results), len(items))
        return results
