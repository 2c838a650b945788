"""Ray Data runs the corpus stages in parallel."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import ray
from ray import cloudpickle
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from w2v.cluster.credentials import secret_fetcher
from w2v.cluster.nodes import HANDOVER_SECONDS, WaitLimit
from w2v.cluster.ray_internals import on_each_step, on_node
from w2v.corpus.mappers import StageBars, StageProgress, call_watched, no_bar
from w2v.errors import W2VError

REPORT_SECONDS = 0.5


class Calls(Datasource):
    """A Ray Data source that has one read task for each item. `read` gives an item's blocks."""

    def __init__(self, name: str, read: Callable[[Any], Iterator[pa.Table]], items: Sequence[Any]) -> None:
        super().__init__()
        fetch_secrets = secret_fetcher()

        def read_with_secrets(item: Any) -> Iterator[pa.Table]:
            fetch_secrets()
            return read(item)

        self._name, self._read, self._items = name, read_with_secrets, items

    def get_name(self) -> str:
        return self._name

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ReadTask(lambda item=item, read=self._read: read(item), unknown) for item in self._items]  # type: ignore[misc]

    def dataset(self, **options: Any) -> ray.data.Dataset:
        """The dataset of all the blocks, in the order of the items. The options are `read_datasource`'s."""
        dataset = ray.data.read_datasource(self, override_num_blocks=len(self._items), **options)
        dataset.set_name(self._name)
        dataset.context.execution_options.preserve_order = True
        dataset.context.execution_no_progress_timeout_s = -1  # a task or a round may well take half an hour
        return dataset


@dataclass(frozen=True)
class RayMapper:
    """The `Mapper` of the workflows, which runs each item of a corpus stage as a Ray Data task."""

    cores: int
    """The largest number of tasks that run at once."""
    reserve: bool
    """Whether each task reserves a CPU. None does on a private cluster, whose workers may hold them all."""
    bars: StageBars = no_bar
    wait_seconds: float = math.inf
    """How long other jobs may hold every CPU, while no task runs."""
    say: Callable[[str], None] = print

    def __call__(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if not items:
            return []
        with self.bars(stage, len(items)) as bar:
            return self._map(stage, function, items, StageProgress(bar))

    def _map(
        self, stage: str, function: Callable[[Any], Any], items: Sequence[Any], progress: StageProgress
    ) -> list[Any]:
        board, results = self._board, []
        call = uuid.uuid4().hex

        def read(numbered: tuple[int, Any]) -> Iterator[pa.Table]:
            index, item = numbered
            posted, done = time.monotonic(), 0

            def watch(size: int) -> None:
                nonlocal posted, done
                done = size
                if time.monotonic() - posted >= REPORT_SECONDS:
                    posted = time.monotonic()
                    board.post.remote(call, index, size)

            pa.set_cpu_count(1)
            board.post.remote(call, index, 0)
            try:
                result = call_watched(function, item, watch)
            except W2VError as error:  # travels as a result, so that it arrives without Ray's wrapping
                result = error
            board.end.remote(call, index)
            pickled = pa.array([cloudpickle.dumps(result)], pa.large_binary())
            yield pa.table({"result": pickled, "size": [done]})

        calls = Calls(stage.title(), read, list(enumerate(items)))
        dataset = calls.dataset(num_cpus=int(self.reserve), concurrency=self.cores)
        limit = WaitLimit(self.wait_seconds, self.say, HANDOVER_SECONDS)
        looked_at = time.monotonic()

        def look() -> None:
            nonlocal looked_at
            if time.monotonic() - looked_at < REPORT_SECONDS:
                return
            looked_at = time.monotonic()
            with suppress(ray.exceptions.RayError):  # the work goes on without its progress
                sizes, running = ray.get(board.read.remote(call), timeout=0.2)
                progress.update(sizes)
                is_stuck = self.reserve and not running and ray.available_resources().get("CPU", 0) < 1
                limit.check(
                    "Encoding the corpus needs a CPU, and other jobs hold them all." if is_stuck else None
                )

        with on_each_step(dataset, look):
            for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for value, size in zip(batch["result"], batch["size"], strict=True):
                    results.append(cloudpickle.loads(value.as_py()))
                    if isinstance(results[-1], W2VError):
                        raise results[-1]
                    progress.update({len(results) - 1: size.as_py()}, finished=1)
        return results

    @cached_property
    def _board(self) -> Any:
        """The `_Board` actor. It is on the driver's node, so that it is not lost with another node."""
        here = on_node(ray.get_runtime_context().get_node_id())
        return ray.remote(_Board).options(num_cpus=0, label_selector=here).remote()


class _Board:
    """The place where running tasks post their progress. Ray Data itself passes on only what is finished."""

    def __init__(self) -> None:
        self._sizes: dict[str, dict[int, int]] = defaultdict(dict)
        self._running: dict[str, set[int]] = defaultdict(set)

    def post(self, call: str, index: int, size: int) -> None:
        self._sizes[call][index] = size
        self._running[call].add(index)

    def end(self, call: str, index: int) -> None:
        self._running[call].discard(index)

    def read(self, call: str) -> tuple[dict[int, int], int]:
        """The bytes that each task of a call has processed, and the number of its tasks that are running."""
        return self._sizes[call], len(self._running[call])
