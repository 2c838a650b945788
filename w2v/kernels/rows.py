"""Row moves around an exchange. On a CPU they wait on memory, so each is compiled into a single pass."""

from __future__ import annotations

import numpy as np
import torch
from numba import njit

from w2v.kernels.cpu import padded


def row_differences(agreed: torch.Tensor, working: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """agreed[rows] − working[rows]"""
    if agreed.device.type != "cpu":
        return agreed.index_select(0, rows).sub_(working.index_select(0, rows))
    out = agreed.new_empty((len(rows), agreed.shape[1]))
    _differences(agreed.numpy(), padded(working), rows.contiguous().numpy(), out.numpy())
    return out


def descend_rows(
    agreed: torch.Tensor, working: torch.Tensor, rows: torch.Tensor, steps: torch.Tensor
) -> None:
    """Subtract `steps` from agreed[rows], and copy those rows to `working`."""
    if agreed.device.type != "cpu":
        values = agreed.index_select(0, rows).sub_(steps)
        agreed.index_copy_(0, rows, values)
        working.index_copy_(0, rows, values)
    else:
        _descend(agreed.numpy(), padded(working), rows.contiguous().numpy(), steps.contiguous().numpy())


@njit(cache=True, nogil=True)
def _differences(agreed: np.ndarray, working: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for column in range(agreed.shape[1]):
            out[i, column] = agreed[row, column] - working[row, column]


@njit(cache=True, nogil=True)
def _descend(agreed: np.ndarray, working: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for column in range(agreed.shape[1]):
            value = agreed[row, column] - steps[i, column]
            agreed[row, column] = working[row, column] = value
