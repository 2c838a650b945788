"""The set-up of the workers' torch process group.

Ray Train would always use torch's TCP store, which listens on every interface and looks its clients up in
DNS. So workers on one machine meet through a file instead. Workers on several machines do use the TCP store,
and are told which interface to exchange on.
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
    """Ray Train's config for the backend `gloo` or `nccl`, with the set-up described above."""
    return ray_internals.torch_config(backend, _meet_through_a_file)


def _meet_through_a_file(worker_group: Any, config: TorchConfig) -> bool:
    """Form the process group if all workers are on one machine. Returns whether they are."""
    node_ids = worker_group.execute(lambda: ray.get_runtime_context().get_node_id())
    if len(set(node_ids)) > 1:
        worker_group.execute(lambda: bind_gloo_to(ray.util.get_node_ip_address()))
        return False
    file_name = f"w2v-group-{uuid.uuid4().hex}"
    workers = len(node_ids)
    joining = [
        worker_group.execute_single_async(rank, _join, config, file_name, rank, workers)
        for rank in range(workers)
    ]
    ray.get(joining)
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


def _join(config: TorchConfig, file_name: str, rank: int, workers: int) -> None:
    store = dist.FileStore(os.path.join(tempfile.gettempdir(), file_name), workers)
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=workers, timeout=timeout)
