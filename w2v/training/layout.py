"""How many workers, with how many threads, on what: a request fitted to a cluster or refused."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.gpus import Case, self_test, visible_gpus
from w2v.training.memory import table_bytes

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
WORKERS_PER_CORE = 4
"""The most one-thread workers that may share a core."""
KERNEL_NEEDS = (
    "the fused kernel needs compute capability 8.0, a CUDA build of torch, w2v's gpu extra, a C compiler "
    "and Python's headers"
)


@dataclass(frozen=True)
class Node:
    cores: int
    gpus: int
    memory: float
    gpu_problem: str | None = None
    """Why its GPUs cannot train the models in question."""
    is_this_machine: bool = False


class TooFewNodes(SettingsError):
    """More nodes would meet the request."""

    def __init__(self, message: str, gpus: bool = False) -> None:
        super().__init__(message)
        self.gpus = gpus


@dataclass(frozen=True)
class Layout:
    workers: int
    threads: int
    gpu: bool
    cpus: float
    """What each worker reserves from Ray. Less than 1 where workers share a core."""
    notice: str | None = None
    """Why there are GPUs that it does not use."""

    @property
    def resources(self) -> dict[str, float]:
        return {"GPU": 1} if self.gpu else {"CPU": self.cpus}

    def __str__(self) -> str:
        each = "GPU" if self.gpu else f"{self.threads} CPU thread{'s' * (self.threads > 1)}"
        return f"{self.workers} worker{'s' * (self.workers > 1)} × {each}"


def this_machine(settings: Settings) -> Node:
    """This machine as a node. Unless the settings ask for CPUs, its GPUs are counted and self-tested."""
    cores, memory = usable_cores(), psutil.virtual_memory().total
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
    }


def usable_cores() -> int:
    """Those that this process is bound to, within its container's quota and its Slurm allocation."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or the quota "max"
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, -(-quota // period))
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(cores, int(allocated)) if allocated.isdecimal() and int(allocated) else cores


def fit_layout(settings: Settings, nodes: Sequence[Node]) -> Layout:
    device, gpus = settings.train.device, sum(node.gpus for node in nodes)
    # Ray may put a worker on any GPU, so one that cannot train rules out all.
    problem = next((node.gpu_problem for node in nodes if node.gpu_problem), None)
    if device in ("gpu", "cuda") and (problem or not gpus):
        message = f"train.device={device}, but there is no GPU to use{f': {problem}' if problem else ''}."
        raise SettingsError(f"{message} Or set train.device=cpu.") if problem else TooFewNodes(message, True)
    if gpus and device != "cpu" and not problem:
        return _on_gpus(settings, gpus)
    notice = f"Training on CPUs, since {problem}." if problem and device != "cpu" else None
    return replace(_on_cpus(settings, nodes), notice=notice)


def _on_cpus(settings: Settings, nodes: Sequence[Node]) -> Layout:
    train = settings.train
    cores = [node.cores for node in nodes if node.cores]
    if not cores:
        raise TooFewNodes("The Ray cluster has no CPUs.")
    workers = len(cores) if train.workers == "auto" else train.workers

    def room(threads: int) -> int:
        return sum(count // threads for count in cores)

    threads = train.threads
    if threads == "auto":
        threads = max((t for t in range(1, max(cores) + 1) if room(t) >= workers), default=1)
    if room(threads) >= workers:
        return Layout(workers, threads, False, threads)
    has = f"the cluster has {sum(cores)} cores on {len(cores)} node{'s' * (len(cores) > 1)}"
    if nodes[0].is_this_machine:
        has = f"this machine has {sum(cores)} cores for w2v to use"
    if threads > 1 and workers == 1 and nodes[0].is_this_machine:
        raise TooFewNodes(
            f"train.threads={threads} needs as many cores, and {has}. Lower it, or leave it at auto."
        )
    if threads > 1:
        raise TooFewNodes(
            f"train.workers={workers} with train.threads={threads} needs {workers * threads} cores, each "
            f"worker's on one node, and {has}. Lower either, or leave train.threads=auto."
        )
    sharing = math.ceil(workers / sum(cores))
    if sharing > WORKERS_PER_CORE:
        raise TooFewNodes(
            f"train.workers={workers} is too many: {has}, and at most {WORKERS_PER_CORE} share one."
        )
    return Layout(workers, 1, False, math.floor(1000 / sharing) / 1000)


def _on_gpus(settings: Settings, gpus: int) -> Layout:
    workers = gpus if settings.train.workers == "auto" else settings.train.workers
    if workers > gpus:
        raise TooFewNodes(
            f"train.workers={workers} needs as many GPUs, and there are {gpus}. Or set train.device=cpu.",
            True,
        )
    return Layout(workers, 1 if settings.train.threads == "auto" else settings.train.threads, True, 0)


def check_memory(settings: Settings, words: int, layout: Layout, nodes: Sequence[Node]) -> int:
    """How many such runs the nodes hold at once; none is refused. A GPU's worker checks its own memory."""
    each = table_bytes(settings, words, 1 if layout.gpu else layout.workers)
    runs = sum(int(node.memory // each) for node in nodes) // layout.workers
    if not runs:
        raise SettingsError(
            f"{words:,} words at model.dim={settings.model.dim} need {each / 2**30:.1f} GiB on each of "
            f"{layout.workers} workers, and the largest node has "
            f"{max(n.memory for n in nodes) / 2**30:.1f} GiB. "
            "Lower vocab.max_size, model.dim or train.workers."
        )
    return runs
