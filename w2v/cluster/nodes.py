"""What a running cluster has to offer, waiting for what it lacks, and whether its nodes share storage."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from w2v.cluster import ray_internals
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.folder import Folder
from w2v.training.layout import Layout, Node, TooFewNodes, fit_layout, gpu_problem

HANDOVER_SECONDS = 10
"""Always allowed for resources that a job which has just ended still holds."""


class Patience:
    """Waits for something up to `ray.wait_seconds`, and says what for."""

    def __init__(self, seconds: float, say: Callable[[str], None], quiet_seconds: float = 0) -> None:
        self.seconds, self.say, self.quiet_seconds = seconds, say, quiet_seconds
        self._since: float | None = None
        self._said = False

    def bear(self, problem: str | None) -> None:
        """Raises once there has been a problem for too long. None starts the wait anew."""
        if problem is None:
            self._since, self._said = None, False
            return
        self._since = self._since or time.monotonic()
        waited = time.monotonic() - self._since
        if waited >= max(self.seconds, self.quiet_seconds):
            raise SettingsError(f"{problem} Gave up after ray.wait_seconds={self.seconds:g}.")
        if waited >= self.quiet_seconds and not self._said:
            self.say(f"{problem} Waiting up to {self.seconds:g} s (ray.wait_seconds).")
            self._said = True


def private_node(machine: Node) -> Node:
    """This machine within what its private cluster offers. Ray may count cores that we must not use."""
    (seen,) = _counted_nodes()
    return replace(
        machine, cores=min(machine.cores, seen.cores), gpus=min(machine.gpus, seen.gpus), memory=seen.memory
    )


def self_tested(nodes: list[Node], models: Sequence[Settings]) -> list[Node]:
    """The nodes, with the first problem that any GPU of the cluster has with any of these models."""
    unused = models[0].train.device == "cpu" or not any(node.gpus for node in nodes)
    if unused or any(node.gpu_problem for node in nodes):
        return nodes
    test = ray.remote(num_cpus=0, max_calls=1, runtime_env={"env_vars": ray_internals.SEE_ALL_GPUS})(
        gpu_problem
    )
    problems = ray.get([_on(test, node).remote(models) for node in _alive() if "GPU" in node["Resources"]])
    problem = next(filter(None, problems), None)
    return [replace(node, gpu_problem=problem) if node.gpus else node for node in nodes]


def await_nodes(settings: Settings, say: Callable[[str], None]) -> list[Node]:
    """An existing cluster's nodes, once there are enough. Meanwhile an autoscaler sees what is wanted."""
    train, patience, seen = settings.train, Patience(settings.ray.wait_seconds, say), None
    with ExitStack() as demand:
        while True:
            if (ids := {node["NodeID"] for node in _alive()}) != seen:
                first, seen, nodes = seen is None, ids, self_tested(_counted_nodes(), [settings])
            try:
                fit_layout(settings, nodes)
                return nodes
            except TooFewNodes as lack:
                patience.bear(str(lack))
                if first:
                    each = (
                        {"GPU": 1} if lack.gpus else {"CPU": 1 if train.threads == "auto" else train.threads}
                    )
                    demand.enter_context(_demand([each] * (1 if train.workers == "auto" else train.workers)))
                    first = False
            time.sleep(0.5)


def await_free(layout: Layout, settings: Settings, say: Callable[[str], None]) -> None:
    """Ray would wait in silence, and for ever, for resources that other jobs hold."""
    ((resource, each),) = layout.resources.items()
    if ray.available_resources().get(resource, 0) >= layout.workers * each - 1e-3:
        return
    patience = Patience(settings.ray.wait_seconds, say, HANDOVER_SECONDS)
    with _demand([layout.resources] * layout.workers) as group:
        while not group.wait(1):
            free = ray.available_resources().get(resource, 0)
            patience.bear(
                f"{layout} needs {layout.workers * each:g} {resource}s, and other jobs leave {free:g} free."
            )


def lacking(layout: Layout) -> str | None:
    """Why the nodes that are alive cannot hold the workers, if so."""
    ((resource, each),) = layout.resources.items()
    room = sum(int(node["Resources"].get(resource, 0) / each + 1e-6) for node in _alive())
    return None if room >= layout.workers else f"A node is lost: the cluster has room for {room} of {layout}."


def check_shared(folders: list[Folder]) -> None:
    """Every node must see what the driver writes to these folders."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in _alive() if {"CPU", "GPU"} & set(node["Resources"]) and node["NodeID"] != here]
    name, look = f"probe-{uuid.uuid4().hex}", ray.remote(num_cpus=0)(_sees)
    for folder in folders if others else []:
        folder.write_json(name, {})
        seen = ray.get([_on(look, node).remote(folder, name) for node in others])
        folder.remove(name)
        if not all(seen):
            raise SettingsError(
                f"Node {others[seen.index(False)]['NodeManagerAddress']} cannot read {folder}. "
                "Set run.storage to a shared folder, or to an s3:// address that every node may use."
            )


def _sees(folder: Folder, name: str) -> bool:
    try:
        folder.check()
        return folder.has(name)
    except (OSError, SettingsError):
        return False


def _counted_nodes() -> list[Node]:
    """The living nodes, as Ray counts their resources."""
    nodes = []
    for node in _alive():
        has = node["Resources"]
        memory = has.get("memory", 0) + has.get("object_store_memory", 0)
        nodes.append(Node(int(has.get("CPU", 0)), int(has.get("GPU", 0)), memory))
    return nodes


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _on(task: Any, node: dict[str, Any]) -> Any:
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False))


@contextmanager
def _demand(bundles: list[Any]) -> Iterator[Any]:
    """An autoscaler adds nodes for a placement group that cannot be placed."""
    group = ray.util.placement_group(bundles)
    try:
        yield group
    finally:
        ray.util.remove_placement_group(group)
