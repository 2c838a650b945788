"""The checks that `workflows/gpu_check.py` runs. Each returns JSON data, with `passed` if it can fail."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from typing import Any

import torch
import triton

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.exchange import check_exchange
from benchmarks.gpu.reference import LOSSES, Case, against_autograd, against_simulation, far_rows
from benchmarks.gpu.scores import Recipe, train_and_score
from benchmarks.gpu.speed import StepTimer, engine_speed
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tuning import Tuning
from w2v.training.engine import Worker

SCORE_TOLERANCE = 0.02
LEAST_SPEEDUP = 10
SWEEP_ENDS = 400
"""Seconds after the start, so that the whole check stays under 8 minutes."""
AUTOGRAD_IDS = 1 << 22
SMALL_IDS = 24

TOLERANCES = {"ieee": 1e-4, "tf32x3": 1e-4, "tf32": 1e-2}
SHAPES: list[dict[str, Any]] = [
    {"dim": 37},
    {"dim": 128},
    {"dim": 300, "window": 10, "negatives": 15},
    {"dim": 1024, "window": 40, "negatives": 2},
]
TUNINGS: dict[str, list[Any]] = {
    "warps": [2, 4, 8],
    "slots": [16, 32, 64],
    "programs_per_multiprocessor": [1, 2, 4, 8],
    "most_columns": [64, 128],
    "most_rows": [16, 32, 64],
    "precision": ["tf32", "tf32x3", "ieee"],
}
OVERLAPS = [0.25, 1.0, 2.0]
ARCHITECTURES = ("skipgram", "cbow")


class Checks:
    """On the CPU every check runs on a few tokens under the interpreter, and no goal is judged."""

    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self.device, self.small = device, device.type == "cpu"
        self.threads = 1 if self.small else min(16, len(os.sched_getaffinity(0)))
        self.bundle = replace(bundle, ids=bundle.ids[:SMALL_IDS], tokens=SMALL_IDS) if self.small else bundle
        recipe = Recipe(epochs=1, sample=0) if self.small else Recipe()  # subsampling would leave no window
        self.recipes = {name: replace(recipe, cbow=name == "cbow") for name in ARCHITECTURES}
        self._deadline = time.monotonic() + SWEEP_ENDS

    def in_order(self) -> dict[str, Callable[[], dict[str, Any]]]:
        checks = (
            self.machine,
            self.kernels,
            self.exchange,
            self.scores,
            self.speed,
            self.overlaps,
            self.tuning,
        )
        return {check.__name__: check for check in (*checks, self.profile)}

    def machine(self) -> dict[str, Any]:
        name = "Triton's interpreter, on the CPU" if self.small else torch.cuda.get_device_name(self.device)
        return {
            "device": name,
            "cpu_threads": self.threads,
            "torch": torch.__version__,
            "triton": triton.__version__,
        }

    def kernels(self) -> dict[str, Any]:
        device, default, rows = self.device, Tuning(), []

        def record(check: str, tuning: Tuning, errors: dict[str, float], **details: Any) -> None:
            passed = all(error <= TOLERANCES[tuning.precision] for error in errors.values())
            passed &= not any(errors.get(counted) for counted in ("predictions", "touched"))
            rows.append(
                {"check": check, **details, "precision": tuning.precision, "errors": errors, "passed": passed}
            )

        text: dict[str, Any] = {"length": 30} if self.small else {"length": 3000, "words": 500, "line": 50}
        trials = [(shape, default) for shape in (SHAPES[:1] if self.small else SHAPES)]
        for architecture in ARCHITECTURES:
            for shape, tuning in [*trials, (SHAPES[0], Tuning(precision="ieee"))]:
                case = Case(architecture, "classic", **shape, **text)
                errors = against_autograd(case, device, tuning, 2 if self.small else 64)
                record("autograd", tuning, errors, **asdict(case))
        if not self.small:
            for architecture, loss, shape in product(ARCHITECTURES, LOSSES[1:], SHAPES[1:3]):
                case = Case(architecture, "classic", **shape, **text, loss=loss)
                record("autograd", default, against_autograd(case, device, default, 64), **asdict(case))
            case = Case(dim=128, window=40, band=(11, 30), **text)
            record("autograd", default, against_autograd(case, device, default, 64), **asdict(case))
        # On a card these calls outgrow the first staging buffers, and take several launches.
        case = Case(length=24) if self.small else Case(length=3 << 20, words=50_000)
        record("simulation", default, against_simulation(case, device, default, 3 if self.small else 6))
        if self.small or torch.cuda.mem_get_info(device)[0] > 9 << 30:
            record("rows past 2^31 cells", default, far_rows(device, default))
            torch.cuda.empty_cache()
        return {"passed": all(row["passed"] for row in rows), "comparisons": rows}

    def exchange(self) -> dict[str, Any]:
        return check_exchange(self.device)

    def scores(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, recipe in self.recipes.items():
            cpu_step = partial(CpuStep, threads=self.threads, track=False)
            cpu = train_and_score(cpu_step, self.bundle, recipe, torch.device("cpu"))
            gpu = self._train(recipe, Tuning())
            gaps = {benchmark: gpu["scores"][benchmark] - score for benchmark, score in cpu["scores"].items()}
            found[name] = {"gpu_kernel": gpu, "cpu_kernel": cpu, "gaps": gaps}
        close = all(
            abs(gap) <= SCORE_TOLERANCE for result in found.values() for gap in result["gaps"].values()
        )
        return found if self.small else {"passed": close, **found}

    def speed(self) -> dict[str, Any]:
        """Tokens a second of both engines on the device. `scores` has the CPU kernel's."""
        found: dict[str, Any] = {}
        worker = Worker(self.device, self.threads)
        for name, recipe in self.recipes.items():
            fused = engine_speed("fused", self.bundle, recipe, worker, len(self.bundle.ids))
            autograd = engine_speed("autograd", self.bundle, replace(recipe, epochs=1), worker, AUTOGRAD_IDS)
            found[name] = {"fused": fused, "autograd": autograd, "speedup": fused / autograd}
        fast = all(result["speedup"] >= LEAST_SPEEDUP for result in found.values())
        return found if self.small else {"passed": fast, **found}

    def overlaps(self) -> dict[str, Any]:
        """More overlap is always faster, so it is shown with its scores, and left out of `tuning`."""
        overlaps = OVERLAPS[:1] if self.small else OVERLAPS
        return {
            name: {str(overlap): self._train(recipe, Tuning(overlap=overlap)) for overlap in overlaps}
            for name, recipe in self.recipes.items()
        }

    def tuning(self) -> dict[str, Any]:
        choices = {"slots": [64]} if self.small else TUNINGS
        return {name: self._timer(name).sweep(choices, self._deadline) for name in ARCHITECTURES}

    def profile(self) -> dict[str, Any]:
        return {"seconds": self._timer("skipgram").profile(Tuning())}

    def _train(self, recipe: Recipe, tuning: Tuning) -> dict[str, Any]:
        return train_and_score(partial(GpuStep, track=False, tuning=tuning), self.bundle, recipe, self.device)

    def _timer(self, architecture: str) -> StepTimer:
        return StepTimer(self.bundle, self.recipes[architecture], self.device, passes=1 if self.small else 3)
