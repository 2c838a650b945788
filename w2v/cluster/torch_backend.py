"""Ray Train's torch set-up, except that workers on one machine meet through a file.

torch's TCP store listens on every interface, and looks its clients up in DNS.
"""

from __future__ import annotations

import os
import tempfile
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        nodes = worker_group.execute(lambda: ray.get_runtime_context().get_node_id())
        if len(set(nodes)) > 1:
            super().on_start(worker_group, backend_config)
            return
        name, workers = f"w2v-group-{uuid.uuid4().hex}", len(nodes)
        joins = [
            worker_group.execute_single_async(r, _join, backend_config, name, r, workers)
            for r in range(workers)
        ]
        ray.get(joins)


def _join(config: TorchConfig, name: str, rank: int, workers: int) -> None:
    store = dist.FileStore(os.path.join(tempfile.gettempdir(), name), workers)
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=workers, timeout=timeout)


@dataclass
class LocalTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _Backend
