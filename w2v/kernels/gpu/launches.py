"""How a call is cut into launches, and how many windows each may have in flight.

Windows in flight all read the tables before any of them has changed them. Each then makes the whole
correction that the rows need, and together they overshoot. Past a point, W and V blow each other up.

    overlap = windows in flight × learning rate × crowding

Crowding is the spectral norm of one window's expected updates, as a matrix of W rows by V rows. With word
shares q after subsampling, k negatives drawn from ν and c context words, that is c · ‖q‖ · ‖q + k·ν‖.
`benchmarks/gpu/staleness.py` shows how much overlap training bears.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from w2v.config.limits import BREAK
from w2v.kernels.gpu.tuning import Tuning, launch_tokens, window_slots
from w2v.kernels.step import StepSpec
from w2v.nn.bands import Band, bands_within, stretches

MOST_WINDOWS = 4096
"""The most windows in flight. It applies where the learning rate is near zero, or no row is hit often."""

HOT_ROW_ALLOWANCE = 32
"""One frequent row among many rare ones swings without diverging, so it bears this many times the overlap."""

TREE_STEEPNESS = 4.0
"""The root's sigmoid stays at its steepest, so it counts as this many rows that every window updates."""

_SAMPLE = 1 << 14


class Launch(NamedTuple):
    """One run of the kernels: one band of the windows of `tokens[start:end]`."""

    start: int
    end: int
    lr_range: tuple[float, float]
    seeds: tuple[int, int]
    """One seed for subsampling and reach, and one for the noise."""
    programs: int
    """The most Triton programs (thread blocks) that may train at once, within `Tuning.overlap`."""
    band: Band


class Planner:
    """Plans a call's launches on the host, from a sample of its tokens."""

    def __init__(self, spec: StepSpec, tuning: Tuning) -> None:
        self._spec, self._tuning = spec, tuning
        self._noise = spec.noise / spec.noise.sum()
        self._top_noise = float(self._noise.max())
        self._noise_square = float(np.square(self._noise).sum())
        self._places = np.sort(np.random.default_rng(0).random(_SAMPLE))

    def launches(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> Iterator[Launch]:
        """Cut the tokens into stretches, and yield one launch for each band of each stretch."""
        random = np.random.default_rng(int(seed))
        slope = (lr_range[1] - lr_range[0]) / max(1, len(tokens))
        for start, end in stretches(tokens, launch_tokens(self._spec)):
            stretch_lr_range = float(lr_range[0] + slope * start), float(lr_range[0] + slope * end)
            windows = self.windows_in_flight(tokens[start:end], max(stretch_lr_range))
            programs = max(1, windows * window_slots(self._spec) // self._tuning.slots)
            bands = bands_within(self._spec.bands, tokens[start:end])
            # Triton types an integer by its size. These are always int64, so nothing is compiled again.
            window_seed, *noise_seeds = random.integers(1 << 62, 1 << 63, 1 + len(bands)).tolist()
            lr_edges = np.linspace(*stretch_lr_range, len(bands) + 1).tolist()
            for band, noise_seed, band_lr_range in zip(bands, noise_seeds, pairwise(lr_edges), strict=True):
                yield Launch(start, end, band_lr_range, (window_seed, noise_seed), programs, band)

    def windows_in_flight(self, tokens: np.ndarray, lr: float) -> int:
        """The most windows that may train at once on these tokens, within `Tuning.overlap`."""
        overlap_per_window = lr * self.crowding(tokens)
        if overlap_per_window * MOST_WINDOWS <= self._tuning.overlap:
            return MOST_WINDOWS
        return int(self._tuning.overlap / overlap_per_window)

    def crowding(self, tokens: np.ndarray) -> float:
        """The crowding of these tokens, as the module's docstring defines it.

        The word shares come from a sample of the tokens. The noise distribution cannot stand in for them: its
        exponent may be zero or negative, and each part of a sorted corpus has its own frequent words.
        """
        spec = self._spec
        k = spec.negatives
        sample = tokens[(self._places * len(tokens)).astype(np.intp)] if len(tokens) > _SAMPLE else tokens
        words, counts = np.unique(sample[sample != BREAK], return_counts=True)
        kept = counts * spec.keep[words]
        if not kept.any():
            return 0.0
        q = kept / kept.sum()
        noise = self._noise[words]
        line_length = kept.sum() / (1 + len(sample) - counts.sum())
        context = min(spec.window + 1.0, spec.bands[0][1] - spec.bands[0][0], max(1.0, line_length))
        input_square = np.square(q).sum()
        output_square = input_square + 2 * k * (q * noise).sum() + k * k * self._noise_square
        hot_row = max((1 + k) * q.max(), (q + k * noise).max(), k * self._top_noise)
        if spec.tree:  # a node at depth d is in about 2^−d of the paths, and the root in all
            output_square = 2.0
            hot_row = TREE_STEEPNESS
        # CBOW updates an output row once a window, not once a pair. Its exact form shares out the error.
        to_W = 1.0 if spec.cbow and spec.exact_cbow else context
        to_V = 1.0 if spec.cbow else context
        return float(
            max(np.sqrt(to_W * input_square * to_V * output_square), to_V * hot_row / HOT_ROW_ALLOWANCE)
        )
