"""Timing the engines and the GPU step, and the search for a better `Tuning`."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch.profiler import profile, supported_activities

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.scores import Recipe
from w2v.config.settings import Settings
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tuning import Tuning
from w2v.training.engine import Worker
from w2v.training.fit import ArrayCorpus, fit


def engine_speed(engine: str, bundle: Bundle, recipe: Recipe, worker: Worker, length: int) -> float:
    """Tokens a second through the real training loop, on the first `length` ids, after a short first run."""
    model = {
        "architecture": "cbow" if recipe.cbow else "skipgram",
        "dim": recipe.dim,
        "sample": recipe.sample,
    }
    settings = Settings.from_dict(
        {
            "model": model | {"window": recipe.window},
            "loss": {"negatives": recipe.negatives},
            "train": {"engine": engine, "epochs": recipe.epochs},
        }
    )
    ids = bundle.ids[:length]
    fit(settings.changed({"train.epochs": 1}), ArrayCorpus(ids[:100_000], bundle.counts), worker)
    seconds = fit(settings, ArrayCorpus(ids, bundle.counts), worker).progress.seconds
    return bundle.tokens * len(ids) / len(bundle.ids) * recipe.epochs / seconds


class StepTimer:
    """Passes over a bundle at the starting rate, which is when the fewest windows are in flight."""

    def __init__(self, bundle: Bundle, recipe: Recipe, device: torch.device, passes: int) -> None:
        self._bundle, self._recipe, self._device, self._passes = bundle, recipe, device, passes

    def speed(self, tuning: Tuning) -> float:
        step = self._warm_step(tuning)
        began = time.perf_counter()
        self._run(step, self._bundle.ids, self._passes)
        return self._bundle.tokens * self._passes / (time.perf_counter() - began)

    def profile(self, tuning: Tuning) -> dict[str, float]:
        """Seconds of one pass in its ten costliest kernels, copies and host calls."""
        step = self._warm_step(tuning)
        with profile(activities=supported_activities()) as profiler:
            self._run(step, self._bundle.ids, 1)
        times = {
            e.key[:80]: max(e.self_device_time_total, e.self_cpu_time_total) / 1e6
            for e in profiler.key_averages()
        }
        return dict(sorted(times.items(), key=lambda item: -item[1])[:10])

    def sweep(self, choices: Mapping[str, Sequence[Any]], deadline: float) -> dict[str, Any]:
        """Try each field's values in turn, keeping the fastest, until the `time.monotonic()` deadline."""
        best, fastest = Tuning(), self.speed(Tuning())
        trials: list[dict[str, Any]] = [{**asdict(best), "tokens_per_second": fastest}]
        for name, values in choices.items():
            for value in values:
                tuning = replace(best, **{name: value})
                if tuning == best or time.monotonic() > deadline:
                    continue
                try:
                    speed = self.speed(tuning)
                except Exception as error:  # a tile may not fit this card; the others are still of use
                    trials.append({**asdict(tuning), "error": str(error)[:300]})
                    continue
                trials.append({**asdict(tuning), "tokens_per_second": speed})
                if speed > fastest:
                    best, fastest = tuning, speed
        return {"best": asdict(best), "trials": trials, "finished": time.monotonic() <= deadline}

    def _warm_step(self, tuning: Tuning) -> GpuStep:
        counts, recipe = self._bundle.counts, self._recipe
        step = GpuStep(*recipe.tables(counts, self._device), recipe.spec(counts), False, tuning)
        if self._device.type == "cuda":
            self._run(step, self._bundle.ids, 2)  # grows both staging buffers
        return step

    def _run(self, step: GpuStep, ids: np.ndarray, passes: int) -> None:
        totals = [step(ids, (self._recipe.lr, self._recipe.lr), seed) for seed in range(passes)]
        if not torch.stack(totals).isfinite().all():  # waits for the device
            raise FloatingPointError("Training diverged.")
