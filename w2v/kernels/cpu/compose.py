"""Composing words from their rows, and handing their changes back. Both wait on memory, and so prefetch."""

import numpy as np

from w2v.kernels.cpu.simd import LINE, Code, Pointer, Shape, Value, compiled, vector_code

AHEAD = 8
"""Rows between the prefetch of one and its use."""


@compiled(cache=True)
def gather(
    shape: Shape,
    table: np.ndarray,
    composed: np.ndarray,
    edges: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
) -> None:
    """Each word's mean row, into its row of `composed` and into the next of `before`.

    Word i has `rows[edges[i] : edges[i + 1]]`, and `AHEAD` more rows follow the last.
    """
    for i, word in enumerate(words):
        count = edges[i + 1] - edges[i]
        _mean(shape, table, rows[edges[i] :], count, np.float32(1 / count), composed[word], before[i])


@compiled(cache=True)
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
    """Add each word's change since `before` to its rows, by their shares."""
    for i, word in enumerate(words):
        _hand_back(shape, table, shares, rows[edges[i] :], edges[i + 1] - edges[i], composed[word], before[i])


@compiled(cache=True)
def list_rows(
    starts: np.ndarray, members: np.ndarray, words: np.ndarray, edges: np.ndarray, rows: np.ndarray
) -> None:
    for i, word in enumerate(words):
        for k in range(edges[i + 1] - edges[i]):
            rows[edges[i] + k] = members[starts[word] + k]


def _row(code: Code, table: Pointer, slot: Pointer, columns: list[Value]) -> Pointer:
    later = table + (slot + AHEAD).index() * code.shape.stride
    for column in columns[:: LINE // code.shape.lanes]:
        (later + column).prefetch(far=True)
    return table + slot.index() * code.shape.stride


@vector_code
def _mean(
    code: Code, table: Pointer, rows: Pointer, count: Value, weight: Value, one: Pointer, other: Pointer
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        sums = [code.accumulator() for _ in columns]
        for index in code.loop(count):
            row = _row(code, table, rows + index, columns)
            for total, column in zip(sums, columns, strict=True):
                total.add((row + column).load(lanes))
        for total, column in zip(sums, columns, strict=True):
            for target in (one, other):
                (target + column).store(total.load(lanes) * weight.spread(lanes))


@vector_code
def _hand_back(
    code: Code, table: Pointer, shares: Pointer, rows: Pointer, count: Value, now: Pointer, before: Pointer
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        changes = [(now + column).load(lanes) - (before + column).load(lanes) for column in columns]
        for index in code.loop(count):
            (shares + (rows + index + AHEAD).index()).prefetch(far=True)
            row, share = _row(code, table, rows + index, columns), (shares + (rows + index).index()).load()
            for change, column in zip(changes, columns, strict=True):
                (row + column).add(change * share.spread(lanes))
