"""Compiled loops that compose words from their rows, and add the words' changes back to those rows.

Both wait on memory rather than on arithmetic, so they prefetch the rows that come next.
"""

import numpy as np

from w2v.io.numba_cache import cached
from w2v.kernels.cpu.simd import LINE, Code, Pointer, Shape, Value, compiled, vector_code

AHEAD = 8
"""How many rows lie between the prefetch of a row and its use."""


@cached
@compiled
def gather(
    shape: Shape,
    table: np.ndarray,
    composed: np.ndarray,
    edges: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
) -> None:
    """Write the mean of each word's rows to `composed[word]`, and a copy to `before[i]`.

    Word i has `rows[edges[i] : edges[i + 1]]`. `AHEAD` spare entries must follow the last word's rows.
    """
    for i, word in enumerate(words):
        count = edges[i + 1] - edges[i]
        _mean(shape, table, rows[edges[i] :], count, np.float32(1 / count), composed[word], before[i])


@cached
@compiled
def scatter(
    shape: Shape,
    table: np.ndarray,
    composed: np.ndarray,
    shares: np.ndarray,
    edges: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
) -> None:
    """Add each word's change since `gather` to each of its rows, times that row's entry in `shares`."""
    for i, word in enumerate(words):
        _add_change(
            shape, table, shares, rows[edges[i] :], edges[i + 1] - edges[i], composed[word], before[i]
        )


@cached
@compiled
def list_rows(
    starts: np.ndarray, members: np.ndarray, words: np.ndarray, edges: np.ndarray, rows: np.ndarray
) -> None:
    """Fill `rows` with the rows of these words. Word i's rows are written from `edges[i]` on.

    `starts` is `Composition.starts`, and `members` is `Composition.rows`.
    """
    for i, word in enumerate(words):
        for k in range(edges[i + 1] - edges[i]):
            rows[edges[i] + k] = members[starts[word] + k]


def _row(code: Code, table: Pointer, slot: Pointer, columns: list[Value]) -> Pointer:
    """The address of the row whose number is at `slot`. This also prefetches the row `AHEAD` slots on."""
    later = table + (slot + AHEAD).index() * code.shape.stride
    for column in columns[:: LINE // code.shape.lanes]:
        (later + column).prefetch(far=True)
    return table + slot.index() * code.shape.stride


@vector_code
def _mean(
    code: Code, table: Pointer, rows: Pointer, count: Value, weight: Value, composed: Pointer, copy: Pointer
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        sums = [code.accumulator() for _ in columns]
        for index in code.loop(count):
            row = _row(code, table, rows + index, columns)
            for total, column in zip(sums, columns, strict=True):
                total.add((row + column).load(lanes))
        for total, column in zip(sums, columns, strict=True):
            for target in (composed, copy):
                (target + column).store(total.load(lanes) * weight.spread(lanes))


@vector_code
def _add_change(
    code: Code, table: Pointer, shares: Pointer, rows: Pointer, count: Value, now: Pointer, before: Pointer
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        changes = [(now + column).load(lanes) - (before + column).load(lanes) for column in columns]
        for index in code.loop(count):
            (shares + (rows + index + AHEAD).index()).prefetch(far=True)
            row = _row(code, table, rows + index, columns)
            share = (shares + (rows + index).index()).load()
            for change, column in zip(changes, columns, strict=True):
                (row + column).add(change * share.spread(lanes))
