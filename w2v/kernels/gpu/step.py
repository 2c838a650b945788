"""The fused GPU step: copy the tokens, draw their windows, train on them. The host only queues the work."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from w2v.config.limits import BREAK, MAX_NEGATIVES, MAX_WINDOW
from w2v.errors import SettingsError
from w2v.kernels.gpu.draws import WindowDrawer
from w2v.kernels.gpu.launches import Planner
from w2v.kernels.gpu.staging import Staging, unstaged
from w2v.kernels.gpu.tile import train_windows
from w2v.kernels.gpu.tuning import TileShape, Tuning
from w2v.kernels.step import Step, StepSpec, update_counts


class GpuStep(Step):
    """The `Step` for GPUs. It takes CPU tensors too, under Triton's interpreter."""

    def __init__(
        self, W: torch.Tensor, V: torch.Tensor, spec: StepSpec, track: bool, tuning: Tuning | None = None
    ) -> None:
        if spec.window > MAX_WINDOW or spec.negatives > MAX_NEGATIVES:
            raise SettingsError(
                f"The GPU step takes a window of up to {MAX_WINDOW:,} and up to {MAX_NEGATIVES:,} negatives, "
                f"not {spec.window:,} and {spec.negatives:,}."
            )
        self.spec, self.tuning = spec, tuning or Tuning()
        self.updates = update_counts(W, V, track)
        self._tables = W.detach(), V.detach()
        self._planner = Planner(spec, self.tuning)
        self._draw = WindowDrawer(spec, W.device)
        self.lr_factors = self._draw.lr_factors
        self._stage = Staging(W.device) if W.is_cuda else partial(unstaged, W.device)
        self._most_programs = 1  # the interpreter runs programs one after another
        if W.is_cuda:
            multiprocessors = torch.cuda.get_device_properties(W.device).multi_processor_count
            scale = TileShape.choose(W.stride(0), spec, self.tuning).scale
            self._most_programs = multiprocessors * max(1, self.tuning.programs_per_multiprocessor // scale)
        self(np.array([BREAK], np.int32), (0.0, 0.0), 0)  # compiles every kernel, and changes nothing

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        tables = self._tables
        totals = torch.zeros(2, dtype=torch.float64, device=tables[0].device)
        with self._stage(tokens) as staged:
            for launch in self._planner.launches(tokens, lr_range, seed):
                windows = self._draw(
                    staged,
                    launch.start,
                    launch.end,
                    launch.seeds,
                    launch.band,
                    totals,
                    self.updates,
                    sum(launch.lr_range) / 2,
                )
                programs = min(launch.programs, self._most_programs)
                train_windows(
                    tables, tables, windows, launch.lr_range, totals, self.spec, self.tuning, programs
                )
        return totals
