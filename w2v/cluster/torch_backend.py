"""Ray Train's torch set-up, except that workers on one machine meet through a file.

torch's TCP store listens on every interface, and looks its clients up in DNS.
"""

from __future__ import annotations

import os
import tempfile
import uuid
from datetime import timedelta
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from w2v.cluster import ray_internals


def local_torch_config(backend: str) -> TorchConfig:
    return ray_internals.torch_config(backend, _meet_through_a_file)


def _meet_through_a_file(worker_group: Any, config: TorchConfig) -> bool:
    nodes = worker_group.execute(lambda: ray.get_runtime_context().get_node_id())
    if len(set(nodes)) > 1:
        return False
    name, workers = f"w2v-group-{uuid.uuid4().hex}", len(nodes)
    ray.get([worker_group.execute_single_async(r, _join, config, name, r, workers) for r in range(workers)])
    return True


def _join(config: TorchConfig, name: str, rank: int, workers: int) -> None:
    store = dist.FileStore(os.path.join(tempfile.gettempdir(), name), workers)
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=workers, timeout=timeout)
