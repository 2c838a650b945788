"""The layout: how many workers train, with how many threads, and on what hardware."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.gpus import Case, self_test, visible_gpus
from w2v.io.machine import usable_cores, usable_memory
from w2v.training.memory import table_bytes

WORKERS_PER_CORE = 4
"""The most one-thread workers that may share a core."""
NEARLY_ALL = 0.9
"""All workers have one size. On unequal nodes, `auto` takes the largest that uses this share of the cores."""
KERNEL_NEEDS = (
    "the fused kernel needs compute capability 8.0, a CUDA build of torch, w2v's gpu extra, a C compiler "
    "and Python's headers"
)


@dataclass(frozen=True)
class Node:
    """What one machine offers."""

    cores: int
    gpus: int
    memory: float
    """The size of its memory in bytes."""
    gpu_problem: str | None = None
    """Why its GPUs cannot train the models that they were self-tested for, or None if no test failed."""
    is_this_machine: bool = False
    """Whether the node is the local machine rather than one of a cluster. It only changes error messages."""


class TooFewNodes(SettingsError):
    """The request does not fit, but would with more nodes. `gpus` says that those would need GPUs."""

    def __init__(self, message: str, gpus: bool = False) -> None:
        super().__init__(message)
        self.gpus = gpus


@dataclass(frozen=True)
class Layout:
    """The workers of one training, and the hardware that each of them gets."""

    workers: int
    threads: int
    """The CPU threads of each worker."""
    gpu: bool
    """Whether each worker trains on a GPU."""
    cpus: float
    """The CPUs that each worker reserves from Ray. It is under 1 if workers share a core, and 0 on GPUs."""
    notice: str | None = None
    """A message for the user, if there are GPUs that cannot be used."""

    def room_on(self, node: Node) -> int:
        """How many such workers a node has the cores or the GPUs for."""
        return node.gpus if self.gpu else int(node.cores / self.cpus + 1e-6)

    @property
    def resources(self) -> dict[str, float]:
        """What each worker asks Ray for."""
        return {"GPU": 1} if self.gpu else {"CPU": self.cpus}

    def __str__(self) -> str:
        hardware = "GPU" if self.gpu else _counted(self.threads, "CPU thread")
        return f"{_counted(self.workers, 'worker')} × {hardware}"


def this_machine(settings: Settings) -> Node:
    """This machine as a node. Unless the settings ask for CPUs, its GPUs are counted and self-tested."""
    cores, memory = usable_cores(), usable_memory()
    gpus = 0 if settings.train.device == "cpu" else len(visible_gpus())
    return Node(cores, gpus, memory, gpu_problem([settings]) if gpus else None, is_this_machine=True)


def gpu_problem(models: Sequence[Settings]) -> str | None:
    """Why this machine's GPUs cannot train all of these models. None if they pass the self-test."""
    kernel_dims = [settings.model.dim for settings in models if settings.window_kernel]
    if max(kernel_dims, default=0) > limits.MAX_GPU_DIM:
        return (
            f"model.dim={max(kernel_dims)} is past the GPU kernel's {limits.MAX_GPU_DIM:,} "
            "(train.engine=autograd has no such limit)"
        )
    gpus = visible_gpus()
    if not gpus:
        return "NVIDIA's driver shows no GPU"
    failure = self_test(gpus, "w2v.training.self_test:check_training", list(map(_self_test_case, models)))
    if failure and kernel_dims:
        return f"{failure} ({KERNEL_NEEDS})"
    return failure


def _self_test_case(settings: Settings) -> Case:
    """The settings that choose a GPU's code, as the fields of `w2v.training.reference.Case`."""
    model = settings.model
    return {
        "engine": settings.engine,
        "optimizer": settings.optimizer,
        "loss": settings.loss.name,
        "negatives": settings.loss.negatives,
        "architecture": model.architecture,
        "gradient": model.cbow_gradient,
        "dim": model.dim,
        "window": model.window,
        "tied": model.tied,
        "subwords": model.max_n > 0,
    }


def fit_layout(settings: Settings, nodes: Sequence[Node], most_workers: int | None = None) -> Layout:
    """Choose the layout that the settings ask for on these nodes, and resolve each `auto` in it.

    `train.workers=auto` takes what the nodes offer, up to any `most_workers`.

    Raises `TooFewNodes` if more nodes would help, and a plain `SettingsError` if the GPUs that were asked for
    cannot train the model.
    """
    device, gpus = settings.train.device, sum(node.gpus for node in nodes)
    # Ray may put a worker on any GPU, so one that cannot train rules out all.
    problem = next((node.gpu_problem for node in nodes if node.gpu_problem), None)
    if device == "cpu":
        return _on_cpus(settings, nodes, most_workers)
    if gpus and not problem:
        return _on_gpus(settings, gpus, most_workers)
    if device == "auto":
        notice = problem and f"Training on CPUs, since {problem}."
        return replace(_on_cpus(settings, nodes, most_workers), notice=notice)
    refusal = f"train.device={device}, but there is no GPU to use"
    if problem:
        raise SettingsError(f"{refusal}: {problem}. To train on CPUs, set train.device=cpu.")
    raise TooFewNodes(f"{refusal}. To train on CPUs, set train.device=cpu.", gpus=True)


def _on_cpus(settings: Settings, nodes: Sequence[Node], most_workers: int | None) -> Layout:
    cores = [node.cores for node in nodes if node.cores]
    if not cores:
        raise TooFewNodes("The Ray cluster has no CPUs.")

    def workers_that_fit(threads: int) -> int:
        return sum(count // threads for count in cores)

    workers, threads = settings.train.workers, settings.train.threads
    if workers == "auto":
        if threads == "auto":
            used_cores = {size: size * workers_that_fit(size) for size in cores}
            enough = NEARLY_ALL * max(used_cores.values())
            workers = workers_that_fit(max(size for size, used in used_cores.items() if used >= enough))
        else:
            workers = max(1, min(len(cores), workers_that_fit(threads)))
        workers = min(workers, most_workers or workers)
    if threads == "auto":
        fitting = (count for count in range(1, max(cores) + 1) if workers_that_fit(count) >= workers)
        threads = max(fitting, default=1)
    if workers_that_fit(threads) >= workers:
        return Layout(workers, threads, gpu=False, cpus=threads)

    workers_a_core = math.ceil(workers / sum(cores))
    if threads == 1 and workers_a_core <= WORKERS_PER_CORE:
        return Layout(workers, threads, gpu=False, cpus=math.floor(1000 / workers_a_core) / 1000)
    raise TooFewNodes(_too_few_cores(workers, threads, cores, nodes[0].is_this_machine))


def _too_few_cores(workers: int, threads: int, cores: list[int], on_this_machine: bool) -> str:
    """The message for workers that do not fit on nodes with these numbers of cores."""
    if on_this_machine:
        available = f"this machine has {sum(cores)} cores for w2v to use"
    else:
        available = f"the cluster has {sum(cores)} cores on {_counted(len(cores), 'node')}"
    if threads == 1:
        most = WORKERS_PER_CORE * sum(cores)
        return f"train.workers={workers} is too many: {available}, which at most {most} workers may share."
    if workers == 1 and on_this_machine:
        return f"train.threads={threads} needs as many cores, and {available}. Lower it, or leave it at auto."
    return (
        f"train.workers={workers} with train.threads={threads} needs {workers * threads} cores, each "
        f"worker's on one node, and {available}. Lower either, or leave train.threads=auto."
    )


def _on_gpus(settings: Settings, gpus: int, most_workers: int | None) -> Layout:
    workers = min(gpus, most_workers or gpus) if settings.train.workers == "auto" else settings.train.workers
    if workers > gpus:
        raise TooFewNodes(
            f"train.workers={workers} needs as many GPUs, and there are {gpus}. Or set train.device=cpu.",
            gpus=True,
        )
    threads = 1 if settings.train.threads == "auto" else settings.train.threads
    return Layout(workers, threads, gpu=True, cpus=0)


def check_memory(settings: Settings, words: int, layout: Layout, nodes: Sequence[Node]) -> int:
    """How many such runs the memory of the workers' nodes holds at once. If none, raises `SettingsError`.

    A worker on a GPU checks the GPU's memory by itself, and needs room on its node only to save its tables.
    """
    needed = table_bytes(settings, words, 1 if layout.gpu else layout.workers)
    hosts = [node for node in nodes if layout.room_on(node)]
    if sum(min(node.memory // needed, layout.room_on(node)) for node in hosts) < layout.workers:
        raise SettingsError(
            f"{words:,} words at model.dim={settings.model.dim} need {needed / 2**30:.1f} GiB on each of "
            f"{layout.workers} workers, and the smallest of their nodes has "
            f"{min(node.memory for node in hosts) / 2**30:.1f} GiB. "
            "Lower vocab.max_size, model.dim or train.workers."
        )
    return sum(int(node.memory // needed) for node in hosts) // layout.workers


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
