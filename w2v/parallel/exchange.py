"""The DDP communication hook, which sums sparse row gradients with dense collectives on gloo or NCCL.

Of K workers, worker r mod K owns row r. Each worker sends its changed rows to their owners. An owner sums and
merges what it gets, and sends the result to all. Since only one worker computes each row, the workers' tables
stay bit-identical, even on different hardware.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.distributed as dist

from w2v.parallel.rows import add_rows

Merge = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""A function from the workers' summed gradients and their moments to the gradients to apply. The moments are
[2, rows]: the sum over the workers of a row's `Step.updates`, and the sum of their squares. A dense gradient
comes with the scalar 1 instead, so its merge must ignore the moments. A merge may overwrite the sum."""


@dataclass
class Traffic:
    """Running totals of the rows and bytes that one worker has sent, and the seconds that it waited.

    A row counts once for each other worker that receives it. Time in the background is not counted.
    """

    rows: int = 0
    bytes: int = 0
    seconds: float = 0.0


@dataclass
class Exchange:
    """The hook's state. Both dictionaries are keyed by the `id` of a table's parameter."""

    merges: dict[int, Merge]
    """Each table's merge. The fused engine replaces it before every exchange."""
    traffic: Traffic
    updates: dict[int, torch.Tensor] = field(default_factory=dict)
    """`Step.updates` for each row of a table's gradient, which must then be in the order of `by_owner`.

    If a table has no entry, the hook sorts its rows and counts one update for each.
    """


# DDP checks these annotations as objects, so this module cannot postpone them.
def exchange_hook(state: Exchange, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Exchange one table's gradient among all workers, and return the merged gradient."""
    started = time.perf_counter()
    workers = dist.get_world_size()
    gradient = bucket.buffer()
    table = bucket.parameters()[0]
    merge = state.merges[id(table)]
    updates = state.updates.get(id(table))
    if not gradient.is_sparse:  # full softmax touches every row
        dist.all_reduce(gradient)
        result = merge(gradient, gradient.new_ones(()))
        state.traffic.rows += 2 * len(table) * (workers - 1) // workers
        state.traffic.bytes += 2 * gradient.nbytes * (workers - 1) // workers
    else:
        if updates is None:  # the autograd engine's gradients are unordered, and may repeat a row
            gradient = gradient.coalesce()
            order = by_owner(gradient._indices()[0], workers)
            gradient = sparse_rows(gradient._indices()[0, order], gradient._values()[order], table.shape)
            updates = table.new_ones(len(order))
        sent = gradient._indices()[0], gradient._values(), updates
        merged = merge_owned(*_to_owners(*sent, state.traffic), merge)
        result = merged_gradient(*_to_all(*merged, state.traffic), table.shape)
    state.traffic.seconds += time.perf_counter() - started
    future: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    future.set_result(result)
    return future


def sparse_rows(rows: torch.Tensor, values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """A sparse tensor of this shape, with `values` in these rows."""
    return torch.sparse_coo_tensor(rows[None], values, shape, check_invariants=False)


def by_owner(rows: torch.Tensor, workers: int) -> torch.Tensor:
    """The permutation that sorts these rows by their owners, which is the order in which they are sent."""
    return (rows % workers).to(torch.int16).argsort(stable=True)


def merge_owned(
    rows: torch.Tensor, values: torch.Tensor, updates: torch.Tensor, merge: Merge
) -> tuple[torch.Tensor, torch.Tensor]:
    """Sum and merge the rows that all workers sent to one owner. Return their labels and their values.

    `rows`, `values` and `updates` have an entry for each row received, so a row may occur several times.

    A label is two int32: the row's number, and the bits of a float32 scale for its values. Most of the
    traffic is what goes back to every worker, so values that came as bfloat16 return as int8.
    """
    distinct, places = rows.unique(return_inverse=True)
    total = values.new_zeros((len(distinct), values.shape[1]), dtype=torch.float32)
    add_rows(total, places, values)
    moments = total.new_zeros((2, len(distinct))).index_add_(1, places, torch.stack([updates, updates**2]))
    total = merge(total, moments)
    scales = total.new_ones(len(distinct))
    if values.dtype == torch.bfloat16:
        scales = (total.abs().amax(1) / 126).clamp(min=1e-30).bfloat16().float()
        total = total.div_(scales[:, None]).round_().to(torch.int8)
    return torch.stack([distinct.int(), scales.view(torch.int32)], 1), total


def merged_gradient(labels: torch.Tensor, values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """Decode the labels and values of `merge_owned` into a sparse gradient."""
    if values.dtype == torch.int8:
        values = values.bfloat16().mul_(labels[:, 1:].view(torch.float32).bfloat16())
    return sparse_rows(labels[:, 0].long(), values, shape)


def _to_owners(
    rows: torch.Tensor, values: torch.Tensor, updates: torch.Tensor, traffic: Traffic
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Send each row to its owner. Return the rows, values and updates that this worker receives."""
    workers = dist.get_world_size()
    sizes = (rows % workers).bincount(minlength=workers).repeat(2, 1)
    dist.all_to_all_single(sizes[1], sizes[0])
    send, receive = sizes.tolist()  # the number of rows to and from each worker

    def deliver(sent: torch.Tensor) -> torch.Tensor:
        received = sent.new_empty((sum(receive), sent.shape[1]))
        dist.all_to_all_single(received, sent, receive, send)
        traffic.bytes += (len(sent) - send[dist.get_rank()]) * sent.shape[1] * sent.element_size()
        return received

    labels = deliver(torch.stack([rows.int(), updates.view(torch.int32)], 1))
    traffic.rows += len(rows) - send[dist.get_rank()]
    return labels[:, 0], deliver(values), labels[:, 1].view(torch.float32)


def _to_all(
    labels: torch.Tensor, values: torch.Tensor, traffic: Traffic
) -> tuple[torch.Tensor, torch.Tensor]:
    """Send this owner's merged rows to every worker. Return the labels and values of all owners."""
    rank, workers = dist.get_rank(), dist.get_world_size()
    counts = labels.new_empty((workers, 1))
    dist.all_gather(list(counts), labels.new_tensor([len(labels)]))
    sizes = counts[:, 0].tolist()
    gathered, pending = [], []
    for local in (labels, values):
        gathered.append(local.new_empty((sum(sizes), *local.shape[1:])))
        parts = gathered[-1].split(sizes)
        parts[rank].copy_(local)
        # Each owner broadcasts its part, since gloo's all-gather needs equal sizes and a second buffer.
        for owner, part in enumerate(parts):
            if len(part):
                pending.append(dist.broadcast(part, owner, async_op=True))
    for work in pending:
        work.wait()
    traffic.rows += len(labels) * (workers - 1)
    traffic.bytes += (labels.nbytes + values.nbytes) * (workers - 1)
    return gathered[0], gathered[1]
