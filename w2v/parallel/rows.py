"""The arithmetic on rows before and after an exchange.

On a CPU it waits on memory, so each operation is compiled into one pass that also converts to or from the
bfloat16 that is sent. The tables themselves are float32.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numba import njit

from w2v.io.numba_cache import cached
from w2v.tables.allocation import padded


def row_differences(
    agreed: torch.Tensor, working: torch.Tensor, rows: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """Return `agreed[rows] − working[rows]` as `dtype`."""
    if not agreed.is_cpu:
        return agreed.index_select(0, rows).sub_(working.index_select(0, rows)).to(dtype)
    out = agreed.new_empty((len(rows), agreed.shape[1]), dtype=dtype)
    _differences(agreed.numpy(), padded(working), _array(rows), _array(out))
    return out


def add_rows(total: torch.Tensor, rows: torch.Tensor, values: torch.Tensor) -> None:
    """Do `total[rows] += values`, where a row may occur several times."""
    if total.is_cpu:
        _add(padded(total), _array(rows), _array(values))
    else:
        total.index_add_(0, rows, values.to(total.dtype))


def descend_rows(
    agreed: torch.Tensor,
    working: torch.Tensor,
    updates: torch.Tensor,
    rows: torch.Tensor,
    steps: torch.Tensor,
) -> None:
    """Subtract `steps` from these distinct rows of both tables.

    A working row with no `updates` since its change was taken becomes a copy of the agreed row.
    """
    if agreed.is_cpu:
        _descend(agreed.numpy(), padded(working), updates.numpy(), _array(rows), _array(steps))
    else:
        values = agreed[rows].sub_(steps)
        agreed[rows] = values
        working[rows] = torch.where(updates[rows, None] > 0, working[rows].sub_(steps), values)


def _array(tensor: torch.Tensor) -> np.ndarray:
    """A tensor as an array. NumPy lacks bfloat16, so that becomes uint16: the upper half of a float32."""
    tensor = tensor.contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@njit
def _widened(value: Any) -> Any:
    if isinstance(value, np.uint16):
        return np.uint32(np.uint32(value) << 16).view(np.float32)
    return np.float32(value)


@njit
def _store(out: np.ndarray, i: int, column: int, value: Any) -> None:
    if isinstance(out[i, column], np.uint16):
        bits = np.float32(value).view(np.uint32)
        out[i, column] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, and ties to even
    else:
        out[i, column] = value


@cached
@njit(nogil=True)
def _differences(agreed: np.ndarray, working: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for column in range(agreed.shape[1]):
            _store(out, i, column, agreed[row, column] - working[row, column])


@cached
@njit(nogil=True)
def _add(total: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for column in range(values.shape[1]):
            total[row, column] += _widened(values[i, column])


@cached
@njit(nogil=True)
def _descend(
    agreed: np.ndarray, working: np.ndarray, updates: np.ndarray, rows: np.ndarray, steps: np.ndarray
) -> None:
    for i, row in enumerate(rows):
        for column in range(agreed.shape[1]):
            agreed[row, column] -= _widened(steps[i, column])
        if updates[row] > 0:
            for column in range(agreed.shape[1]):
                working[row, column] -= _widened(steps[i, column])
        else:
            for column in range(agreed.shape[1]):
                working[row, column] = agreed[row, column]
