"""The checks that `workflows/gpu_check.py` runs. Each returns JSON data, with `passed` if it can fail.

Triton is imported inside the checks, since the stand-in must be installed before it.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any

import numpy as np
import torch

from benchmarks.gpu.exchange import check_exchange
from benchmarks.gpu.rig import Rig
from w2v.config.losses import LOSSES as ALL_LOSSES
from w2v.gpus import visible_gpus
from w2v.io.folder import Folder
from w2v.kernels.gpu.tuning import Tuning
from w2v.training.earlier import EarlierTables
from w2v.training.fit import Observer, Trained
from w2v.training.layout import gpu_problem
from w2v.training.reference import Case, kernel_errors
from w2v.training.self_test import TOLERANCE
from w2v.vectors.neighbors import by_torch, nearest
from w2v.vectors.strategies import unit

Result = dict[str, Any]

ARCHITECTURES = ("skipgram", "cbow")
LEAST_SPEEDUP = 10
SOFTMAX_WORDS = 5000
AUTOGRAD_IDS = 1 << 22
FLOAT32_TOLERANCE = 1e-4
SHAPES: list[dict[str, Any]] = [
    {"dim": 37},
    {"dim": 128},
    {"dim": 300, "window": 10, "negatives": 15},
    {"dim": 1024, "window": 40, "negatives": 2},
]
OVERLAPS = [0.25, 1.0, 2.0]
TUNINGS: dict[str, list[Any]] = {
    "warps": [2, 4, 8],
    "slots": [16, 32, 64],
    "programs_per_multiprocessor": [1, 2, 4, 8],
    "most_columns": [64, 128],
    "most_rows": [16, 32, 64],
    "precision": ["tf32", "tf32x3", "ieee"],
}
TUNING_SECONDS = 60
"""The time that the search for a better tuning gets for each architecture."""


def machine(rig: Rig) -> Result:
    """The GPUs as w2v finds them, and whether `train.device=auto` would use them."""
    versions = {name: version(name) for name in ("torch", "triton")} | {"cpu_threads": rig.cpus.threads}
    if rig.small:
        return {"gpus": "a stand-in on the CPU, with Triton's interpreter", **versions}
    gpus, problem = visible_gpus(), gpu_problem([rig.settings()])
    passed = problem is None and len(gpus) == torch.cuda.device_count()
    return {"passed": passed, "gpus": list(map(asdict, gpus)), "self_test_failure": problem, **versions}


def scores(rig: Rig) -> Result:
    """Negative sampling's scores and throughput, beside the CPUs'."""
    return _all_of(
        {name: rig.against_cpus(rig.settings({"model.architecture": name})) for name in ARCHITECTURES}
    )


def exchange(rig: Rig) -> Result:
    return check_exchange("cpu", 2) if rig.small else check_exchange("cuda", torch.cuda.device_count())


def losses(rig: Rig) -> Result:
    """Skip-gram with each other loss, beside the CPUs'."""
    found = {}
    for loss in list(ALL_LOSSES)[1:]:
        if ALL_LOSSES[loss].scores_all_words:
            settings = rig.settings({"loss.name": loss, "train.epochs": 1})
            found[loss] = rig.with_vocabulary(SOFTMAX_WORDS).against_cpus(settings)
        else:
            found[loss] = rig.against_cpus(rig.settings({"loss.name": loss, "train.epochs": 2}))
    return _all_of(found)


def subwords(rig: Rig) -> Result:
    return rig.against_cpus(rig.settings({"model.max_n": 6, "train.epochs": 2}))


def continued(rig: Rig) -> Result:
    """Continued training from a frozen model of every other word. Its rows must stay, and the rest learn."""
    counts, settings = rig.bundle.counts(), rig.settings({"train.epochs": 1})
    earlier, old = rig.fit(settings, rig.cpus).tables, np.arange(0, len(counts), 2)
    start = EarlierTables(old, counts, counts[old], earlier["W"][old], earlier["V"][old])
    settings = settings.changed({"train.init": "the earlier model", "train.freeze": True})
    later = rig.fit(settings, rig.gpu, earlier=start).tables
    rows = {
        "passed": all(np.array_equal(later[name][old], earlier[name][old]) for name in "WV")
        and bool(later["V"][1::2].any())
    }
    return _all_of({"only_new_rows_change": rows, "training": rig.against_cpus(settings, earlier=start)})


def resuming(rig: Rig) -> Result:
    """A run that is stopped after an epoch, and resumed, must have the losses of an unbroken one."""

    class Watching(Observer):
        def __init__(self, stops: bool) -> None:
            self.stops, self.rounds_seen = stops, 0

        def wants_stop(self) -> bool:
            return self.stops

        def after_round(self, trained: Trained) -> None:
            self.rounds_seen += 1

    # With one round an epoch, the first chance to stop comes at the end of the first epoch.
    settings = rig.settings({"train.epochs": 2, "train.round_tokens": min(rig.bundle.length, 1 << 28)})
    train: Callable[..., Trained] = partial(rig.fit, settings, rig.gpu)
    first_part, second_part = Watching(stops=True), Watching(stops=False)
    with tempfile.TemporaryDirectory() as folder:
        stopped_at = train(observer=first_part, checkpoints=Folder.at(folder)).progress.done
        resumed = train(observer=second_part, checkpoints=Folder.at(folder)).progress
    unbroken = train().progress.epoch_losses
    trained_only_the_rest = stopped_at < 1 and second_part.rounds_seen < resumed.rounds
    return {
        "passed": trained_only_the_rest and np.allclose(resumed.epoch_losses, unbroken, rtol=0.01),
        "stopped_at": stopped_at,
        "resumed_losses": resumed.epoch_losses,
        "unbroken_losses": unbroken,
    }


def neighbors(rig: Rig) -> Result:
    """The cosines of each key's ten nearest neighbours, against NumPy's."""
    matrix = np.random.default_rng(0).standard_normal((100 if rig.small else 50_000, 128), np.float32)
    began = time.perf_counter()
    found = np.concatenate([cosines for _, cosines in by_torch(unit(matrix), 10, rig.gpu.device)])
    seconds = time.perf_counter() - began
    error = float(
        np.abs(found - np.concatenate([cosines for _, cosines in nearest(matrix, 10, "cpu")])).max()
    )
    return {
        "passed": error < FLOAT32_TOLERANCE,
        "error_in_cosines": error,
        "keys": len(matrix),
        "seconds": seconds,
    }


def kernels(rig: Rig) -> Result:
    """Single steps in many shapes against the formulas, queued calls against the simulation, and far rows."""
    from benchmarks.gpu.comparisons import LOSSES, against_simulation, far_rows

    device, tf32, float32 = rig.gpu.device, Tuning(), Tuning(precision="ieee")
    text: dict[str, Any] = {"length": 20} if rig.small else {"length": 3000, "words": 500, "line": 50}
    trials = [(Case(architecture, **text), float32) for architecture in ARCHITECTURES]
    if not rig.small:
        for architecture, shape in product(ARCHITECTURES, SHAPES):
            trials.append((Case(architecture, **shape, **text), tf32))
        for architecture, loss in product(ARCHITECTURES, LOSSES[1:]):
            trials.append((Case(architecture, **SHAPES[2], **text, loss=loss), tf32))
        trials.append((Case(dim=128, window=40, band=(11, 30), **text), tf32))

    def judged(errors: dict[str, float], tuning: Tuning) -> Result:
        tolerance = TOLERANCE if tuning.precision == "tf32" else FLOAT32_TOLERANCE
        counts_are_exact = not errors.get("predictions") and not errors.get("touched")
        return {"passed": counts_are_exact and all(error <= tolerance for error in errors.values()), **errors}

    found = {}
    for case, tuning in trials:
        name = f"{case.architecture}, {case.loss}, dim {case.dim}, window {case.window}, {tuning.precision}"
        found[name] = judged(kernel_errors(case, device, tuning, 2 if rig.small else 64), tuning)
    # On a GPU these calls outgrow the first staging buffers, and take several launches.
    case = Case(length=24) if rig.small else Case(length=3 << 20, words=50_000)
    found["queued calls"] = judged(against_simulation(case, device, tf32, 3 if rig.small else 6), tf32)
    if not rig.small and torch.cuda.mem_get_info(device)[0] > 9 << 30:
        found["rows past 2^31 cells"] = judged(far_rows(device, tf32), tf32)
    return _all_of(found)


def speed(rig: Rig) -> Result:
    """The throughput of both engines on the GPU."""
    if rig.small:
        return {"skipped": "The autograd engine needs sparse tensors, which the stand-in lacks."}
    found, start = {}, replace(rig, bundle=rig.bundle.first(AUTOGRAD_IDS))
    for architecture in ARCHITECTURES:
        settings = rig.settings({"model.architecture": architecture})
        fused = rig.train(settings, rig.gpu)["tokens_per_second"]
        settings = settings.changed({"train.engine": "autograd", "train.epochs": 1})
        autograd = start.train(settings, rig.gpu)["tokens_per_second"]
        found[architecture] = {
            "passed": fused >= LEAST_SPEEDUP * autograd,
            "fused": fused,
            "autograd": autograd,
        }
    return _all_of(found)


def overlaps(rig: Rig) -> Result:
    """Other bounds on the windows in flight. More is always faster, so each is shown with its scores."""
    from w2v.kernels.gpu.step import GpuStep

    found = {}
    for architecture, overlap in product(ARCHITECTURES, OVERLAPS[:1] if rig.small else OVERLAPS):
        worker = replace(rig.gpu, kernel=partial(GpuStep, tuning=Tuning(overlap=overlap)))
        found[f"{architecture}, {overlap}"] = rig.train(
            rig.settings({"model.architecture": architecture}), worker
        )
    return found


def tuning(rig: Rig) -> Result:
    """The throughput with other values of each field of `Tuning`, and the best."""
    from benchmarks.gpu.speed import StepTimer

    choices = {"slots": [64]} if rig.small else TUNINGS
    return {name: StepTimer(rig, name).sweep(choices, TUNING_SECONDS) for name in ARCHITECTURES}


def profile(rig: Rig) -> Result:
    from benchmarks.gpu.speed import StepTimer

    return {"seconds": StepTimer(rig, "skipgram").profile(Tuning())}


def _all_of(parts: dict[str, Result]) -> Result:
    return {"passed": all(part["passed"] for part in parts.values()), **parts}


_MOST_VALUABLE_FIRST = (
    *(machine, scores, exchange, losses, subwords, continued, resuming, neighbors),
    *(kernels, speed, profile, overlaps, tuning),
)
CHECKS: dict[str, Callable[[Rig], Result]] = {check.__name__: check for check in _MOST_VALUABLE_FIRST}
