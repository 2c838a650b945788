"""CBOW's full softmax between two matrix products over a chunk's distinct words.

The scores of a mean are the mean of the scores. So each distinct word is scored against V once, a window
averages its context's rows of those scores, and its error goes back to the same rows.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch

from w2v.kernels.cpu.logistic import SCORES, across_lanes, exp
from w2v.kernels.cpu.simd import Code, Pointer, Shape, Value, compiled, native_lanes, vector_code
from w2v.tables.allocation import zero_table

STRIP = 64
"""Columns held in registers. Rows are padded to a multiple of it."""
_COLUMNS = range(0, STRIP, SCORES)
_NEVER = -1e4


@vector_code
def _exponentials(
    code: Code,
    scores: Pointer,
    stride: Value,
    rows: Pointer,
    size: Value,
    mean: Value,
    out: Pointer,
    total: Pointer,
    *soon: Pointer,
) -> None:
    """Of the mean of `rows`, less its largest score. The rows in `soon` are fetched meanwhile."""
    tops, sums = (code.accumulator(code.floats([start] * SCORES)) for start in (_NEVER, 0))
    for start in code.loop(stride, STRIP):
        parts = [code.accumulator(code.floats([0] * SCORES)) for _ in _COLUMNS]
        for i in code.loop(size):
            source = scores + ((rows + i).index() * stride + start)
            for part, column in zip(parts, _COLUMNS, strict=True):
                part.add((source + column).load(SCORES))
        for part, column in zip(parts, _COLUMNS, strict=True):
            (out + start + column).store(score := part.load(SCORES) * mean.spread(SCORES))
            (soon[0] + start + column).prefetch(far=True)
            tops.store(score.maximum(tops.load(SCORES)))
    top = across_lanes(tops.load(SCORES), 1, Value.maximum)
    for start in code.loop(stride, SCORES):
        (out + start).store(share := exp((out + start).load(SCORES) - top))
        sums.add(share)
        (soon[1] + start).prefetch(far=True)
    total.store(across_lanes(sums.load(SCORES), 1, Value.__add__))


@vector_code
def _add_errors(
    code: Code,
    recent: Pointer,
    stride: Value,
    rows: Pointer,
    size: Value,
    weights: Pointer,
    soon: Pointer,
    *targets: Pointer,
) -> None:
    """Add the `rows` of `recent` to both targets. Each has a weight for either. `soon` is fetched."""
    for start in code.loop(stride, STRIP):
        parts = [
            [code.accumulator((t + start + column).load(SCORES)) for column in _COLUMNS] for t in targets
        ]
        for i in code.loop(size):
            row = (rows + i).index()
            errors = [(recent + (row * stride + start + column)).load(SCORES) for column in _COLUMNS]
            for which, own in enumerate(parts):
                weight = (weights + (row * 2 + which)).load().spread(SCORES)
                for part, error in zip(own, errors, strict=True):
                    part.add(error * weight)
        for column in _COLUMNS:
            (soon + start + column).prefetch(far=True)
        for target, own in zip(targets, parts, strict=True):
            for part, column in zip(own, _COLUMNS, strict=True):
                (target + start + column).store(part.load(SCORES))


@compiled(cache=True)
def _walk(
    shape: Shape, scores: np.ndarray, for_W: np.ndarray, for_V: np.ndarray,
    rows: np.ndarray, centres: np.ndarray, mask: np.ndarray, exact: bool,
    recent: np.ndarray, weights: np.ndarray, found: np.ndarray, total: np.ndarray,
) -> float:  # fmt: skip
    """Window i has `rows[i + window]` at its centre. A word gets its errors once its last window is done."""
    stride, window, loss = scores.shape[1], mask.shape[1] // 2, 0.0
    for i in range(len(rows)):
        size = 0
        for slot in range(2 * window if i < len(mask) else 0):
            found[size] = rows[i + slot + (slot >= window)]
            size += mask[i, slot]
        if size:
            errors, mean = recent[i % len(recent)], np.float32(1 / size)
            _exponentials(
                shape, scores, stride, found, size, mean, errors, total, for_W[rows[i]], for_V[rows[i]]
            )
            loss -= np.log(errors[centres[i]] / total[0])
            errors[centres[i]] -= total[0]
            weights[i % len(recent), 0], weights[i % len(recent), 1] = (
                (mean if exact else 1) / total[0],
                mean / total[0],
            )
        size = 0
        for j in range(max(0, i - 2 * window), min(i + 1, len(mask))):
            found[size] = j % len(recent)
            size += i - j != window and mask[j, i - j - (i - j > window)]
        if size:
            coming = scores[rows[min(i + 2 * window + 1, len(rows) - 1)]]
            _add_errors(shape, recent, stride, found, size, weights, coming, for_W[rows[i]], for_V[rows[i]])
    return loss


class MeanSoftmax:
    def __init__(self, most_rows: int, words: int, exact: bool) -> None:
        self._words, self.exact, stride = words, exact, -(-words // STRIP) * STRIP
        self._tables = [zero_table(most_rows, stride, torch.device("cpu")) for _ in range(3)]
        self._tables[0].fill_(_NEVER)
        self._shape = Shape(0, 0, True, native_lanes(), 0)

    def __call__(
        self, H: torch.Tensor, V: torch.Tensor, rows: torch.Tensor, centres: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, float]:
        """The errors of each row of `H` as W's gradient weighs them, and as V's does, and the loss.

        `rows` is the text of consecutive windows as rows of `H`, with a window's reach more at each end.
        """
        scores, *errors = (table[: len(H)] for table in self._tables)
        torch.mm(H, V.T, out=scores[:, : self._words])
        arrays, span = [scores.numpy(), *(own.zero_().numpy() for own in errors)], mask.shape[1] + 1

        def work(ends: tuple[int, int]) -> float:
            """Threads add to the same rows without locks, as in training by windows."""
            own = (
                rows[ends[0] : ends[1] + span - 1].numpy(),
                centres[slice(*ends)].numpy(),
                mask[slice(*ends)].numpy(),
            )
            recent, weights = (np.empty((span, size), np.float32) for size in (scores.shape[1], 2))
            small = np.empty(span + 1, np.int32), np.empty(SCORES, np.float32)
            return float(_walk(self._shape, *arrays, *own, self.exact, recent, weights, *small))

        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads, "w2v-kernel") as pool:
            loss = sum(pool.map(work, pairwise(len(mask) * part // threads for part in range(threads + 1))))
        return errors[0][:, : self._words], errors[1][:, : self._words], loss
