"""The DDP communication hook: sums sparse row gradients with dense collectives, on gloo or NCCL.

The workers share the ids of their rows, and split the union among themselves. Each sends its values to
the rows' owners; an owner sums and merges its share, and sends the result to all. A row is worked out
once, so every worker ends with the same bits, even on unlike hardware.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

from w2v.parallel.rows import add_rows

Merge = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From row ids and their summed gradients to the gradients to apply."""


@dataclass
class Traffic:
    """What one worker has handed to collectives for other workers."""

    rows: int = 0
    bytes: int = 0
    seconds: float = 0.0


@dataclass
class Exchange:
    """The hook's state."""

    merges: dict[int, Merge]
    """By the `id` of each parameter."""
    traffic: Traffic


# DDP checks these annotations as objects, so this module cannot postpone them.
def exchange_hook(state: Exchange, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    started = time.perf_counter()
    gradient, merge = bucket.buffer(), state.merges[id(bucket.parameters()[0])]
    if gradient.is_sparse:
        if not (gradient._indices()[0].diff() > 0).all():  # autograd forgets that rows were already in order
            gradient = gradient.coalesce()
        rows, values = exchange_rows(gradient._indices()[0], gradient._values(), merge, state)
        result = sparse_rows(rows, values, gradient.shape)
    else:  # full softmax touches every row
        dist.all_reduce(gradient)
        rows = torch.arange(len(bucket.parameters()[0]), device=gradient.device)
        result = merge(rows, gradient.view(len(rows), -1)).view(-1)
        others = dist.get_world_size() - 1
        state.traffic.rows += 2 * len(rows) * others // (others + 1)
        state.traffic.bytes += 2 * gradient.nbytes * others // (others + 1)
    state.traffic.seconds += time.perf_counter() - started
    future: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    future.set_result(result)
    return future


def sparse_rows(rows: torch.Tensor, values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """A sparse gradient from sorted, distinct rows."""
    return torch.sparse_coo_tensor(rows[None], values, shape, is_coalesced=True, check_invariants=False)


def owned(union: int, workers: int) -> int:
    """Rows of the union that each worker owns. The last workers may get fewer."""
    return -(-union // workers)


def exchange_rows(
    rows: torch.Tensor, values: torch.Tensor, merge: Merge, state: Exchange
) -> tuple[torch.Tensor, torch.Tensor]:
    """From this worker's sorted rows and their values to all workers' rows and their merged values."""
    rank, workers, dim = dist.get_rank(), dist.get_world_size(), values.shape[1]
    everyones = _share_ids(rows, state.traffic)
    union, places = torch.cat(everyones).unique(return_inverse=True)
    if not len(union):
        return rows, values
    share = owned(len(union), workers)
    edges = torch.arange(workers + 1, device=rows.device) * share
    places_of = places.split([len(ids) for ids in everyones])
    cuts = torch.stack([torch.searchsorted(own, edges) for own in places_of]).tolist()
    send = [cuts[rank][owner + 1] - cuts[rank][owner] for owner in range(workers)]
    receive = [cut[rank + 1] - cut[rank] for cut in cuts]

    received = values.new_empty((sum(receive), dim))
    dist.all_to_all_single(received, values, receive, send)
    mine = union[rank * share : (rank + 1) * share].long()
    total = values.new_zeros((len(mine), dim), dtype=torch.float32)
    for own, cut, part in zip(places_of, cuts, received.split(receive), strict=True):
        add_rows(total, own[cut[rank] : cut[rank + 1]] - rank * share, part)

    gathered = values.new_empty((workers, share, dim))
    gathered[rank, : len(mine)] = merge(mine, total)
    gathered[rank, len(mine) :] = 0
    # All-gather, as one broadcast from each owner: gloo's own passes everything through a second buffer.
    for work in [dist.broadcast(part, owner, async_op=True) for owner, part in enumerate(gathered)]:
        work.wait()

    sent = len(rows) - send[rank] + share * (workers - 1)
    state.traffic.rows += sent
    state.traffic.bytes += sent * dim * values.element_size()
    return union.long(), gathered.view(-1, dim)[: len(union)]


def _share_ids(rows: torch.Tensor, traffic: Traffic) -> list[torch.Tensor]:
    workers = dist.get_world_size()
    counts = rows.new_empty((workers, 1))
    dist.all_gather(list(counts), rows.new_tensor([len(rows)]))
    sizes = counts[:, 0].tolist()
    padded = rows.new_zeros(max(*sizes, 1), dtype=torch.int32)
    padded[: len(rows)] = rows
    gathered = padded.new_empty((workers, len(padded)))
    dist.all_gather(list(gathered), padded)
    traffic.bytes += (padded.nbytes + counts[0].nbytes) * (workers - 1)
    return [ids[:size] for ids, size in zip(gathered, sizes, strict=True)]
