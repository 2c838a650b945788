"""Saves an engine to checkpoints, and restores it from them, on the same workers or on others.

Several fused workers each hold changes that await their turn, and save them in worker files. The same number
of workers takes those up again, and so goes on exactly. Any other number first merges them into the tables.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.distributed as dist

from w2v.errors import FormatError
from w2v.parallel.passes import Threads
from w2v.training.checkpoint import Checkpointer, LazyArrays, load_checkpoint, load_worker_file, saved_rounds
from w2v.training.differences import changed_rows, packed
from w2v.training.distributed import make_merger
from w2v.training.engine import Engine, Worker
from w2v.training.job import Job
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress

if TYPE_CHECKING:
    from w2v.io.folder import Folder

State = dict[str, torch.Tensor]
WorkerFiles = Callable[[int], dict[str, np.ndarray]]
"""A function that loads the worker file of a rank."""


def save(checkpointer: Checkpointer, engine: Engine, worker: Worker, progress: Progress, wait: bool) -> None:
    """Save a checkpoint. Every worker calls this. `wait` is as in `Checkpointer.save`."""
    state = engine.state()
    if progress.done < 1 and (worker_state := engine.worker_state()):
        arrays: LazyArrays = {}
        for name, tensor in worker_state.items():
            arrays |= packed(name, tensor, state[name]) if name in state else {name: tensor.cpu().numpy()}
        checkpointer.save_worker_file(progress, arrays, worker.rank)
        dist.barrier()
    if worker.rank == 0:
        checkpointer.save(progress, as_arrays(state), wait)


def resumed(
    job: Job, lexicon: Lexicon, worker: Worker, checkpoints: Folder, new_engine: Callable[[], Engine]
) -> tuple[Engine, Progress]:
    """An engine in the state of the latest checkpoint, if there is one, and how far training has come."""
    saved_by = job.plan.workers_before(saved_rounds(checkpoints))
    # Making an engine takes memory for a moment, and so does a merge. Neither should meet the other's tables.
    engine = new_engine() if saved_by == worker.workers else None
    progress, arrays = load_checkpoint(checkpoints) or (Progress(), {})
    if progress.rounds and not job.plan.has_place(progress.rounds, progress.done):
        raise FormatError(
            f"The checkpoint in {checkpoints} does not fit the run's plan, so other workers saved it. "
            "Put the run's own back, or remove it to train from the start."
        )
    has_worker_files = 0 < progress.done < 1 and saved_by > 1 and job.settings.engine == "fused"
    worker_files = partial(load_worker_file, checkpoints, progress.rounds)
    is_merged_now = has_worker_files and saved_by != worker.workers
    state = as_tensors(arrays)
    del arrays
    if is_merged_now:
        if worker.rank == 0:
            _merge_changes(job, lexicon, state, worker_files, saved_by)
        state |= _optimizer_state(worker_files(worker.rank % saved_by))

    engine = engine or new_engine()
    if state:
        engine.restore(state)
    del state  # so that it is not in memory beside the worker's file
    if has_worker_files and not is_merged_now:
        _restore_worker_state(engine.worker_state(), engine.state(), worker_files(worker.rank))
    if worker.workers > 1:
        _require_same_rounds(progress, worker)
    if worker.workers > 1 and is_merged_now:
        for table in engine.state().values():
            dist.broadcast(table, 0)
        engine.restore(engine.state())
    return engine, progress


def _restore_worker_state(worker_state: State, agreed: State, arrays: Mapping[str, np.ndarray]) -> None:
    """Fill `worker_state` from a worker file. Its tables must equal the `agreed` ones beforehand."""
    for name, tensor in worker_state.items():
        if name in agreed:
            for rows, values in changed_rows(name, arrays, agreed[name]):
                tensor[rows] = values
        else:
            tensor.copy_(torch.from_numpy(arrays[name]))


def _merge_changes(
    job: Job, lexicon: Lexicon, tables: State, worker_files: WorkerFiles, workers: int
) -> None:
    """Merge the unsent changes of all `workers` into the agreed `tables`, as an exchange would."""
    totals = {name: table.clone() for name, table in tables.items()}
    _restore_worker_state(totals, tables, worker_files(0))  # the curvature is that of a worker's own tables
    merges = make_merger(job.settings, lexicon, tuple(totals.values()), workers, Threads(1))()
    moments = {name: table.new_zeros((2, len(table))) for name, table in tables.items()}
    for total in totals.values():
        total.zero_()
    for rank in range(workers):
        arrays = worker_files(rank)
        for name, table in tables.items():
            updates = torch.from_numpy(arrays[f"{name}.updates"])
            moments[name] += torch.stack([updates, updates**2])
            for rows, values in changed_rows(name, arrays, table):
                totals[name][rows] += values - table[rows]
        del arrays
    for (name, table), merge in zip(tables.items(), merges, strict=True):
        table += merge(totals[name], moments[name])


def _optimizer_state(arrays: Mapping[str, np.ndarray]) -> State:
    """The part of a worker file that is `Step.optimizer_state`."""
    return as_tensors({name: array for name, array in arrays.items() if name.endswith(".sum")})


def _require_same_rounds(progress: Progress, worker: Worker) -> None:
    extremes = torch.tensor([progress.rounds, -progress.rounds], device=worker.device)
    dist.all_reduce(extremes, dist.ReduceOp.MAX)
    if extremes.sum():
        raise RuntimeError("The workers found different checkpoints")


def as_arrays(state: State) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in state.items()}


def as_tensors(state: Mapping[str, np.ndarray]) -> State:
    return {name: torch.from_numpy(array) for name, array in state.items()}
