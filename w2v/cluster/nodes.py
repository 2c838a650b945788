"""The nodes of a running cluster: what they offer, waiting for more, and whether they share storage."""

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
from w2v.cluster.credentials import secret_fetcher
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.folder import Folder
from w2v.training.layout import Layout, Node, TooFewNodes, fit_layout, gpu_problem

HANDOVER_SECONDS = 10
"""How long to wait in silence for resources, since a job that has just ended may still hold them."""

RayNode = dict[str, Any]
"""An entry of `ray.nodes()`."""


class WaitedInVain(SettingsError):
    """A problem with the cluster has lasted `ray.wait_seconds`."""


class WaitLimit:
    """The limit `ray.wait_seconds` on how long a problem with the cluster may last."""

    def __init__(self, seconds: float, say: Callable[[str], None], quiet_seconds: float = 0) -> None:
        """A problem is announced through `say`, and becomes an error once it has lasted `seconds`.

        For its first `quiet_seconds`, it is neither announced nor an error.
        """
        self._seconds = seconds
        self._say = say
        self._quiet_seconds = quiet_seconds
        self._problem_since: float | None = None
        self._announced = False

    def check(self, problem: str | None) -> None:
        """Announce a problem once, and raise if it has lasted too long. None means that it is over."""
        if problem is None:
            self._problem_since = None
            self._announced = False
            return
        if self._problem_since is None:
            self._problem_since = time.monotonic()
        waited = time.monotonic() - self._problem_since
        if waited < self._quiet_seconds:
            return
        if waited >= self._seconds:
            raise WaitedInVain(f"{problem} Gave up after ray.wait_seconds={self._seconds:g}.")
        if not self._announced:
            self._say(f"{problem} Waiting up to {self._seconds:g} s (ray.wait_seconds).")
            self._announced = True


def private_node(machine: Node) -> Node:
    """The one node of a private cluster: this machine, with no more than Ray offers.

    Ray's own count is not enough, since it may include cores or memory that this process must not use.
    """
    (offered,) = _nodes_as_ray_counts_them()
    cores = min(machine.cores, offered.cores)
    gpus = min(machine.gpus, offered.gpus)
    return replace(machine, cores=cores, gpus=gpus, memory=min(machine.memory, offered.memory))


def self_tested(nodes: list[Node], models: Sequence[Settings]) -> list[Node]:
    """Run the GPU self-test for these models on each node that has GPUs, and return the updated nodes.

    If any GPU fails, every node with GPUs gets that `gpu_problem`, since Ray may place a worker on any.
    """
    if models[0].train.device == "cpu" or not any(node.gpus for node in nodes):
        return nodes
    if any(node.gpu_problem for node in nodes):
        return nodes
    # The task reserves no GPU, so it need not wait for one that another job holds.
    as_task = ray.remote(num_cpus=0, max_calls=1, runtime_env={"env_vars": ray_internals.SEE_ALL_GPUS})
    test = as_task(gpu_problem)
    gpu_nodes = [node for node in _living_nodes() if "GPU" in node["Resources"]]
    problems = ray.get([_pinned_to(node, test).remote(models) for node in gpu_nodes])
    first_problem = next(filter(None, problems), None)
    return [replace(node, gpu_problem=first_problem) if node.gpus else node for node in nodes]


def await_nodes(settings: Settings, say: Callable[[str], None], earlier_workers: int | None) -> list[Node]:
    """Wait until an existing cluster has enough nodes for the settings, and return them.

    A resumed run with `train.workers=auto` also waits for room for its `earlier_workers`, since a restarted
    cluster may still be growing. Once the wait is over, it makes do with fewer.
    """
    limit = WaitLimit(settings.ray.wait_seconds, say)
    tested_ids = None
    demanded = False
    with ExitStack() as stack:
        while True:
            ids = {node["NodeID"] for node in _living_nodes()}
            if ids != tested_ids:
                nodes = self_tested(_nodes_as_ray_counts_them(), [settings])
                tested_ids = ids
            try:
                workers = fit_layout(settings, nodes, earlier_workers).workers
                if settings.train.workers != "auto" or workers >= (earlier_workers or 0):
                    return nodes
                limit.check(
                    f"The run had {earlier_workers} workers, and the cluster has room for {workers}. "
                    f"It goes on with fewer after the wait, or at once with train.workers={workers}."
                )
            except WaitedInVain:
                return nodes
            except TooFewNodes as shortage:
                limit.check(str(shortage))
                if not demanded:
                    stack.enter_context(_demand(_least_bundles(settings, shortage.gpus)))
                    demanded = True
            time.sleep(0.5)


def _least_bundles(settings: Settings, on_gpus: bool) -> list[dict[str, int]]:
    """The resources of each worker, with 1 in place of each `auto`."""
    train = settings.train
    workers = 1 if train.workers == "auto" else train.workers
    threads = 1 if train.threads == "auto" else train.threads
    bundle = {"GPU": 1} if on_gpus else {"CPU": threads}
    return [bundle] * workers


def await_free(layout: Layout, settings: Settings, say: Callable[[str], None]) -> None:
    """Wait until other jobs leave room for the workers. Ray itself would wait in silence, and for ever."""
    limit = WaitLimit(settings.ray.wait_seconds, say, HANDOVER_SECONDS)
    with _demand([layout.resources] * layout.workers) as placement_group:
        while not placement_group.wait(1):
            limit.check(_held_by_others(layout))


def room_for_workers(layout: Layout) -> int:
    """How many workers of this layout the living nodes can hold."""
    return sum(map(layout.room_on, _nodes_as_ray_counts_them()))


def lost_node_problem(layout: Layout) -> str | None:
    """A message if the living nodes can no longer hold all workers, or else None."""
    room = room_for_workers(layout)
    return None if room >= layout.workers else f"A node is lost: the cluster has room for {room} of {layout}."


def busy_node_problem(layout: Layout) -> str | None:
    """A message if Ray Train is waiting to place these workers, or else None.

    While one trial of a search trains, the others may wait for it as long as it takes.
    """
    states = ray_internals.placement_states([layout.resources] * layout.workers)
    return _held_by_others(layout) if "PENDING" in states and "CREATED" not in states else None


def _held_by_others(layout: Layout) -> str:
    ((resource, per_worker),) = layout.resources.items()
    free = ray.available_resources().get(resource, 0)
    needs = f"{layout} needs {layout.workers * per_worker:g} {resource}s"
    if free >= layout.workers * per_worker:
        return f"{needs}, each worker's on one node, and those that other jobs leave free are scattered."
    return f"{needs}, and other jobs leave {free:g} free."


def check_shared(folders: list[Folder]) -> None:
    """Raise unless every node that can hold a worker sees what the driver writes to these folders."""
    driver_node = ray.get_runtime_context().get_node_id()
    worker_nodes = [node for node in _living_nodes() if {"CPU", "GPU"} & set(node["Resources"])]
    remote_nodes = [node for node in worker_nodes if node["NodeID"] != driver_node]
    if not remote_nodes:
        return
    probe = f"probe-{uuid.uuid4().hex}"
    sees = ray.remote(num_cpus=0)(_sees)
    for folder in folders:
        folder.write_json(probe, {})
        tasks = [_pinned_to(node, sees).remote(folder, probe, secret_fetcher()) for node in remote_nodes]
        seen = ray.get(tasks)
        folder.remove(probe)
        if not all(seen):
            raise SettingsError(
                f"Node {remote_nodes[seen.index(False)]['NodeManagerAddress']} cannot read {folder}. "
                "Set run.storage to a shared folder, or to an s3:// address that every node may use."
            )


def _sees(folder: Folder, name: str, fetch_secrets: Callable[[], None]) -> bool:
    fetch_secrets()
    try:
        folder.check()
        return folder.has(name)
    except (OSError, SettingsError):
        return False


def _nodes_as_ray_counts_them() -> list[Node]:
    nodes = []
    for node in _living_nodes():
        resources = node["Resources"]
        memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
        nodes.append(Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), memory))
    return nodes


def _living_nodes() -> list[RayNode]:
    return [node for node in ray.nodes() if node["Alive"]]


def _pinned_to(node: RayNode, task: Any) -> Any:
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))


@contextmanager
def _demand(bundles: list[Any]) -> Iterator[Any]:
    """Ask for these resources as a placement group. An autoscaler adds nodes if it cannot be placed."""
    placement_group = ray.util.placement_group(bundles)
    try:
        yield placement_group
    finally:
        ray.util.remove_placement_group(placement_group)
