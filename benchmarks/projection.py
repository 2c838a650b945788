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
"""Each cluster's name, its workers, whether they are GPUs, and the bytes a second of each one's link."""


def from_results(bench: Bench) -> Iterator[Row]:
    """Yield the exchange's costs, the model beside each network run, and each cluster's projection."""
    rows = [row for file in bench.options.results for row in json.loads(Path(file).read_text())["rows"]]
    real = {row["workers"]: row for row in rows if "workers" in row}
    if 1 not in real:
        raise SettingsError(
            "benchmark.kind=projection needs benchmark.results=[A/results.json] "
            "from benchmark.kind=workers train.threads=1, with 1 among benchmark.real"
        )
    settings = bench.chosen
    counts = bench.corpus.counts()
    speed = real[1]["tokens_per_second"]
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
    """Model the traffic and the time of one run.

    `speed` is one node's tokens a second, `link` its bytes a second, and `costs` the result of
    `exchange_costs`. The exchange's work counts as if all of a node's cores waited for it.
    """
    tokens = int(counts.sum())
    epochs = int(settings.train.epochs)
    corpus = ArrayCorpus(np.broadcast_to(np.int32(0), tokens), counts)  # only its length counts
    plan = prepare(settings, corpus, Layout(workers, 1, on_gpu, 1)).plan
    periods = Turns(counts * epochs, len(plan), workers, torch.device("cpu")).periods.numpy().astype(float)
    touches = _touches_per_token(settings, counts, on_gpu)
    lengths = np.array([plan[i].end - plan[i].start for i in range(len(plan))]) / workers
    row_bytes = 12 + settings.model.dim * getattr(torch, settings.train.wire).itemsize

    bytes_sent = link_seconds = exchange_seconds = waiting_seconds = 0.0
    for index in range(1, len(plan) + 1):
        is_last = index == len(plan)  # the last exchange merges every row, and no training hides it
        rounds_waited = np.minimum((periods + 1) / 2 if is_last else periods, index)
        tokens_in_last_rounds = np.append(0, np.cumsum(lengths[:index][::-1]))
        expected_touches = touches * np.interp(rounds_waited, range(index + 1), tokens_in_last_rounds)
        one_in = 1 if is_last else periods
        rows_up = (-np.expm1(-expected_touches) / one_in).sum()  # changed by this worker
        rows_down = (-np.expm1(-workers * expected_touches) / one_in).sum()  # changed by any worker
        sent = (rows_up + rows_down) * row_bytes * (workers - 1) / workers
        hidden_seconds = 0 if is_last else lengths[index] / speed / 2
        bytes_sent += sent
        link_seconds += sent / link
        exchange_seconds += (
            costs["seconds_a_round"]
            + (rows_up + rows_down) * costs["seconds_a_row"]
            + sent / costs["copy_bytes_a_second"]
        )
        waiting_seconds += max(0, sent / link - hidden_seconds)

    one_node_seconds = tokens * epochs / speed
    kernel_seconds = one_node_seconds / workers * costs["counting"]
    seconds = kernel_seconds + exchange_seconds + waiting_seconds
    return {
        "rounds": len(plan),
        "gb_a_worker": bytes_sent / 1e9,
        "link_seconds": link_seconds,
        "kernel_seconds": kernel_seconds,
        "exchange_seconds": exchange_seconds,
        "waiting_seconds": waiting_seconds,
        "seconds": seconds,
        "one_node_seconds": one_node_seconds,
        "speedup": one_node_seconds / seconds,
    }


def _touches_per_token(settings: Settings, counts: np.ndarray, on_gpu: bool) -> np.ndarray:
    """[2, words]: how often training one token changes each row of W, and of V."""
    spec = step_spec(settings, Lexicon.of_counts(settings, counts))
    as_word = counts * spec.keep / int(counts.sum())
    noise_uses = 1 if on_gpu else spec.noise_uses
    as_noise = spec.noise * as_word.sum() * spec.negatives / noise_uses
    return np.stack([as_word, as_word + as_noise])


def exchange_costs(settings: Settings, counts: np.ndarray) -> Row:
    """Measure an exchange between two real one-thread workers, with no training to hide it.

    `counting` is the factor by which counting updates slows the kernel. The other costs are named by their
    units.
    """
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_measure, (settings, counts, Path(folder)), 2)
        return dict(json.loads(Path(folder, "0.json").read_text()))


def _measure(rank: int, settings: Settings, counts: np.ndarray, folder: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=2, rank=rank)
    lexicon = Lexicon.of_counts(settings, counts)
    engine = DistributedFusedEngine(settings, lexicon, Worker(rank=rank, workers=2), 200)
    lone = FusedEngine(settings, lexicon, Worker())
    random = np.random.default_rng(rank)

    def exchange(due: list[torch.Tensor]) -> None:
        receive = engine.send(due, engine.merger())
        receive()

    samples = []
    for index in range(24):
        tokens = random.choice(len(counts), 1 << 19, p=counts / counts.sum()).astype(np.int32)
        work = tokens, (settings.lr, settings.lr), 2 * index + rank
        counting_seconds = _timed(engine.step, *work)
        lone_seconds = _timed(lone.step, *work)

        due = [turns.due(index) for turns in engine.turns]
        before = replace(engine.traffic)
        full_seconds = _timed(exchange, due)
        rows = engine.traffic.rows - before.rows
        size = engine.traffic.bytes - before.bytes
        empty_seconds = _timed(exchange, due)  # no row has changed since the first

        buffers = torch.zeros(2, 1 << 23, dtype=torch.uint8)
        copy_speed = (1 << 22) / _timed(dist.all_to_all_single, *buffers)
        samples.append(
            {
                "counting": counting_seconds / lone_seconds,
                "seconds_a_round": empty_seconds,
                # With two workers, each sends half of the rows that it handles.
                "seconds_a_row": (full_seconds - empty_seconds - size / copy_speed) / (2 * rows),
                "copy_bytes_a_second": copy_speed,
                "exchange_bytes_a_second": size / (full_seconds - empty_seconds),
            }
        )
    costs = {name: median(sample[name] for sample in samples) for name in samples[0]}
    (folder / f"{rank}.json").write_text(json.dumps(costs))
    dist.barrier()
    os._exit(0)  # gloo's threads can outlive the group, and abort a Python that shuts down around them


def _timed(function: Any, *arguments: Any) -> float:
    dist.barrier()
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started
