"""Ray Data: runs the corpus stages in parallel, and streams each worker its rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray import cloudpickle
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import W2VError
from w2v.training.plan import Plan, gather

TASK_TOKENS = 1 << 24
"""Read by one feeding task, which spreads the fixed cost of a task."""
FEED_BYTES = 1 << 26
"""How far the feed runs ahead of a worker."""


class _Calls(Datasource):
    """A read task for each item. `read` gives an item's blocks."""

    def __init__(self, name: str, read: Callable[[Any], Iterator[pa.Table]], items: Sequence[Any]) -> None:
        super().__init__()
        self._name, self._read, self._items = name, read, items

    def get_name(self) -> str:
        return self._name

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ReadTask(lambda item=item, read=self._read: read(item), unknown) for item in self._items]  # type: ignore[misc]

    def dataset(self, **options: Any) -> ray.data.Dataset:
        dataset = ray.data.read_datasource(self, override_num_blocks=len(self._items), **options)
        dataset.set_name(self._name)
        dataset.context.execution_options.preserve_order = True
        dataset.context.target_max_block_size = None
        return dataset


@dataclass(frozen=True)
class RayMapper:
    """The `Mapper` of the corpus stages."""

    cores: int
    reserve: bool
    """Whether tasks take CPUs from Ray. They must not while training workers already hold them all."""
    announce: Callable[[str, int, int], None]

    def __call__(self, stage: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        def read(item: Any) -> Iterator[pa.Table]:
            pa.set_cpu_count(1)
            try:
                result = function(item)
            except W2VError as error:  # travels as a result, so that it arrives without Ray's wrapping
                result = error
            yield pa.table({"result": pa.array([cloudpickle.dumps(result)], pa.large_binary())})

        results: list[Any] = []
        if items:
            self.announce(stage, 0, len(items))
            dataset = _Calls(stage.title(), read, items).dataset(
                num_cpus=int(self.reserve), concurrency=self.cores
            )
            for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                results += [cloudpickle.loads(value) for value in batch["result"].to_pylist()]
                if isinstance(results[-1], W2VError):
                    raise results[-1]
                self.announce(stage, len(results), len(items))
        return results


def feed(corpus: EncodedCorpus, plan: Plan, rank: int, first: int) -> Iterator[np.ndarray]:
    """A worker's tokens for each round from `first` on, as one stream over all epochs.

    Ray Train's own split would deal rows out as they arrive, and start again from the first after a
    failure. Here the plan decides, so a run can be repeated and resumed exactly.
    """

    def read(rounds: range) -> Iterator[pa.Table]:
        for index in rounds:
            tokens = gather(plan.spans(index, rank), corpus.read_into)
            yield pa.table({"tokens": pa.ListArray.from_arrays(np.array([0, len(tokens)], np.int32), tokens)})

    step = max(1, TASK_TOKENS // min(plan.round_tokens, plan.length))
    tasks = [range(start, min(start + step, len(plan))) for start in range(first, len(plan), step)]
    if not tasks:
        return
    # The tasks reserve no CPU, so they can never wait for one that a worker holds.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    dataset = _Calls("Rounds", read, tasks).dataset(num_cpus=0, concurrency=1, label_selector=here)
    options = dataset.context.execution_options
    options.resource_limits = options.resource_limits.copy(object_store_memory=FEED_BYTES)
    for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
        for row in batch["tokens"]:
            yield row.values.to_numpy()
