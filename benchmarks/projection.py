"""What a billion tokens would cost on a cluster, from the real plan and turns and from measured costs."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from benchmarks.bench import Bench
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.parallel.turns import Turns
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import DistributedFusedEngine
from w2v.training.engine import Worker
from w2v.training.fused import FusedEngine, step_spec
from w2v.training.job import prepare
from w2v.training.layout import Layout
from w2v.training.lexicon import Lexicon

Row = dict[str, Any]
TOKENS, WORDS = 10**9, 10**6
CLUSTERS = (("8 GPUs", 8, True, 10e9), ("32 nodes", 32, False, 1.25e9))
"""A name, the workers, whether they are GPUs, and the bytes a second that each one's link carries."""


def from_results(bench: Bench) -> Iterator[Row]:
    """The exchange's costs, the model against each measured run of several workers, and the clusters."""
    rows = [row for file in bench.own.results for row in json.loads(Path(file).read_text())["rows"]]
    real = {row["workers"]: row for row in rows if "workers" in row}
    if 1 not in real:
        raise SettingsError(
            "benchmark.kind=projection needs benchmark.results=[A/results.json] "
            "from benchmark.kind=workers train.threads=1, with 1 among benchmark.real"
        )
    settings, counts, speed = bench.settings, bench.corpus.counts(), real[1]["tokens_per_second"]
    costs = exchange_costs(settings, counts)
    yield {"run": "the exchange's costs"} | costs
    for row in rows:
        if "megabits" in row and "killed" not in row:
            model = project(settings, counts, row["nodes"], speed, row["megabits"] * 125_000, costs)
            yield {
                "run": row["run"],
                "measured_seconds": row["train_seconds"],
                "measured_gb": row["bytes_sent"] / row["nodes"] / 1e9,
            } | model
    # Zipf's law, with the steeper tail that text has.
    ranks = np.arange(1, WORDS + 1)
    shares = 1 / ranks / np.maximum(ranks / 10_000, 1) ** 0.7
    counts = (TOKENS * shares / shares.sum()).astype(np.int64)
    for name, workers, on_gpu, link in CLUSTERS:
        model = project(settings, counts, workers, speed * bench.threads, link, costs, on_gpu)
        known = ("rounds", "gb_a_worker", "link_seconds") if on_gpu else model
        yield {"run": name} | {key: model[key] for key in known}


def project(
    settings: Settings,
    counts: np.ndarray,
    workers: int,
    speed: float,
    link: float,
    costs: Row,
    on_gpu: bool = False,
) -> Row:
    """`speed` is one node's tokens a second. The exchange's work counts as if all its cores waited for it."""
    tokens, epochs = int(counts.sum()), settings.train.epochs
    spec = step_spec(settings, Lexicon.of_counts(settings, counts))
    corpus = ArrayCorpus(np.broadcast_to(np.int32(0), tokens), counts)  # only its length counts
    plan = prepare(settings, corpus, Layout(workers, 1, on_gpu, 1)).plan
    periods = Turns(counts * epochs, len(plan), workers, torch.device("cpu")).periods.numpy().astype(float)
    kept = counts * spec.keep / tokens
    touches = np.stack(
        [kept, kept + spec.noise * kept.sum() * spec.negatives / (1 if on_gpu else spec.noise_uses)]
    )
    up, down = (
        8 + settings.model.dim * size for size in ((2, 1) if settings.train.wire == "bfloat16" else (4, 4))
    )
    lengths = np.array([plan[i].end - plan[i].start for i in range(len(plan))]) / workers
    total = np.zeros(4)
    for index in range(1, len(plan) + 1):  # the last merges every row, beside no training
        last = index == len(plan)
        turns = np.minimum((periods + 1) / 2 if last else periods, index)
        waited = np.append(0, np.cumsum(lengths[:index][::-1]))
        expected = touches * np.interp(turns, range(index + 1), waited)
        own, union = ((-np.expm1(-k * expected) / (1 if last else periods)).sum() for k in (1, workers))
        sent = (own * up + union * down) * (workers - 1) / workers
        work = (
            costs["seconds_a_round"]
            + (own + union) * costs["seconds_a_row"]
            + sent / costs["copy_bytes_a_second"]
        )
        hidden = 0 if last else lengths[index] / speed / 2
        total += sent, sent / link, work, max(0, sent / link - hidden)
    alone = tokens * epochs / speed
    kernel = alone / workers * costs["counting"]
    seconds = kernel + total[2] + total[3]
    row = {
        "rounds": len(plan),
        "gb_a_worker": total[0] / 1e9,
        "link_seconds": total[1],
        "kernel_seconds": kernel,
    }
    row |= {"exchange_seconds": total[2], "waiting_seconds": total[3], "seconds": seconds}
    return row | {"one_node_seconds": alone, "speedup": alone / seconds}


def exchange_costs(settings: Settings, counts: np.ndarray) -> Row:
    """Measured on two real one-thread workers, with nothing to hide behind."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_measure, (settings, counts, Path(folder)), 2)
        return dict(json.loads(Path(folder, "0.json").read_text()))


def _measure(rank: int, settings: Settings, counts: np.ndarray, folder: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=2, rank=rank)
    lexicon = Lexicon.of_counts(settings, counts)
    engine = DistributedFusedEngine(settings, lexicon, Worker(rank=rank, workers=2), 200)
    lone, found = FusedEngine(settings, lexicon, Worker()), []
    random = np.random.default_rng(rank)
    for index in range(24):
        tokens = random.choice(len(counts), 1 << 19, p=counts / counts.sum()).astype(np.int32)
        steps = [_timed(own.step, tokens, (settings.lr,) * 2, 2 * index + rank) for own in (engine, lone)]
        due, before = [turns.due(index) for turns in engine.turns], replace(engine.traffic)
        whole = _timed(lambda due=due: engine.send(due, engine.merger())())
        rows, size = engine.traffic.rows - before.rows, engine.traffic.bytes - before.bytes
        empty = _timed(lambda due=due: engine.send(due, engine.merger())())
        buffers = torch.zeros(2, 1 << 23, dtype=torch.uint8)
        copy = (1 << 22) / _timed(dist.all_to_all_single, *buffers)
        # With two workers, each sends half of the rows that it handles.
        found.append(
            [
                steps[0] / steps[1],
                empty,
                (whole - empty - size / copy) / (2 * rows),
                copy,
                size / (whole - empty),
            ]
        )
    names = "counting", "seconds_a_round", "seconds_a_row", "copy_bytes_a_second", "exchange_bytes_a_second"
    (folder / f"{rank}.json").write_text(
        json.dumps(dict(zip(names, map(median, zip(*found, strict=True)), strict=True)))
    )
    dist.barrier()
    os._exit(0)  # gloo's threads can outlive the group, and abort a Python that shuts down around them


def _timed(function: Any, *arguments: Any) -> float:
    dist.barrier()
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started
