"""The GPU step on one CPU thread, with the staleness that it has on a GPU.

It makes the same launches, draws and tiles as the kernel. The programs run in rotation, and a tile's changes
land just before its program reads the next tile. So every read misses the latest changes of all the other
programs. A real GPU does no worse, since its programs spend part of their time with no rows on chip.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numba import njit

from w2v.config.limits import BREAK
from w2v.kernels.cpu.draws import alias_table, random_bits, thresholds, walk_paths
from w2v.kernels.gpu.launches import Planner
from w2v.kernels.gpu.tuning import TileShape, Tuning, window_slots
from w2v.kernels.step import Step, StepSpec, update_counts
from w2v.nn.bands import Band
from w2v.tables.allocation import padded

SKIP = -1
_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


class Drawn(NamedTuple):
    """The windows of one launch, as in `draws.Windows`, but with the arrays cut to their length."""

    words: np.ndarray
    first: np.ndarray
    last: np.ndarray
    outputs: np.ndarray


@njit(cache=True)
def draw_windows(
    tokens: np.ndarray,
    keep: np.ndarray,
    alias: np.ndarray,
    window: int,
    width: int,
    keep_target_as_noise: bool,
    seeds: tuple[int, int],
    band: Band,
) -> Drawn:
    """Make the draws of the GPU's kernels, with the same random bits."""
    words, first, last = np.empty((3, len(tokens)), np.int32)
    count = line_start = 0
    for i in range(len(tokens) + 1):
        bits = random_bits(np.uint64(seeds[0]), i)
        if i == len(tokens) or tokens[i] == BREAK:
            for j in range(line_start, count):
                last[j] = np.minimum(last[j], count - 1)
            line_start = count
        elif bits & _LOW <= keep[tokens[i]]:
            reach = 1 + int(np.int64((bits >> _HALF) * np.uint64(window) >> _HALF))
            words[count], first[count], last[count] = tokens[i], max(line_start, count - reach), count + reach
            count += 1
    outputs = np.full(count * width, SKIP, np.int32)
    for i in range(count):
        first[i], last[i] = max(first[i], i + band[0]), min(last[i], i + band[1])
        if first[i] > last[i]:
            first[i] = last[i] = i
        if first[i] != i or last[i] != i:
            outputs[i * width] = words[i]
            for slot in range(i * width + 1, (i + 1) * width):
                bits = random_bits(np.uint64(seeds[1]), slot)
                row = np.int64((bits >> _HALF) * np.uint64(len(alias)) >> _HALF)
                noise = row if bits & _LOW <= alias[row] & _LOW else np.int64(alias[row] >> _HALF)
                outputs[slot] = SKIP if noise == words[i] and not keep_target_as_noise else noise
    return Drawn(words[:count], first[:count], last[:count], outputs)


@njit(inline="always")
def _gather(table: np.ndarray, rows: np.ndarray, tile: np.ndarray) -> None:
    for i in range(len(rows)):
        source, target = table[max(rows[i], 0)], tile[i]
        for column in range(len(target)):
            target[column] = source[column]


@njit(inline="always")
def _land(table: np.ndarray, rows: np.ndarray, changes: np.ndarray, lr_factors: np.ndarray) -> None:
    """Add a program's waiting changes to the table, and mark their rows as done."""
    for i in range(len(rows)):
        if rows[i] != SKIP:
            source, target = changes[i], table[rows[i]]
            factor = lr_factors[rows[i]] if len(lr_factors) else np.float32(1)
            for column in range(len(target)):
                target[column] += source[column] * factor
            rows[i] = SKIP


@njit(inline="always")
def _logistic(score: float, wanted: bool) -> tuple[float, float, float]:
    """Return −∂loss/∂score, and a and b of the loss a + log(b). One logarithm then serves many scores."""
    z = -score if wanted else score
    small = np.exp(np.float32(-min(abs(z), 30)))
    sigmoid = (1 if z > 0 else small) / (1 + small)
    return sigmoid if wanted else -sigmoid, max(z, 0), 1 + small


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})
def _train(
    W: np.ndarray,
    V: np.ndarray,
    drawn: Drawn,
    lr_factors: np.ndarray,
    offsets: np.ndarray,
    wanted: np.ndarray,
    softmax: bool,
    lr_range: tuple[float, float],
    programs: int,
    slots: int,
    width: int,
    window: int,
    cbow: bool,
    exact_cbow: bool,
) -> float:
    """Train one launch, in the notation of `kernels/gpu/tile.py`, and return its loss."""
    words, first, last, outputs = drawn
    rows, stride = slots // width + 2 + 2 * window, W.shape[1]
    X, Y = np.zeros((rows, stride), np.float32), np.zeros((slots, stride), np.float32)
    P, G = np.zeros((rows, slots), np.float32), np.zeros((2, rows, slots), np.float32)
    W_rows, V_rows = np.full((programs, rows), SKIP), np.full((programs, slots), SKIP)
    dX, dY = np.empty((programs, rows, stride), np.float32), np.empty((programs, slots, stride), np.float32)
    steps = -(-len(outputs) // (slots * programs))
    loss = 0.0
    for tick in range((steps + 1) * programs):
        step, program = divmod(tick, programs)
        _land(W, W_rows[program], dX[program], lr_factors[:, 0])
        _land(V, V_rows[program], dY[program], lr_factors[:, 1])
        start = (program * steps + step) * slots
        end = min(start + slots, len(outputs))
        if step == steps or start >= end:
            continue
        centres = slice(start // width, (end - 1) // width + 1)
        base = first[centres].min()
        used = last[centres].max() + 1 - base
        W_rows[program, :used], V_rows[program, : end - start] = words[base : base + used], outputs[start:end]
        _gather(W, W_rows[program, :used], X)
        _gather(V, V_rows[program], Y)
        np.dot(X[:used], Y.T, P[:used])
        lr = lr_range[0] + (lr_range[1] - lr_range[0]) * (step + 0.5) / steps
        G[:] = 0
        for m in range(end - start):
            centre = (start + m) // width
            if cbow and outputs[start + m] != SKIP:  # the mean score, in every row
                around = P[first[centre] - base : last[centre] + 1 - base, m]
                P[:used, m] = (around.sum() - P[centre - base, m]) / (len(around) - 1)
            P[:used, m] -= np.inf if outputs[start + m] == SKIP else offsets[start + m]
        if softmax:  # turn each window's scores into log-probabilities
            for m in range(0, end - start, width):
                for row in range(used):
                    scores = P[row, m : m + width]
                    scores -= scores.max()
                    scores -= np.log(np.exp(scores).sum())
        for m in range(end - start):
            if outputs[start + m] == SKIP:
                continue
            centre, label = (start + m) // width, wanted[start + m]
            size = last[centre] - first[centre]
            linear_loss = 0.0
            product = 1.0
            context = range(first[centre] - base, last[centre] + 1 - base)
            for row in context:
                if row == centre - base:
                    continue
                if softmax:
                    slope, linear, factor = label - np.exp(P[row, m]), -P[row, m] * label, 1.0
                else:
                    slope, linear, factor = _logistic(P[row, m], label)
                linear_loss += linear
                product *= factor
                G[0, row, m] = lr * slope / (size if cbow and exact_cbow else 1)
                G[1, row, m] = lr * slope / (size if cbow else 1)
            loss += (linear_loss + np.log(product)) / (size if cbow else 1)
        np.dot(G[0, :used], Y, dX[program, :used])
        np.dot(G[1, :used].T, X[:used], dY[program])
    return loss


class SimulatedStep(Step):
    """A `Step` that trains as `GpuStep` would, on a CPU. It counts no `updates`."""

    def __init__(self, W: torch.Tensor, V: torch.Tensor, spec: StepSpec, tuning: Tuning) -> None:
        self.updates = update_counts(W, V, track=False)
        self.lr_factors = torch.from_numpy(spec.lr_factors)
        self.in_flight: list[float] = []
        """The number of windows in flight in each launch so far."""
        self._spec = spec
        self._slots = TileShape.choose(W.stride(0), spec, tuning).slots
        self._tables = padded(W), padded(V)
        self._planner = Planner(spec, tuning)
        self._chances = thresholds(spec.keep), alias_table(spec.noise)

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        spec = self._spec
        width = window_slots(spec)
        totals = torch.zeros(2, dtype=torch.float64)
        for start, end, launch_lr_range, seeds, programs, band in self._planner.launches(
            tokens, lr_range, seed
        ):
            self.in_flight.append(programs * self._slots / width)
            drawn = draw_windows(
                tokens[start:end],
                *self._chances,
                spec.window,
                width,
                not spec.loss.skips_target_as_noise,
                seeds,
                band,
            )
            totals[0] += _train(
                *self._tables,
                drawn,
                spec.lr_factors,
                *self._adapt_to_loss(drawn, width),
                spec.loss.softmax_over_noise,
                launch_lr_range,
                programs,
                self._slots,
                width,
                spec.window,
                spec.cbow,
                spec.exact_cbow,
            )
            centres = np.arange(len(drawn.words))
            sizes = drawn.last - drawn.first + ((centres < drawn.first) | (drawn.last < centres))
            totals[1] += int(np.count_nonzero(sizes) if spec.cbow else sizes.sum())
        return totals

    def _adapt_to_loss(self, drawn: Drawn, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Change the slots, which were drawn for negative sampling, to suit the loss.

        Returns the offset and the label of each slot.
        """
        spec = self._spec
        outputs = drawn.outputs
        no_offsets = np.zeros(len(outputs), np.float32)
        if spec.tree:
            idle = np.repeat(outputs[::width] == SKIP, width)
            sides = np.zeros(len(outputs), np.float32)
            walk_paths(spec.tree.links, drawn.words, width, outputs, sides, np.empty_like(drawn.words))
            outputs[idle | (sides == 0)] = SKIP
            return no_offsets, sides > 0
        outputs.reshape(-1, width)[:, spec.width :] = SKIP
        offsets = spec.offsets[outputs] if len(spec.offsets) else no_offsets
        return offsets, np.arange(len(outputs)) % width == 0
