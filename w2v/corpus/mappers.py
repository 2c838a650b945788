"""Ways to run a corpus stage over its items in this process. `cluster/data.py` has Ray Data's."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Given a stage's name, calls a function on each item and returns the results in order."""

_listener: ContextVar[Callable[[int], None]] = ContextVar("listener", default=lambda size: None)


def advance(size: int = 0) -> None:
    """A task calls this often, with the bytes of text done since its last call. It may be stopped here."""
    _listener.get()(size)


def call_watched(function: Callable[[Any], Any], item: Any, watch: Callable[[int], None]) -> Any:
    """`function(item)`. At each `advance` in it, `watch` is told the bytes done so far."""
    done = 0

    def listen(size: int) -> None:
        nonlocal done
        done += size
        watch(done)

    context = copy_context()
    context.run(_listener.set, listen)
    return context.run(function, item)


class StageProgress:
    """Announces lines such as `tokenize 1/3, 12.5 MB at 0.31 MB/s`. Any thread may update it."""

    def __init__(self, stage: str, items: int, announce: Callable[[str], None]) -> None:
        self._stage, self._announce, self._sizes = stage, announce, [0] * items
        self._finished, self._started, self._lock = 0, time.perf_counter(), threading.Lock()
        self.update({})

    def update(self, sizes: dict[int, int], finished: int = 0) -> None:
        """`sizes` gives the bytes done by item, as totals, so that a task run twice counts once."""
        with self._lock:
            for index, size in sizes.items():
                self._sizes[index] = max(size, self._sizes[index])
            self._finished += finished
            line = f"{self._stage} {self._finished}/{len(self._sizes)}"
            if megabytes := sum(self._sizes) / 1e6:
                seconds = time.perf_counter() - self._started
                line += f", {megabytes:,.2f} MB at {megabytes / seconds:,.2f} MB/s"
            self._announce(line)


def map_here(_stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(map(function, items))


@dataclass(frozen=True)
class ThreadMapper:
    """NumPy and Arrow do most of the work without the GIL, and threads need no copy of a corpus in memory."""

    threads: int
    announce: Callable[[str], None]

    def __call__(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        progress, stopped = StageProgress(stage, len(items), self.announce), threading.Event()

        def run(index: int) -> Any:
            def watch(size: int) -> None:
                if stopped.is_set():
                    raise CancelledError
                progress.update({index: size})

            result = call_watched(function, items[index], watch)
            progress.update({}, finished=1)
            return result

        # A lone item may be a generator, such as a database cursor, that only this thread may read.
        if len(items) == 1:
            return [run(0)]
        with ThreadPoolExecutor(self.threads, "w2v-corpus") as pool:
            try:
                return list(pool.map(run, range(len(items))))
            finally:
                stopped.set()  # after Ctrl-C or an error, the pool still waits for its running tasks
