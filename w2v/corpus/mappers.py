"""Ways to run a corpus stage over its items in this process. `cluster/data.py` has Ray Data's."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]
"""A mapper takes a stage's name, calls a function on each item, and returns the results in order."""
StageBars = Callable[[str, int], tqdm]
"""Makes the progress bar of a stage, from its name and its number of tasks."""

_listener: ContextVar[Callable[[int], None]] = ContextVar("listener", default=lambda size: None)


def advance(size: int = 0) -> None:
    """Report that the current task has processed `size` more bytes of text.

    A task should call this often, even with no bytes, because a mapper cancels it by raising an exception
    from this call. Outside `call_watched`, the call does nothing.
    """
    _listener.get()(size)


def call_watched(function: Callable[[Any], Any], item: Any, watch: Callable[[int], None]) -> Any:
    """Call `function(item)`. At each `advance` within it, `watch` is told the bytes done so far."""
    done = 0

    def listen(size: int) -> None:
        nonlocal done
        done += size
        watch(done)

    context = copy_context()
    context.run(_listener.set, listen)
    return context.run(function, item)


class StageProgress:
    """A stage's progress, shown as in `tokenize 1/3, 12.5 MB at 0.31 MB/s`. Any thread may update it."""

    def __init__(self, bar: tqdm) -> None:
        self._bar, self._started, self._lock = bar, time.perf_counter(), threading.Lock()
        self._bytes_done: dict[int, int] = {}

    def update(self, bytes_done: dict[int, int], finished: int = 0) -> None:
        """Show the tasks' progress, and count `finished` more tasks as complete.

        `bytes_done` maps a task's number to its total so far, so that a task which is run twice counts once.
        """
        with self._lock:
            for task, size in bytes_done.items():
                self._bytes_done[task] = max(size, self._bytes_done.get(task, 0))
            if megabytes := sum(self._bytes_done.values()) / 1e6:
                throughput = megabytes / (time.perf_counter() - self._started)
                self._bar.set_postfix_str(f"{megabytes:,.2f} MB at {throughput:,.2f} MB/s", refresh=False)
            self._bar.update(finished)


def no_bar(_stage: str, tasks: int) -> tqdm:
    """The `StageBars` that shows nothing."""
    return tqdm(total=tasks, disable=True)


def map_here(_stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The `Mapper` that works through the items in this thread."""
    return list(map(function, items))


@dataclass(frozen=True)
class ThreadMapper:
    """The `Mapper` of `w2v.train`.

    NumPy and Arrow do most of the work without the GIL, and threads need no copy of a corpus in memory.
    """

    threads: int
    bars: StageBars = no_bar

    def __call__(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        with self.bars(stage, len(items)) as bar:
            return self._map(function, items, StageProgress(bar))

    def _map(
        self, function: Callable[[Any], Any], items: Sequence[Any], progress: StageProgress
    ) -> list[Any]:
        stopped = threading.Event()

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
