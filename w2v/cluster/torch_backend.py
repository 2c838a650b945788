"""Ray Train's torch set-up, except that workers on one machine meet through a file.

torch's TCP store listens on every interface, and looks its clients up in DNS.
Workers on several machines are told which interface to exchange on.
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
from w2v.cluster.interfaces import LOOPBACK, interface_with


def local_torch_config(backend: str) -> TorchConfig:
    return ray_internals.torch_config(backend, _meet_through_a_file)


def _meet_through_a_file(worker_group: Any, config: TorchConfig) -> bool:
    nodes = worker_group.execute(lambda: ray.get_runtime_context().get_node_id())
    if len(set(nodes)) > 1:
        worker_group.execute(lambda: bind_gloo_to(ray.util.get_node_ip_address()))
        return False
    name, workers = f"w2v-group-{uuid.uuid4().hex}", len(nodes)
    ray.get([worker_group.execute_single_async(r, _join, config, name, r, workers) for r in range(workers)])
    return True


def bind_gloo_to(address: str) -> None:
    """Choose the interface that has this address, unless the user has named one that other nodes can reach.

    Left alone, gloo listens where the host name resolves to, and on many machines that is loopback.
    """
    named = os.environ.get("GLOO_SOCKET_IFNAME")
    if named and named != interface_with(LOOPBACK):
        return
    if interface := interface_with(address):
        os.environ["GLOO_SOCKET_IFNAME"] = interface


def _join(config: TorchConfig, name: str, rank: int, workers: int) -> None:
    store = dist.FileStore(os.path.join(tempfile.gettempdir(), name), workers)
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=workers, timeout=timeout)
