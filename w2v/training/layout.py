"""How many workers, with how many threads, on what: a request fitted to a cluster or refused."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.plan import Plan

WORKERS_PER_CORE = 4
"""The most one-thread workers that may share a core."""


@dataclass(frozen=True)
class Node:
    cores: int
    gpus: int
    memory: float


@dataclass(frozen=True)
class Layout:
    workers: int
    threads: int
    gpu: bool
    cpus: float
    """What each worker reserves from Ray. Less than 1 where workers share a core."""

    def applied(self, settings: Settings, plan: Plan) -> Settings:
        """The settings with what each `auto` came to."""
        chosen = {"workers": self.workers, "threads": self.threads, "round_tokens": plan.round_tokens}
        chosen_device = {"train.device": "gpu" if self.gpu else "cpu"}
        return settings.resolved().changed({f"train.{k}": v for k, v in chosen.items()} | chosen_device)

    def __str__(self) -> str:
        each = "GPU" if self.gpu else f"{self.threads} CPU thread{'s' * (self.threads > 1)}"
        return f"{self.workers} worker{'s' * (self.workers > 1)} × {each}"


def this_machine(settings: Settings) -> Node:
    """Enough to refuse a request before Ray starts."""
    gpus = 0
    if settings.train.device in ("gpu", "cuda") or (settings.train.device == "auto" and _has_nvidia_driver()):
        import torch

        gpus = torch.cuda.device_count()
    return Node(usable_cores(), gpus, psutil.virtual_memory().total)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _has_nvidia_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


def fit_layout(settings: Settings, nodes: Sequence[Node]) -> Layout:
    train, gpus = settings.train, sum(node.gpus for node in nodes)
    if train.device in ("gpu", "cuda") and not gpus:
        raise SettingsError(
            f"train.device={train.device}, but there is no GPU that torch can use. "
            "Use train.device=cpu, or check the driver and that torch is a CUDA build."
        )
    if gpus and train.device != "cpu":
        return _on_gpus(settings, gpus)
    cores = [node.cores for node in nodes if node.cores]
    if not cores:
        raise SettingsError("The Ray cluster has no CPUs. Start its worker nodes first.")
    workers = len(cores) if train.workers == "auto" else train.workers

    def room(threads: int) -> int:
        return sum(count // threads for count in cores)

    threads = train.threads
    if threads == "auto":
        threads = max((t for t in range(1, max(cores) + 1) if room(t) >= workers), default=1)
    if room(threads) >= workers:
        return Layout(workers, threads, False, threads)
    has = f"the cluster has {sum(cores)} cores on {len(cores)} node{'s' * (len(cores) > 1)}"
    if threads > 1:
        raise SettingsError(
            f"train.workers={workers} with train.threads={threads} needs {workers * threads} cores, each "
            f"worker's on one node, and {has}. Lower either, or leave train.threads=auto."
        )
    sharing = math.ceil(workers / sum(cores))
    if sharing > WORKERS_PER_CORE:
        raise SettingsError(
            f"train.workers={workers} is too many: {has}, and at most {WORKERS_PER_CORE} share one."
        )
    return Layout(workers, 1, False, math.floor(1000 / sharing) / 1000)


def _on_gpus(settings: Settings, gpus: int) -> Layout:
    workers = gpus if settings.train.workers == "auto" else settings.train.workers
    if workers > gpus:
        raise SettingsError(
            f"train.workers={workers} needs as many GPUs, and there are {gpus}. Or set train.device=cpu."
        )
    if settings.engine == "fused" and settings.model.dim > limits.MAX_GPU_DIM:
        raise SettingsError(
            f"model.dim={settings.model.dim} is past the GPU kernel's {limits.MAX_GPU_DIM:,}. "
            "Set train.device=cpu or train.engine=autograd."
        )
    return Layout(workers, 1 if settings.train.threads == "auto" else settings.train.threads, True, 0)


def check_memory(settings: Settings, words: int, layout: Layout, nodes: Sequence[Node]) -> int:
    """How many such runs the nodes hold at once; none is refused. A GPU's worker checks its own memory."""
    if settings.engine == "fused":
        tables = 2 if layout.workers == 1 or layout.gpu else 7
    else:
        tables = {"sgd": 2, "adagrad": 4, "adam": 6}[settings.optimizer]
    each = tables * words * settings.model.dim * 4
    runs = sum(int(node.memory // each) for node in nodes) // layout.workers
    if not runs:
        raise SettingsError(
            f"{words:,} words at model.dim={settings.model.dim} need {each / 2**30:.1f} GiB on each of "
            f"{layout.workers} workers, and the largest node has "
            f"{max(n.memory for n in nodes) / 2**30:.1f} GiB. "
            "Lower vocab.max_size, model.dim or train.workers."
        )
    return runs
