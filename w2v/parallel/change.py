"""A change to some rows of a table, in the form in which it travels between workers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

STRIPE = 32
"""The neighbouring rows that have one owner and take their turns together. Memory streams them a fifth faster
than scattered rows."""
LARGEST_CODE = 127
"""In int8, a row's largest number is sent as this, and the row's scale restores it."""
LEAST_SCALE = 1e-30
"""What is added to every scale of int8, so that a row of zeros needs no division by zero."""


class Change(NamedTuple):
    """The gradient for a step of size 1: what is to be subtracted from some rows of a table."""

    labels: torch.Tensor
    """int32 [rows, 3]: each row's number, and the bits of its scale and of its updates as float32."""
    values: torch.Tensor
    """[rows, dim] in the dtype of `train.wire`. Each row is to be multiplied by its scale."""

    @classmethod
    def empty(cls, count: int, dim: int, wire: torch.dtype, device: torch.device) -> Change:
        """Uninitialized room for `count` rows."""
        labels = torch.empty((count, 3), dtype=torch.int32, device=device)
        return cls(labels, torch.empty((count, dim), dtype=wire, device=device))

    @classmethod
    def encode(
        cls, rows: torch.Tensor, gradient: torch.Tensor, updates: torch.Tensor, wire: torch.dtype
    ) -> Change:
        """The change that has this float32 `gradient` and these `Step.updates` in `rows`."""
        scales = gradient.new_ones(len(rows))
        if wire == torch.int8:
            scales = gradient.abs().amax(1) / LARGEST_CODE + LEAST_SCALE
            gradient = (gradient * scales.reciprocal()[:, None]).round_()
        labels = torch.stack([rows.int(), scales.view(torch.int32), updates.view(torch.int32)], 1)
        return cls(labels, gradient.to(wire))

    @classmethod
    def joined(cls, changes: Iterable[Change]) -> Change:
        """One change with the rows of all these, in their order."""
        labels, values = zip(*changes, strict=True)
        return cls(torch.cat(labels), torch.cat(values))

    @property
    def rows(self) -> torch.Tensor:
        return self.labels[:, 0]

    @property
    def updates(self) -> torch.Tensor:
        return self.labels.view(torch.float32)[:, 2]

    @property
    def row_bytes(self) -> int:
        """The bytes that one row takes, with its label."""
        return sum(part.shape[1] * part.element_size() for part in self)

    def gradient(self) -> torch.Tensor:
        """The values as float32, multiplied by their scales."""
        return self.values.float() * self.labels.view(torch.float32)[:, 1:2]

    def split(self, sizes: Sequence[int]) -> list[Change]:
        """Views of consecutive parts that have these numbers of rows."""
        return list(map(Change, self.labels.split(list(sizes)), self.values.split(list(sizes))))


def owners(rows: torch.Tensor, workers: int) -> torch.Tensor:
    """The worker that owns each row. Stripes of `STRIPE` rows are dealt out to the workers in turn."""
    return rows // STRIPE % workers


def by_owner(rows: torch.Tensor, workers: int) -> torch.Tensor:
    """The permutation that sorts ascending rows by their owners, the order in which they are sent."""
    return owners(rows, workers).to(torch.int16).argsort(stable=True)
