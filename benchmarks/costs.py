"""Measures the `Costs` of a round, in worker processes of their own."""

import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from w2v.cluster.connection import KEEP_FREED_MEMORY
from w2v.config.settings import Settings
from w2v.parallel.change import STRIPE, Change, owners
from w2v.parallel.exchange import rows_by_owner
from w2v.parallel.passes import Threads
from w2v.parallel.rows import merge_rows
from w2v.parallel.threads import LEAST_TOKENS
from w2v.training.distributed import DistributedFusedEngine, ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.forecast import COUNT_MESSAGES, ROW_MESSAGES, Costs
from w2v.training.fused import FusedEngine
from w2v.training.job import make_plan
from w2v.training.lexicon import Lexicon
from w2v.training.sizing import rounds_for_merging

ROUNDS, WARM_ROUNDS = 16, 4
"""The rounds that are trained, and the first of them, which are not timed."""
MOST_TOKENS = 1 << 20
"""The most tokens in one of those rounds."""
MANY = 8
"""The workers among which the cost of a message is measured."""
Samples = dict[str, list[float]]


class Rig:
    """A run on some workers, for which costs are measured. Of its corpus only the word counts are needed."""

    def __init__(self, settings: Settings, counts: np.ndarray, workers: int) -> None:
        plan = make_plan(settings, int(counts.sum()), len(counts), Worker(workers=workers).layout)
        self.settings, self.workers, self.rounds = settings, workers, len(plan)
        self._tokens = min(plan.round_tokens, MOST_TOKENS)
        self.lexicon = Lexicon.of_counts(settings, counts)
        self._edges = counts.cumsum()

    def work(self, seed: int, tokens: int | None = None) -> tuple[np.ndarray, tuple[float, float], int]:
        """The arguments of a `Step`: tokens that are drawn by their counts, at the first learning rate."""
        draws = np.sort(np.random.default_rng(seed).integers(self._edges[-1], size=tokens or self._tokens))
        ids = np.random.default_rng(seed).permutation(np.searchsorted(self._edges, draws, "right"))
        return ids.astype(np.int32), (self.settings.lr, self.settings.lr), seed


def measure_costs(rig: Rig) -> tuple[Costs, dict[str, float]]:
    """The costs, and further figures by their names.

    `seconds_a_token` is a lone thread's. `seconds_a_row` is all that a row costs two real workers on its
    way up or down, apart from copying its bytes. `crowding` is the factor by which a busy core slows the
    kernel on another, as it does where two virtual cores are one real one.
    """
    found = _between_workers(_on_one_node, rig, 1) | _between_workers(_exchanges, rig, 2)
    few = Rig(rig.settings, rig.lexicon.counts[:1000], MANY)
    of_two, of_many = (_between_workers(_empty_exchanges, few, count)["cpu"] for count in (2, MANY))
    messages = (COUNT_MESSAGES + ROW_MESSAGES) * (1 if rig.settings.model.tied else 2)
    found["message"] = (of_many - of_two) / (MANY - 2) / messages
    found["round"] -= found["message"] * messages
    further = {name: found.pop(name) for name in ("seconds_a_token", "seconds_a_row", "crowding")}
    # `Costs` is for dim 128, and the forecast scales it.
    scale = rig.settings.model.dim / 128
    found |= {name: found[name] / scale for name in ("take", "merge", "apply", "handling")}
    return Costs(**found), further


def _on_one_node(rig: Rig, _worker: Worker) -> Samples:
    return _passes(rig) | _sharing(rig)


def _passes(rig: Rig) -> Samples:
    """Time one worker's three passes, on one thread and on two in turn.

    Each owner's rows stand in for what another worker sends to the first, so that there is as much to merge.
    """
    workers = rig.workers
    engine = ReplicatedEngine(rig.settings, rig.lexicon, Worker(threads=2, workers=workers), rig.rounds)
    replica, samples = engine.replica, defaultdict(list)
    pools = {1: Threads(1), 2: Threads(2)}
    for index in range(2 * ROUNDS):
        threads = 1 + index % 2
        replica.threads = pools[threads]
        engine.step(*rig.work(index))
        merges = engine.merger()
        taken, take = _timed(replica.take, [turns.due(index) for turns in engine.turns])
        merge = 0.0
        for change, table_merge in zip(taken, merges, strict=True):
            received = Change(change.labels.clone(), change.values)
            received.rows.sub_(STRIPE * owners(change.rows, workers))
            merge += _timed(merge_rows, received, table_merge, workers, replica.threads)[1]
        apply = _timed(replica.descend, taken, taken)[1]
        rows = sum(len(change.labels) for change in taken)
        if index >= 2 * WARM_ROUNDS:
            samples[f"on {threads}"].append((take + merge + apply) / rows)
            if threads == 1:
                for name, seconds in {"take": take, "merge": merge, "apply": apply}.items():
                    samples[name].append(seconds / rows)
    samples["two_threads"] = list(np.divide(samples.pop("on 1"), samples.pop("on 2")))
    return samples


def _sharing(rig: Rig) -> Samples:
    """Time two threads against one: with working sets, and on calls that are too short for those."""
    alone = FusedEngine(rig.settings, rig.lexicon, Worker())
    on_two = FusedEngine(rig.settings, rig.lexicon, Worker(threads=2), rounds_for_merging(rig.settings, 2))
    samples = defaultdict(list)
    for index in range(ROUNDS):
        for name, tokens in {"all_shared": LEAST_TOKENS // 2, "with_working_sets": 4 * LEAST_TOKENS}.items():
            work = rig.work(tokens + index, tokens)
            lone_seconds, seconds = (_timed(engine.step, *work)[1] for engine in (alone, on_two))
            if index >= WARM_ROUNDS:
                samples[name].append(lone_seconds / seconds / 2)
                samples["seconds_a_token"].append(lone_seconds / tokens)
    return samples


def _exchanges(rig: Rig, worker: Worker) -> Samples:
    """Time whole exchanges of two workers, with no training to hide them."""
    engine = DistributedFusedEngine(rig.settings, rig.lexicon, worker, rig.rounds)
    lone = FusedEngine(rig.settings, rig.lexicon, Worker())
    buffers = torch.zeros(2, 1 << 24, dtype=torch.uint8)
    samples, kernel_times = defaultdict(list), []

    def together(function: Callable[..., Any], *arguments: Any) -> float:
        dist.barrier()
        return _timed(function, *arguments)[1]

    for index in range(ROUNDS):
        work = rig.work(2 * index + worker.rank)
        counting, plain = together(engine.step, *work), together(lone.step, *work)
        undisturbed = together(lone.step, *work) if worker.rank == 0 else together(lambda: None)
        dist.barrier()
        merges, curvature = _timed(engine.merger)
        due, before = [turns.due(index) for turns in engine.turns], replace(engine.traffic)
        taken, take = _timed(engine.replica.take, due)
        dist.barrier()
        merged, whole = _timed(engine._exchanged, taken, merges)
        apply = _timed(engine.replica.descend, taken, merged)[1]
        rows, size = 2 * (engine.traffic.rows - before.rows), engine.traffic.bytes - before.bytes
        empty = together(
            lambda due=due, merges=merges: engine.send(due, merges)()
        )  # no row has changed since
        byte = together(dist.all_to_all_single, *buffers) / (buffers.shape[1] / 2)

        # The owner's pass is timed again on this worker's own rows, as if both workers had sent them.
        merge = 0.0
        for change, table_merge in zip(taken, merges, strict=True):
            own = change.split(rows_by_owner(change, 2))[worker.rank]
            merge += _timed(merge_rows, Change.joined([own, own]), table_merge, 2, engine.replica.threads)[1]
        if index >= WARM_ROUNDS:
            kernel_times.append(counting)
            for name, value in {
                "counting": counting / plain,
                "crowding": plain / undisturbed,
                "curvature": curvature,
                "round": empty,
                "byte": byte,
                "handling": max(0, whole - merge - empty - size * byte) / rows,
                "seconds_a_row": (take + whole + apply - empty - size * byte) / rows,
            }.items():
                samples[name].append(value)
    times = torch.tensor([kernel_times, kernel_times])
    dist.all_gather(list(times), times[0].clone())
    samples["unevenness"] = [float((times[0] / times[1]).log().square().mean().div(2).sqrt())]
    return samples


def _empty_exchanges(rig: Rig, worker: Worker) -> Samples:
    """The CPU time of an exchange of no rows, which can be measured on fewer cores than workers."""
    # On shared cores gloo's network thread otherwise preempts the holder of its lock, and spins.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    engine = DistributedFusedEngine(rig.settings, rig.lexicon, worker, rig.rounds)
    due, merges = [turns.due(0) for turns in engine.turns], engine.merger()
    samples = []
    for _ in range(4 * ROUNDS):
        started = time.process_time()
        engine.send(due, merges)()
        samples.append(time.process_time() - started)
    return {"cpu": samples}


def _between_workers(measure: Callable[[Rig, Worker], Samples], rig: Rig, workers: int) -> dict[str, float]:
    """The first worker's medians, when this many real workers of one thread each call `measure`."""
    os.environ.update(KEEP_FREED_MEMORY)  # as in a run
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_work, (measure, rig, workers, Path(folder)), workers)
        return dict(json.loads(Path(folder, "0.json").read_text()))


def _work(rank: int, measure: Callable[[Rig, Worker], Samples], rig: Rig, workers: int, folder: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=workers, rank=rank)
    medians = _medians(measure(rig, Worker(rank=rank, workers=workers)))
    (folder / f"{rank}.json").write_text(json.dumps(medians))
    dist.barrier()
    os._exit(0)  # gloo's threads can outlive the group, and abort a Python that shuts down around them


def _medians(samples: Samples) -> dict[str, float]:
    return {name: float(median(values)) for name, values in samples.items()}


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started
