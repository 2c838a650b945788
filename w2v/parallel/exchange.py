"""The DDP communication hook, which sums sparse row gradients with dense messages on gloo or NCCL.

Each worker sends its changed rows to their owners. An owner sums and merges what it gets, and sends the
result to all. Since only one worker computes each row, the workers' tables stay bit-identical, even on
different hardware. Every message goes straight to its receiver, so a link's delay does not add up by worker.
"""

import time
from dataclasses import dataclass, field

import torch
import torch.distributed as dist

from w2v.parallel.change import Change, by_owner, owners
from w2v.parallel.merge import Merge
from w2v.parallel.passes import Threads
from w2v.parallel.rows import merge_rows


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
    threads: Threads = field(default_factory=lambda: Threads(1))
    labels: dict[int, torch.Tensor] = field(default_factory=dict)
    """`Change.labels` for a table's gradient, which must then be in the order of `by_owner`.

    The hook replaces them by those of the merged gradient. A table without an entry has a plain float32
    gradient, whose rows the hook sorts.
    """


# DDP checks these annotations as objects, so this module cannot postpone them.
def exchange_hook(state: Exchange, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Exchange one table's gradient among all workers, and return the merged gradient."""
    started = time.perf_counter()
    workers = dist.get_world_size()
    gradient = bucket.buffer()
    table = bucket.parameters()[0]
    merge = state.merges[id(table)]
    if not gradient.is_sparse:  # full softmax touches every row
        dist.all_reduce(gradient)
        result = gradient.mul_(merge.factor)
        state.traffic.rows += 2 * len(table) * (workers - 1) // workers
        state.traffic.bytes += 2 * gradient.nbytes * (workers - 1) // workers
    elif id(table) in state.labels:
        merged = _exchanged(from_gradient(gradient, state.labels[id(table)]), merge, state)
        state.labels[id(table)] = merged.labels
        result = as_gradient(merged, table.shape)
    else:
        gradient = gradient.coalesce()
        order = by_owner(gradient._indices()[0], workers)
        rows, values = gradient._indices()[0, order], gradient._values()[order]
        change = Change.encode(rows, values, values.new_ones(len(rows)), values.dtype)
        result = as_gradient(_exchanged(change, merge, state), table.shape)
    state.traffic.seconds += time.perf_counter() - started
    future: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    future.set_result(result)
    return future


def gradient_dtype(wire: torch.dtype) -> torch.dtype:
    """The dtype of a gradient with such values. Autograd takes no integers, so int8 poses as float8."""
    return torch.float8_e5m2 if wire == torch.int8 else wire


def as_gradient(change: Change, shape: torch.Size) -> torch.Tensor:
    """The sparse gradient, for a table of this shape, that carries the rows and the values of a change."""
    values = change.values.view(gradient_dtype(change.values.dtype))
    return torch.sparse_coo_tensor(change.rows.long()[None], values, shape, check_invariants=False)


def from_gradient(gradient: torch.Tensor, labels: torch.Tensor) -> Change:
    """The change that has these labels, and the values that `as_gradient` put in this gradient."""
    values = gradient._values()
    return Change(labels, values.view(torch.int8) if values.dtype == gradient_dtype(torch.int8) else values)


def rows_by_owner(change: Change, workers: int) -> list[int]:
    """The number of a change's rows that each worker owns. They are in the order of `by_owner`."""
    return owners(change.rows, workers).bincount(minlength=workers).tolist()


def sum_over_workers(values: torch.Tensor) -> torch.Tensor:
    """The sum of all workers' few `values`. gloo's all-reduce would pass them around a ring, twice."""
    sent = values.repeat(dist.get_world_size(), 1)
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    return received.sum(0)


def _exchanged(change: Change, merge: Merge, state: Exchange) -> Change:
    """The merged change of all workers, in the order of `by_owner`."""
    workers = dist.get_world_size()
    received = _deliver(change.split(rows_by_owner(change, workers)), state.traffic)
    merged = merge_rows(received, merge, workers, state.threads)
    del received  # its memory serves the next buffer
    return _deliver([merged] * workers, state.traffic)


def _deliver(parts: list[Change], traffic: Traffic) -> Change:
    """Send each worker its part. Return what all send to this one, in order of rank."""
    rank, workers = dist.get_rank(), len(parts)
    own_part, sizes = parts[rank], [len(part.labels) for part in parts]
    counts = own_part.labels.new_tensor([sizes, sizes])
    dist.all_to_all_single(counts[1], counts[0])
    incoming, values = counts[1].tolist(), own_part.values
    received = Change.empty(sum(incoming), values.shape[1], values.dtype, values.device)
    slots = received.split(incoming)

    # gloo sends only once it has heard that the receiver is ready. Its all-to-all says so behind its own
    # data, so that a link carries one direction at a time. Here every receive is posted before any send.
    peers = [(rank + step) % workers for step in range(1, workers)]
    messages = [
        dist.P2POp(operation, tensor, peer, tag=tag)
        for operation, changes in ((dist.irecv, slots), (dist.isend, parts))
        for peer in peers
        for tag, tensor in enumerate(changes[peer])
        if len(tensor)
    ]
    pending = dist.batch_isend_irecv(messages) if messages else []
    for target, source in zip(slots[rank], own_part, strict=True):
        target.copy_(source)
    for work in pending:
        work.wait()
    rows_sent = sum(sizes) - sizes[rank]
    traffic.rows += rows_sent
    traffic.bytes += rows_sent * own_part.row_bytes
    return received
