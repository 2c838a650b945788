"""The middle of CBOW's full softmax on a CPU: from the scores of a step's distinct words to their errors.

The scores of a mean are the mean of the scores. So each distinct word is scored against V once, a window
averages the scores of its context words, and its error is added back to the same words. The matrix products
before and after this are torch's.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch

from w2v.io.numba_cache import cached
from w2v.kernels.cpu.logistic import SCORES, across_lanes, exp
from w2v.kernels.cpu.simd import Code, Pointer, Shape, Value, compiled, native_lanes, vector_code
from w2v.tables.allocation import zero_table

STRIP = 64
"""The number of columns held in registers at once. Rows are padded to a multiple of it."""
_COLUMNS = range(0, STRIP, SCORES)
_MASKED_SCORE = -1e4
"""The score in the padding columns, which is too low to count in a softmax."""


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
    *upcoming: Pointer,
) -> None:
    """Average `size` rows of `scores`, and write e^(score − largest score) to `out`.

    `mean` is 1 / `size`. The sum of the exponentials goes to `total`. The two `upcoming` rows are prefetched
    meanwhile.
    """
    tops = code.accumulator(code.floats([_MASKED_SCORE] * SCORES))
    sums = code.accumulator(code.floats([0] * SCORES))
    for start in code.loop(stride, STRIP):
        parts = [code.accumulator(code.floats([0] * SCORES)) for _ in _COLUMNS]
        for i in code.loop(size):
            source = scores + ((rows + i).index() * stride + start)
            for part, column in zip(parts, _COLUMNS, strict=True):
                part.add((source + column).load(SCORES))
        for part, column in zip(parts, _COLUMNS, strict=True):
            target = out + start + column
            score = part.load(SCORES) * mean.spread(SCORES)
            target.store(score)
            (upcoming[0] + start + column).prefetch(far=True)
            tops.store(score.maximum(tops.load(SCORES)))
    top = across_lanes(tops.load(SCORES), 1, Value.maximum)
    for start in code.loop(stride, SCORES):
        target = out + start
        exponential = exp((out + start).load(SCORES) - top)
        target.store(exponential)
        sums.add(exponential)
        (upcoming[1] + start).prefetch(far=True)
    total.store(across_lanes(sums.load(SCORES), 1, Value.__add__))


@vector_code
def _add_errors(
    code: Code,
    recent: Pointer,
    stride: Value,
    rows: Pointer,
    size: Value,
    weights: Pointer,
    upcoming: Pointer,
    *targets: Pointer,
) -> None:
    """Add `size` rows of `recent` to both targets, with each row's two `weights`. Prefetch `upcoming`."""
    for start in code.loop(stride, STRIP):
        parts = [
            [code.accumulator((target + start + column).load(SCORES)) for column in _COLUMNS]
            for target in targets
        ]
        for i in code.loop(size):
            row = (rows + i).index()
            errors = [(recent + (row * stride + start + column)).load(SCORES) for column in _COLUMNS]
            for which, target_parts in enumerate(parts):
                weight = (weights + (row * 2 + which)).load().spread(SCORES)
                for part, error in zip(target_parts, errors, strict=True):
                    part.add(error * weight)
        for column in _COLUMNS:
            (upcoming + start + column).prefetch(far=True)
        for target, target_parts in zip(targets, parts, strict=True):
            for part, column in zip(target_parts, _COLUMNS, strict=True):
                (target + start + column).store(part.load(SCORES))


@cached
@compiled
def _walk(
    shape: Shape,
    scores: np.ndarray,
    errors_for_W: np.ndarray,
    errors_for_V: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    mask: np.ndarray,
    exact: bool,
    recent: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    total: np.ndarray,
) -> float:
    """Add up the errors of consecutive windows, and return their loss.

    Window i has `rows[i + window]` at its centre. The errors of the latest windows wait in the ring buffer
    `recent`, with their `weights` for W and for V. A word takes them all at once, when its last window is
    done. `members` and `total` are scratch memory.
    """
    stride, window, loss = scores.shape[1], mask.shape[1] // 2, 0.0
    for i in range(len(rows)):
        # First compute the error of window i, from the scores of its context words.
        size = 0
        for slot in range(2 * window if i < len(mask) else 0):
            members[size] = rows[i + slot + (slot >= window)]
            size += mask[i, slot]
        if size:
            errors, mean = recent[i % len(recent)], np.float32(1 / size)
            _exponentials(
                shape,
                scores,
                stride,
                members,
                size,
                mean,
                errors,
                total,
                errors_for_W[rows[i]],
                errors_for_V[rows[i]],
            )
            loss -= np.log(errors[centres[i]] / total[0])
            errors[centres[i]] -= total[0]
            weights[i % len(recent), 0], weights[i % len(recent), 1] = (
                (mean if exact else 1) / total[0],
                mean / total[0],
            )
        size = 0
        # Then hand the word at place i the errors of all the windows that have it in their context.
        for j in range(max(0, i - 2 * window), min(i + 1, len(mask))):
            members[size] = j % len(recent)
            size += i - j != window and mask[j, i - j - (i - j > window)]
        if size:
            coming = scores[rows[min(i + 2 * window + 1, len(rows) - 1)]]
            _add_errors(
                shape,
                recent,
                stride,
                members,
                size,
                weights,
                coming,
                errors_for_W[rows[i]],
                errors_for_V[rows[i]],
            )
    return loss


class MeanSoftmax:
    """Computes CBOW's full-softmax errors for up to `most_rows` distinct context words at a time.

    `words` is the number of rows of V, and `exact` is `StepSpec.exact_cbow`.
    """

    def __init__(self, most_rows: int, words: int, exact: bool) -> None:
        self._words = words
        self.exact = exact
        stride = -(-words // STRIP) * STRIP
        # The three tables hold the scores, the errors for W and the errors for V.
        self._tables = [zero_table(most_rows, stride, torch.device("cpu")) for _ in range(3)]
        self._tables[0].fill_(_MASKED_SCORE)
        self._shape = Shape(0, 0, True, native_lanes(), 0)

    def __call__(
        self, H: torch.Tensor, V: torch.Tensor, rows: torch.Tensor, centres: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, float]:
        """Return the errors of each row of `H` weighted for W's gradient, the same for V's, and the loss.

        `rows` is the text of consecutive windows as rows of `H`, with a window's reach more at each end.
        `centres` and `mask` are those of `nn.windows.Windows`. Both errors are [len(H), len(V)], and the next
        call overwrites them.
        """
        scores, *errors = (table[: len(H)] for table in self._tables)
        torch.mm(H, V.T, out=scores[:, : self._words])
        tables = [scores.numpy(), *(table.zero_().numpy() for table in errors)]
        span = mask.shape[1] + 1

        def work(ends: tuple[int, int]) -> float:
            """Walk one thread's windows. Threads add to the same rows without locks, as in `CpuStep`."""
            start, end = ends
            windows = (
                rows[start : end + span - 1].numpy(),
                centres[start:end].numpy(),
                mask[start:end].numpy(),
            )
            recent = np.empty((span, scores.shape[1]), np.float32)
            weights = np.empty((span, 2), np.float32)
            members = np.empty(span + 1, np.int32)
            total = np.empty(SCORES, np.float32)
            return float(_walk(self._shape, *tables, *windows, self.exact, recent, weights, members, total))

        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads, "w2v-kernel") as pool:
            loss = sum(pool.map(work, pairwise(len(mask) * part // threads for part in range(threads + 1))))
        return errors[0][:, : self._words], errors[1][:, : self._words], loss
