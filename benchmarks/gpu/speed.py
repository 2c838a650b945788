"""Timing the GPU step alone, and the search for a better `Tuning`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch.profiler import profile, supported_activities

from benchmarks.gpu.rig import Rig
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tuning import Tuning
from w2v.kernels.step import Step
from w2v.training.fused import FusedEngine
from w2v.training.lexicon import Lexicon


class StepTimer:
    """Passes over a bundle at the starting learning rate, which is when the fewest windows are in flight."""

    def __init__(self, rig: Rig, architecture: str) -> None:
        self._rig, self._settings = rig, rig.settings({"model.architecture": architecture})
        self._passes = 1 if rig.small else 3

    def speed(self, tuning: Tuning) -> float:
        step = self._warm_step(tuning)
        began = time.perf_counter()
        self._run(step, self._passes)
        return self._rig.bundle.tokens * self._passes / (time.perf_counter() - began)

    def profile(self, tuning: Tuning) -> dict[str, float]:
        """Seconds of one pass in its ten costliest kernels, copies and host calls."""
        step = self._warm_step(tuning)
        with profile(activities=supported_activities()) as profiler:
            self._run(step, 1)
        times = {
            e.key[:80]: max(e.self_device_time_total, e.self_cpu_time_total) / 1e6
            for e in profiler.key_averages()
        }
        return dict(sorted(times.items(), key=lambda item: -item[1])[:10])

    def sweep(self, choices: Mapping[str, Sequence[Any]], seconds: float) -> dict[str, Any]:
        """Try each field's values in turn, keeping the fastest, for at most these seconds."""
        deadline = time.monotonic() + seconds
        best, fastest = Tuning(), self.speed(Tuning())
        trials: list[dict[str, Any]] = [{**asdict(best), "tokens_per_second": fastest}]
        for name, values in choices.items():
            for value in values:
                tuning = replace(best, **{name: value})
                if tuning == best or time.monotonic() > deadline:
                    continue
                try:
                    speed = self.speed(tuning)
                except Exception as error:  # a tile may not fit this GPU; the others are still of use
                    trials.append({**asdict(tuning), "error": str(error)[:300]})
                    continue
                trials.append({**asdict(tuning), "tokens_per_second": speed})
                if speed > fastest:
                    best, fastest = tuning, speed
        return {"best": asdict(best), "trials": trials, "finished": time.monotonic() <= deadline}

    def _warm_step(self, tuning: Tuning) -> Step:
        worker = replace(self._rig.gpu, kernel=partial(GpuStep, tuning=tuning))
        step = FusedEngine(self._settings, Lexicon.of(self._settings, self._rig.bundle), worker).step
        if not self._rig.small:
            self._run(step, 2)  # grows both staging buffers
        return step

    def _run(self, step: Step, passes: int) -> None:
        lr = self._settings.lr
        totals = [step(self._rig.bundle.ids, (lr, lr), seed) for seed in range(passes)]
        if not torch.stack(totals).isfinite().all():  # waits for the device
            raise FloatingPointError("Training diverged.")
