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


class Change(NamedTuple):
    """A worker's change to some rows of one table, as the gradient for a step of size 1."""

    rows: torch.Tensor
    values: torch.Tensor
    updates: torch.Tensor


class Replica(nn.Module):
    """Each row as all workers last agreed on it. The kernel trains a working copy, and counts its updates."""

    def __init__(self, working: Tables, updates: Tables, wire: str, workers: int) -> None:
        super().__init__()
        self.working, self.updates, self.wire, self.workers = working, updates, getattr(torch, wire), workers
        self.agreed = nn.ModuleList(
            embedding(zero_table(len(t), t.shape[1], t.device, pad=False).copy_(t)) for t in working
        )
        for table in self.parameters():
            table.grad_dtype = self.wire

    def forward(self, changes: Sequence[Change]) -> torch.Tensor:
        """A scalar whose gradients are `changes`."""
        return _WithGradients.apply(changes, *self.parameters())

    def take(self, due: Sequence[torch.Tensor]) -> list[Change]:
        """The changes to the rows that are due. Their updates are counted anew from here."""
        changes = []
        for (agreed, working, updates), mask in zip(self._tables(), due, strict=True):
            rows = (mask & (updates > 0)).nonzero()[:, 0]
            rows = rows[by_owner(rows, self.workers)]
            changes.append(Change(rows, row_differences(agreed, working, rows, self.wire), updates[rows]))
            updates[rows] = 0
        return changes

    def descend(self, taken: Sequence[Change], merged: Sequence[torch.Tensor]) -> None:
        """Put the merged gradients in place of the changes taken. What was trained since then stays."""
        for (agreed, working, updates), own, gradient in zip(self._tables(), taken, merged, strict=True):
            since = (updates[own.rows] > 0).nonzero()[:, 0]
            add_rows(working, own.rows[since], own.values.index_select(0, since))
            descend_rows(agreed, working, updates, gradient._indices()[0], gradient._values())

    def slices(self) -> Iterator[list[torch.Tensor]]:
        """Masks that cover all rows, few enough at a time that the exchange's buffers stay small."""
        size = max(1, SLICE_CELLS // self.working[0].shape[1])
        parts = [torch.arange(len(updates), device=updates.device) // size for updates in self.updates]
        for part in range(-(-max(map(len, parts)) // size)):
            yield [own == part for own in parts]

    def _tables(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        return zip((table.detach() for table in self.parameters()), self.working, self.updates, strict=True)


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, changes: Sequence[Change], *tables: torch.Tensor) -> torch.Tensor:
        ctx.changes = [
            (own.rows, own.values, table.shape) for own, table in zip(changes, tables, strict=True)
        ]
        return tables[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        return None, *(sparse_rows(*change) for change in ctx.changes)
