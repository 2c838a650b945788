"""The compiled passes over rows on a CPU. `rows.py` says what each does, and does the same on a GPU.

A pass mostly waits on memory, so it prefetches, and finishes each row while that is in the cache. Its threads
claim blocks of rows from `next_block`. No row depends on another, so their number does not change the result.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numba import njit

from w2v.config.limits import padded_dim
from w2v.io.numba_cache import cached
from w2v.kernels.cpu.simd import LINE, claim, compiled, prefetch
from w2v.parallel.change import LARGEST_CODE, LEAST_SCALE, STRIPE

BLOCK = 256
"""The rows that a thread claims at once."""
AHEAD = 4
"""How many rows lie between the prefetch of a row and its use."""
DIRECTIONS_AT_ONCE = 4
"""The directions that `_merge_row` handles in one pass along a row."""
ROW, SCALE, UPDATES = range(3)
"""The columns of `Change.labels`."""

Arrays = tuple[np.ndarray, np.ndarray]
"""The labels and the values of a `Change`. NumPy lacks bfloat16, so that is uint16: half of a float32."""
Scaling = tuple[np.ndarray, np.ndarray, float, float]
"""A merge as `Merge.for_passes` gives it: steepness, directions, factor, and the negligible correction."""
T = TypeVar("T")


class Threads:
    """The threads that share a pass. The caller's own is one of them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(max(1, count - 1), "w2v-rows")

    def run(self, compiled_pass: Callable[..., None], rows: int, dim: int, *arguments: Any) -> None:
        """Call `compiled_pass(*arguments, scratch, next_block)` on each thread, for `rows` of `dim`."""
        next_block = np.zeros(1, np.int64)

        def work() -> None:
            scratch = torch.empty((2, padded_dim(dim)), dtype=torch.float32)  # torch aligns it, unlike NumPy
            compiled_pass(*arguments, scratch.numpy(), next_block)

        helpers = [self._pool.submit(work) for _ in range(min(self._count - 1, rows // (2 * BLOCK)))]
        work()
        for helper in helpers:
            helper.result()

    def map(self, function: Callable[[int], T], count: int) -> list[T]:
        """The results of `function` for 0 to `count` − 1, worked out side by side if there are threads."""
        if self._count == 1:
            return [function(index) for index in range(count)]
        others = self._pool.map(function, range(1, count))
        return [function(0), *others]


@compiled
def _next_rows(next_block: np.ndarray, count: int) -> range:
    """Claim the next block of `count` rows. It is empty once all are claimed."""
    start = claim(next_block) * BLOCK
    return range(start, min(start + BLOCK, count))


@compiled
def _prefetch_row(row: np.ndarray) -> None:
    for column in range(0, len(row), LINE):
        prefetch(row, column)


@compiled
def _label(labels: np.ndarray, index: int, column: int) -> np.float32:
    return np.int32(labels[index, column]).view(np.float32)


@compiled
def _widened(value: Any) -> np.float32:
    if isinstance(value, np.uint16):
        return np.uint32(np.uint32(value) << 16).view(np.float32)
    return np.float32(value)


@compiled
def _encode(gradient: np.ndarray, row: int, updates: np.float32, change: Arrays, index: int) -> None:
    """Store one row in a change, as `Change.encode` would."""
    labels, values = change[0][index], change[1][index]
    scale = np.float32(1)
    if isinstance(values[0], np.int8):
        # The largest is sought among the bits, since that vectorizes, and a NaN then wins.
        largest = np.int32(0)
        for column in range(len(values)):
            largest = max(largest, np.int32(np.float32(gradient[column]).view(np.int32) & 0x7FFFFFFF))
        scale = np.int32(largest).view(np.float32) / np.float32(LARGEST_CODE) + np.float32(LEAST_SCALE)
        factor = np.float32(1) / scale
        for column in range(len(values)):
            values[column] = np.int32(np.rint(gradient[column] * factor))
    elif isinstance(values[0], np.uint16):
        for column in range(len(values)):
            bits = np.float32(gradient[column]).view(np.uint32)
            values[column] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, and ties to even
    else:
        for column in range(len(values)):
            values[column] = gradient[column]
    labels[ROW] = row
    labels[SCALE] = np.float32(scale).view(np.int32)
    labels[UPDATES] = np.float32(updates).view(np.int32)


@compiled
def _add_decoded(total: np.ndarray, change: Arrays, index: int, sign: int) -> None:
    """Add one row of a change to `total`, or with a `sign` of −1 subtract it."""
    values, scale = change[1][index], _label(change[0], index, SCALE) * np.float32(sign)
    for column in range(len(values)):
        total[column] += _widened(values[column]) * scale


@cached
@njit(nogil=True)
def updated_rows(due: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """The rows that are `due` and have updates."""
    rows, count = np.empty_like(due), 0
    for row in due:
        rows[count] = row
        count += updates[row] > 0
    return rows[:count]


@cached
@compiled
def take(
    agreed: np.ndarray,
    working: np.ndarray,
    updates: np.ndarray,
    rows: np.ndarray,
    taken: Arrays,
    scratch: np.ndarray,
    next_block: np.ndarray,
) -> None:
    """The pass of `take_rows`, for the rows that have changed."""
    gradient = scratch[0]
    while True:
        block = _next_rows(next_block, len(rows))
        if not len(block):
            return
        for index in block:
            row, later = rows[index], rows[min(index + AHEAD, len(rows) - 1)]
            _prefetch_row(agreed[later])
            _prefetch_row(working[later])
            before, after = agreed[row], working[row]
            for column in range(len(before)):
                gradient[column] = before[column] - after[column]
            _encode(gradient, row, updates[row], taken, index)
            updates[row] = 0


@cached
@njit(nogil=True)
def group_by_row(labels: np.ndarray, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort an owner's labels by counting. The i-th distinct row is at `order[edges[i] : edges[i + 1]]`."""
    slots = np.empty(len(labels), np.uint32)  # each row's place among those of its owner
    for index in range(len(labels)):
        row = np.uint32(labels[index, ROW])
        stripe = np.uint32(row // np.uint32(STRIPE * workers))
        slots[index] = stripe * np.uint32(STRIPE) + row % np.uint32(STRIPE)
    starts = np.zeros(slots.max() + 1 if len(slots) else 0, np.int32)
    for slot in slots:
        starts[slot] += 1
    edges, distinct, position = np.zeros(len(labels) + 2, np.int32), 0, 0
    for index in range(len(starts)):
        count = int(starts[index])
        starts[index] = position
        position += count
        edges[distinct + 1] = position
        distinct += count > 0
    order = np.empty(len(labels), np.int32)
    for index in range(len(slots)):
        order[starts[slots[index]]] = index
        starts[slots[index]] += 1
    return order, edges[: distinct + 1]


@compiled
def _overshoot(x: np.float32) -> np.float32:
    """x / (1 − e^(−x)), to within 0.02%. It equals x + x / (e^x − 1), whose series needs no exponential."""
    series = np.float32(1)
    for n in (9, 8, 7, 6, 5, 4, 3, 2):
        series = np.float32(1) + x * np.float32(1 / n) * series
    return x + np.float32(1) / series


@partial(compiled, fastmath={"reassoc", "contract"})  # or the sums would not vectorize
def _merge_row(total: np.ndarray, updates: float, squares: float, merge: Scaling, along: np.ndarray) -> None:
    """Do to one row what `Merge` does, given the sum of its updates and of their squares."""
    steepness, U, factor, negligible = merge
    dim = U.shape[1]
    if factor != 1:
        for column in range(dim):
            total[column] *= np.float32(factor)
    each = np.float32(squares / max(updates, 1e-15))  # so that `updates` is K × `each`
    steep = 0
    while steep < len(U) and (updates - each) * steepness[steep] > 2 * negligible:
        steep += DIRECTIONS_AT_ONCE
    for j in range(steep):
        along[j] = _overshoot(each * steepness[j]) / _overshoot(updates * steepness[j]) - np.float32(1)
    for j in range(0, steep, DIRECTIONS_AT_ONCE):
        u0, u1, u2, u3 = U[j], U[j + 1], U[j + 2], U[j + 3]
        p0 = p1 = p2 = p3 = np.float32(0)
        for column in range(dim):
            p0 += total[column] * u0[column]
            p1 += total[column] * u1[column]
            p2 += total[column] * u2[column]
            p3 += total[column] * u3[column]
        p0, p1, p2, p3 = p0 * along[j], p1 * along[j + 1], p2 * along[j + 2], p3 * along[j + 3]
        for column in range(dim):
            total[column] += p0 * u0[column] + p1 * u1[column] + p2 * u2[column] + p3 * u3[column]


@cached
@compiled
def merge_received(
    received: Arrays,
    order: np.ndarray,
    edges: np.ndarray,
    merge: Scaling,
    merged: Arrays,
    scratch: np.ndarray,
    next_block: np.ndarray,
) -> None:
    """The pass of `merge_rows`, with the result of `group_by_row`."""
    labels, total = received[0], scratch[0]
    while True:
        block = _next_rows(next_block, len(edges) - 1)
        if not len(block):
            return
        for index in block:
            total[:] = 0
            updates = squares = np.float32(0)
            for place in order[edges[index] : edges[index + 1]]:
                _add_decoded(total, received, place, 1)
                updates += _label(labels, place, UPDATES)
                squares += _label(labels, place, UPDATES) ** 2
            _merge_row(total, updates, squares, merge, scratch[1])
            _encode(total, labels[order[edges[index]], ROW], updates, merged, index)


@cached
@compiled
def copy_out(shared: np.ndarray, copies: np.ndarray, _scratch: np.ndarray, next_block: np.ndarray) -> None:
    """Copy the `shared` rows to each thread's `copies`, of [threads, rows, stride]."""
    while True:
        block = _next_rows(next_block, len(shared))
        if not len(block):
            return
        for copy in copies:
            for index in block:
                source, target = shared[index], copy[index]
                for column in range(len(source)):
                    target[column] = source[column]


@cached
@compiled
def merge_copies(
    shared: np.ndarray,
    copies: np.ndarray,
    moments: np.ndarray,
    merge: Scaling,
    scratch: np.ndarray,
    next_block: np.ndarray,
) -> None:
    """Merge into the `shared` rows what threads have changed in the `copies` from `copy_out`."""
    total = scratch[0]
    while True:
        block = _next_rows(next_block, len(shared))
        if not len(block):
            return
        for index in block:
            total[:] = 0
            row = shared[index]
            for copy in copies:
                _prefetch_row(copy[min(index + AHEAD, len(shared) - 1)])
                trained = copy[index]
                for column in range(len(row)):
                    total[column] += trained[column] - row[column]
            _merge_row(total, moments[0, index], moments[1, index], merge, scratch[1])
            for column in range(len(row)):
                row[column] += total[column]


@compiled
def _first_place(labels: np.ndarray, row: int, workers: int) -> int:
    """The number of these labels that come before `row` in the order of `by_owner`."""
    low, high = 0, len(labels)
    while low < high:
        middle = (low + high) // 2
        other = labels[middle, ROW]
        if (other // STRIPE % workers, other) < (row // STRIPE % workers, row):
            low = middle + 1
        else:
            high = middle
    return low


@cached
@compiled
def apply(
    agreed: np.ndarray,
    working: np.ndarray,
    updates: np.ndarray,
    merged: Arrays,
    taken: Arrays,
    workers: int,
    scratch: np.ndarray,
    next_block: np.ndarray,
) -> None:
    """The pass of `apply_rows`. The taken rows are among the merged ones, and in the same order."""
    labels = merged[0]
    while True:
        block = _next_rows(next_block, len(labels))
        if not len(block):
            return
        place = _first_place(taken[0], labels[block.start, ROW], workers)
        for index in block:
            row, later = labels[index, ROW], labels[min(index + AHEAD, len(labels) - 1), ROW]
            _prefetch_row(agreed[later])
            _prefetch_row(working[later])
            prefetch(updates, later)
            agreed_row, working_row = agreed[row], working[row]
            _add_decoded(agreed_row, merged, index, -1)
            is_taken = place < len(taken[0]) and taken[0][place, ROW] == row
            if updates[row] > 0:
                if is_taken:
                    _add_decoded(working_row, taken, place, 1)
                _add_decoded(working_row, merged, index, -1)
            else:
                for column in range(len(agreed_row)):
                    working_row[column] = agreed_row[column]
            place += is_taken
