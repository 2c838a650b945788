"""Row moves around an exchange. On a CPU they wait on memory, so each is compiled into a single pass."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from numba import njit

from w2v.kernels.cpu import padded

PIECE_CELLS = 1 << 16
"""Converted to or from the wire's precision at once, so that the float32 form never leaves the cache."""


def row_differences(
    agreed: torch.Tensor, working: torch.Tensor, rows: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """agreed[rows] − working[rows]"""
    if agreed.device.type != "cpu":
        return agreed.index_select(0, rows).sub_(working.index_select(0, rows)).to(dtype)
    out, tables = (
        agreed.new_empty((len(rows), agreed.shape[1]), dtype=dtype),
        (agreed.numpy(), padded(working)),
    )
    for own, narrow, wide in _pieces(rows, out):
        _differences(*tables, own, wide.numpy())
        narrow.copy_(wide)
    return out


def descend_rows(
    agreed: torch.Tensor, working: torch.Tensor, rows: torch.Tensor, steps: torch.Tensor
) -> None:
    """Subtract `steps` from agreed[rows], and copy those rows to `working`."""
    if agreed.device.type != "cpu":
        values = agreed.index_select(0, rows).sub_(steps)
        agreed.index_copy_(0, rows, values)
        working.index_copy_(0, rows, values)
        return
    tables = agreed.numpy(), padded(working)
    for own, narrow, wide in _pieces(rows, steps):
        _descend(*tables, own, wide.copy_(narrow).numpy())


def _pieces(
    rows: torch.Tensor, values: torch.Tensor
) -> Iterator[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
    """Some of the rows, their values, and float32 room for those."""
    size = max(1, PIECE_CELLS // values.shape[1])
    room = torch.empty((size, values.shape[1]))
    for own, part in zip(rows.contiguous().split(size), values.split(size), strict=True):
        yield own.numpy(), part, room[: len(own)]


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
