"""What an exchange does to rows: each worker takes its changes, owners merge them, and all apply the result.

A CPU does each in one compiled pass, on all of a worker's `threads`. A GPU does the same with torch.
"""

from __future__ import annotations

import numpy as np
import torch

from w2v.parallel import passes
from w2v.parallel.change import Change
from w2v.parallel.merge import Merge
from w2v.parallel.passes import Threads
from w2v.tables.allocation import padded


def take_rows(
    agreed: torch.Tensor,
    working: torch.Tensor,
    updates: torch.Tensor,
    due: torch.Tensor,
    wire: torch.dtype,
    threads: Threads,
) -> Change:
    """Return `agreed − working` for those of the `due` rows that have `updates`, and reset those to zero."""
    if not agreed.is_cpu:
        rows = due[updates[due] > 0]
        taken = Change.encode(rows, agreed[rows] - working[rows], updates[rows], wire)
        updates[rows] = 0
        return taken
    changed = passes.updated_rows(due.numpy(), updates.numpy())
    taken = Change.empty(len(changed), agreed.shape[1], wire, agreed.device)
    tables = agreed.numpy(), padded(working), updates.numpy()
    threads.run(passes.take, *taken.values.shape, *tables, changed, _arrays(taken))
    return taken


def merge_rows(received: Change, merge: Merge, workers: int, threads: Threads) -> Change:
    """Sum and merge what one of the `workers` received as an owner. The result has its rows in order."""
    wire, dim = received.values.dtype, received.values.shape[1]
    if not received.values.is_cpu:
        rows, places = received.rows.unique(return_inverse=True)
        gradient, updates = received.gradient(), received.updates
        total = gradient.new_zeros((len(rows), dim)).index_add_(0, places, gradient)
        moments = total.new_zeros((2, len(rows))).index_add_(1, places, torch.stack([updates, updates**2]))
        return Change.encode(rows, merge(total, moments), moments[0], wire)
    order, edges = passes.group_by_row(received.labels.numpy(), workers)
    merged = Change.empty(len(edges) - 1, dim, wire, received.values.device)
    arguments = _arrays(received), order, edges, merge.for_passes(dim), _arrays(merged)
    threads.run(passes.merge_received, *merged.values.shape, *arguments)
    return merged


def apply_rows(
    agreed: torch.Tensor,
    working: torch.Tensor,
    updates: torch.Tensor,
    taken: Change,
    merged: Change,
    workers: int,
    threads: Threads,
) -> None:
    """Subtract the `merged` change of all `workers` from both tables. `taken` is what this one sent to them.

    In the working table the merged change replaces this worker's own, and any training since it was taken
    stays. A row without such `updates` becomes a copy of the agreed row.
    """
    if not agreed.is_cpu:
        working.index_add_(0, taken.rows, taken.gradient())
        rows, gradient = merged.rows.long(), merged.gradient()
        agreed[rows] = values = agreed[rows].sub_(gradient)
        working[rows] = torch.where(updates[rows, None] > 0, working[rows].sub_(gradient), values)
        return
    tables = agreed.numpy(), padded(working), updates.numpy()
    threads.run(passes.apply, *merged.values.shape, *tables, _arrays(merged), _arrays(taken), workers)


def _arrays(change: Change) -> tuple[np.ndarray, np.ndarray]:
    labels, values = change
    return labels.numpy(), (values.view(torch.uint16) if values.dtype == torch.bfloat16 else values).numpy()
