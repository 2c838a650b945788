"""One worker's two copies of the tables, and the gradient that lies between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from w2v.kernels.step import Tables
from w2v.parallel.exchange import by_owner, sparse_rows
from w2v.parallel.rows import add_rows, descend_rows, row_differences
from w2v.tables.allocation import embedding, zero_table

SLICE_CELLS = 1 << 22
"""The most numbers of a table that one of `Replica.slices` covers."""


class Change(NamedTuple):
    """A worker's change to some rows of one table, as the gradient for a step of size 1."""

    rows: torch.Tensor
    values: torch.Tensor
    """The agreed rows minus the working rows, in the dtype in which they are sent."""
    updates: torch.Tensor
    """`Step.updates` for these rows."""


class Replica(nn.Module):
    """The module that DDP wraps. Its parameters hold each row as all workers last agreed on it.

    The kernel trains the `working` tables, and counts its `updates` to them. `wire` names the dtype in which
    changes are sent.
    """

    def __init__(self, working: Tables, updates: Tables, wire: str, workers: int) -> None:
        super().__init__()
        self.working = working
        self.updates = updates
        self.wire = getattr(torch, wire)
        self.workers = workers
        self.agreed = nn.ModuleList(
            embedding(zero_table(len(t), t.shape[1], t.device, pad=False).copy_(t)) for t in working
        )
        for table in self.parameters():
            table.grad_dtype = self.wire

    def forward(self, changes: Sequence[Change]) -> torch.Tensor:
        """Return a scalar whose gradients are `changes`, so that its backward pass hands them to DDP."""
        return _WithGradients.apply(changes, *self.parameters())

    def take(self, due: Sequence[torch.Tensor]) -> list[Change]:
        """Return the changes to the rows whose turn it is, and reset their updates to zero.

        `due` has a mask of those rows for each table.
        """
        changes = []
        for (agreed, working, updates), mask in zip(self._tables(), due, strict=True):
            rows = (mask & (updates > 0)).nonzero()[:, 0]
            rows = rows[by_owner(rows, self.workers)]
            changes.append(Change(rows, row_differences(agreed, working, rows, self.wire), updates[rows]))
            updates[rows] = 0
        return changes

    def descend(self, taken: Sequence[Change], merged: Sequence[torch.Tensor]) -> None:
        """Subtract the merged gradients from the agreed and the working tables.

        `taken` is the result of `take`, and `merged` has the exchange's sparse gradient for each table. In
        the working tables the merged change replaces this worker's own, and any training since `take` stays.
        """
        for (agreed, working, updates), change, gradient in zip(self._tables(), taken, merged, strict=True):
            trained_since = (updates[change.rows] > 0).nonzero()[:, 0]
            add_rows(working, change.rows[trained_since], change.values.index_select(0, trained_since))
            descend_rows(agreed, working, updates, gradient._indices()[0], gradient._values())

    def slices(self) -> Iterator[list[torch.Tensor]]:
        """Yield masks for `take` that together cover all rows, and keep the exchange's buffers small."""
        size = max(1, SLICE_CELLS // self.working[0].shape[1])
        slice_of_row = [torch.arange(len(updates), device=updates.device) // size for updates in self.updates]
        most_rows = max(map(len, self.updates))
        for index in range(-(-most_rows // size)):
            yield [numbers == index for numbers in slice_of_row]

    def _tables(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        return zip((table.detach() for table in self.parameters()), self.working, self.updates, strict=True)


class _WithGradients(torch.autograd.Function):
    """An operation whose gradients are given, rather than computed."""

    @staticmethod
    def forward(ctx: Any, changes: Sequence[Change], *tables: torch.Tensor) -> torch.Tensor:
        ctx.changes = [
            (change.rows, change.values, table.shape) for change, table in zip(changes, tables, strict=True)
        ]
        return tables[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        return None, *(sparse_rows(*change) for change in ctx.changes)
