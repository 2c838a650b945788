"""One worker's two copies of the tables, and the gradient that lies between them."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn

from w2v.kernels.step import Tables
from w2v.parallel.change import Change, by_owner
from w2v.parallel.exchange import as_gradient, gradient_dtype
from w2v.parallel.passes import Threads
from w2v.parallel.rows import apply_rows, take_rows
from w2v.tables.allocation import embedding, zero_table

SLICE_CELLS = 1 << 24
"""The most numbers of a table that one of `Replica.slices` covers."""


class Replica(nn.Module):
    """The module that DDP wraps. Its parameters hold each row as all workers last agreed on it.

    The kernel trains the `working` tables, and counts its `updates` to them. `wire` names the dtype in which
    changes are sent, and `threads` move the rows.
    """

    def __init__(self, working: Tables, updates: Tables, wire: str, workers: int, threads: Threads) -> None:
        super().__init__()
        self.working = working
        self.updates = updates
        self.wire = getattr(torch, wire)
        self.workers = workers
        self.threads = threads
        self.agreed = nn.ModuleList(
            embedding(zero_table(len(t), t.shape[1], t.device, pad=False).copy_(t)) for t in working
        )
        for table in self.parameters():
            table.grad_dtype = gradient_dtype(self.wire)

    def forward(self, changes: Sequence[Change]) -> torch.Tensor:
        """Return a scalar whose gradients are `changes`, so that its backward pass hands them to DDP."""
        return _WithGradients.apply(changes, *self.parameters())

    def take(self, due: Sequence[torch.Tensor]) -> list[Change]:
        """Return each table's change to its `due` rows, which are int32 in the order of `by_owner`."""
        return [
            take_rows(*tables, rows, self.wire, self.threads)
            for tables, rows in zip(self._tables(), due, strict=True)
        ]

    def descend(self, taken: Sequence[Change], merged: Sequence[Change]) -> None:
        """Subtract each table's merged change from both of its copies. `taken` is the result of `take`."""
        for tables, sent, change in zip(self._tables(), taken, merged, strict=True):
            apply_rows(*tables, sent, change, self.workers, self.threads)

    def slices(self) -> Iterator[list[torch.Tensor]]:
        """Yield rows for `take` that together cover the tables, and keep the exchange's buffers small."""
        size = max(1, SLICE_CELLS // self.working[0].shape[1])
        all_rows = torch.arange(max(map(len, self.working)), dtype=torch.int32, device=self.working[0].device)
        for rows in all_rows.split(size):
            ordered = rows[by_owner(rows, self.workers)]
            yield [ordered[ordered < len(table)] for table in self.working]

    def _tables(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        return zip((table.detach() for table in self.parameters()), self.working, self.updates, strict=True)


class _WithGradients(torch.autograd.Function):
    """An operation whose gradients are given, rather than computed."""

    @staticmethod
    def forward(ctx: Any, changes: Sequence[Change], *tables: torch.Tensor) -> torch.Tensor:
        ctx.changes = [(change, table.shape) for change, table in zip(changes, tables, strict=True)]
        return tables[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        return None, *(as_gradient(change, shape) for change, shape in ctx.changes)
