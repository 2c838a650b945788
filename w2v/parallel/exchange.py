"""The DDP communication hook: sums sparse row gradients with dense collectives, on gloo or NCCL.

Row r belongs to worker r mod K. Each worker sends its rows to their owners. An owner sums and merges what it
gets, and sends the result to all. A row is worked out once, so every worker gets the same bits, even on
unlike hardware.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.distributed as dist

from w2v.parallel.rows import add_rows

Merge = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From summed gradients, and the sums of the workers' updates and of their squares, to those to apply."""


@dataclass
class Traffic:
    """What one worker has handed to collectives for other workers, and how long that held up its training."""

    rows: int = 0
    bytes: int = 0
    seconds: float = 0.0


@dataclass
class Exchange:
    """The hook's state. Both mappings go by the `id` of a parameter."""

    merges: dict[int, Merge]
    traffic: Traffic
    updates: dict[int, torch.Tensor] = field(default_factory=dict)
    """For a gradient whose rows are already `by_owner`, the updates behind each."""


# DDP checks these annotations as objects, so this module cannot postpone them.
def exchange_hook(state: Exchange, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    started, workers = time.perf_counter(), dist.get_world_size()
    gradient, table = bucket.buffer(), bucket.parameters()[0]
    merge, updates = state.merges[id(table)], state.updates.get(id(table))
    if not gradient.is_sparse:  # full softmax touches every row
        dist.all_reduce(gradient)
        result = merge(gradient, gradient.new_ones(()))
        state.traffic.rows += 2 * len(table) * (workers - 1) // workers
        state.traffic.bytes += 2 * gradient.nbytes * (workers - 1) // workers
    else:
        if updates is None:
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
    return torch.sparse_coo_tensor(rows[None], values, shape, check_invariants=False)


def by_owner(rows: torch.Tensor, workers: int) -> torch.Tensor:
    """The order in which these rows are sent."""
    return (rows % workers).to(torch.int16).argsort(stable=True)


def merge_owned(
    rows: torch.Tensor, values: torch.Tensor, updates: torch.Tensor, merge: Merge
) -> tuple[torch.Tensor, torch.Tensor]:
    """From all that the workers sent to one owner, its distinct rows with a scale each, and their values.

    Most of the bytes are those that go back to everyone, so what came as bfloat16 returns in 8 bits.
    """
    distinct, places = rows.unique(return_inverse=True)
    total = values.new_zeros((len(distinct), values.shape[1]), dtype=torch.float32)
    add_rows(total, places, values)
    moments = total.new_zeros((2, len(distinct))).index_add_(1, places, torch.stack([updates, updates**2]))
    total, scales = merge(total, moments), total.new_ones(len(distinct))
    if values.dtype == torch.bfloat16:
        scales = (total.abs().amax(1) / 126).clamp(min=1e-30).bfloat16().float()
        total = total.div_(scales[:, None]).round_().to(torch.int8)
    return torch.stack([distinct.int(), scales.view(torch.int32)], 1), total


def merged_gradient(labels: torch.Tensor, values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """From the results of `merge_owned`."""
    if values.dtype == torch.int8:
        values = values.bfloat16().mul_(labels[:, 1:].view(torch.float32).bfloat16())
    return sparse_rows(labels[:, 0].long(), values, shape)


def _to_owners(
    rows: torch.Tensor, values: torch.Tensor, updates: torch.Tensor, traffic: Traffic
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    workers = dist.get_world_size()
    sizes = (rows % workers).bincount(minlength=workers).repeat(2, 1)
    dist.all_to_all_single(sizes[1], sizes[0])
    send, receive = sizes.tolist()

    def deliver(sent: torch.Tensor) -> torch.Tensor:
        received = sent.new_empty((sum(receive), sent.shape[1]))
        dist.all_to_all_single(received, sent, receive, send)
        traffic.bytes += (len(sent) - send[dist.get_rank()]) * sent.shape[1] * sent.element_size()
        return received

    labels = deliver(torch.stack([rows.int(), updates.view(torch.int32)], 1))
    traffic.rows += len(rows) - send[dist.get_rank()]
    return labels[:, 0], deliver(values), labels[:, 1].view(torch.float32)


def _to_all(rows: torch.Tensor, values: torch.Tensor, traffic: Traffic) -> tuple[torch.Tensor, torch.Tensor]:
    rank, workers = dist.get_rank(), dist.get_world_size()
    counts = rows.new_empty((workers, 1))
    dist.all_gather(list(counts), rows.new_tensor([len(rows)]))
    sizes, gathered, pending = counts[:, 0].tolist(), [], []
    for own in (rows, values):
        gathered.append(own.new_empty((sum(sizes), *own.shape[1:])))
        parts = gathered[-1].split(sizes)
        parts[rank].copy_(own)
        # All-gather, as one broadcast from each owner: gloo's own needs equal sizes and a second buffer.
        pending += [
            dist.broadcast(part, owner, async_op=True) for owner, part in enumerate(parts) if len(part)
        ]
    for work in pending:
        work.wait()
    traffic.rows += len(rows) * (workers - 1)
    traffic.bytes += (rows.nbytes + values.nbytes) * (workers - 1)
    return gathered[0], gathered[1]
