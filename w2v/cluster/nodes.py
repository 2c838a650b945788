"""What a running cluster has to offer, and whether its nodes share the run's storage."""

from __future__ import annotations

import time
import uuid
from dataclasses import replace

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from w2v.cluster.connection import Cluster
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.folder import Folder
from w2v.training.layout import Layout, Node, this_machine

PATIENCE_SECONDS = 10
"""For resources that a job which has just ended still holds."""


def cluster_nodes(cluster: Cluster, settings: Settings) -> list[Node]:
    nodes = [
        Node(
            int(has.get("CPU", 0)),
            int(has.get("GPU", 0)),
            has.get("memory", 0) + has.get("object_store_memory", 0),
        )
        for has in (node["Resources"] for node in ray.nodes() if node["Alive"])
    ]
    # Ray counts GPUs that a CPU build of torch cannot use.
    return (
        [replace(nodes[0], gpus=min(nodes[0].gpus, this_machine(settings).gpus))]
        if cluster.private
        else nodes
    )


def check_free(layout: Layout) -> None:
    """Ray would wait in silence for resources that other jobs hold."""
    resource, needed = ("GPU", layout.workers) if layout.gpu else ("CPU", layout.workers * layout.cpus)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (free := ray.available_resources().get(resource, 0)) < needed - 1e-3:
        if time.monotonic() > deadline:
            raise SettingsError(
                f"{layout} needs {needed:g} {resource}s, and other jobs leave {free:g} free. "
                "Wait for them, or lower train.workers or train.threads."
            )
        time.sleep(0.2)


def check_shared(folders: list[Folder]) -> None:
    """Every node must see what the driver writes to these folders."""
    nodes = [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & set(node["Resources"])]
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in nodes if node["NodeID"] != here]
    name, look = f"probe-{uuid.uuid4().hex}", ray.remote(num_cpus=0)(_sees)
    for folder in folders if others else []:
        folder.write_json(name, {})
        on = [
            look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], False))
            for n in others
        ]
        seen = ray.get([task.remote(folder, name) for task in on])
        folder.remove(name)
        if not all(seen):
            raise SettingsError(
                f"Node {others[seen.index(False)]['NodeManagerAddress']} cannot read {folder}. "
                "Set run.storage to a shared folder, or to an s3:// address that every node may use."
            )


def _sees(folder: Folder, name: str) -> bool:
    try:
        return folder.has(name)
    except OSError:
        return False
