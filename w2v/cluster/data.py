"""Ray Data runs the corpus stages in parallel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray
from ray import cloudpickle
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from w2v.errors import W2VError


class Calls(Datasource):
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
            dataset = Calls(stage.title(), read, items).dataset(
                num_cpus=int(self.reserve), concurrency=self.cores
            )
            for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                results += [cloudpickle.loads(value.as_py()) for value in batch["result"]]
                if isinstance(results[-1], W2VError):
                    raise results[-1]
                self.announce(stage, len(results), len(items))
        return results
