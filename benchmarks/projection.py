"""What a billion tokens would cost on a cluster, worked out from the bytes that real workers sent."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench import Bench
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.sizing import make_plan

Row = dict[str, Any]
TOKENS, WORDS = 10**9, 10**6
CLUSTERS = (("8 GPUs", 8, True, 10e9), ("32 nodes", 32, False, 1.25e9))
"""A name, the workers, whether they are GPUs, and the bytes a second that each one's link carries."""


def from_results(bench: Bench) -> Iterator[Row]:
    files = [json.loads(Path(file).read_text()) for file in bench.own.results]
    real = {row["workers"]: row for file in files for row in file["rows"] if "workers" in row}
    if not {1, 2} <= set(real):
        raise SettingsError(
            "benchmark.kind=projection needs benchmark.results=[A/results.json] "
            "from benchmark.kind=workers, with 1 and 2 among benchmark.real"
        )
    return project(Settings.from_dict(files[0]["settings"]), real, bench.threads)


def project(settings: Settings, real: dict[int, Row], cores: int) -> Iterator[Row]:
    """A round sends the share of all rows that measured rounds did, at as many tokens for each word.

    `real` has a run for each number of one-thread workers. A node has `cores` of the measured cores.
    """
    epochs, measured = settings.train.epochs, []
    for workers, run in real.items():
        if workers > 1:
            turns = workers * run["rounds"]
            share = run["bytes_sent"] / turns / _every_row(settings, run["words"], workers)
            measured.append((np.log(run["tokens"] * epochs / turns / run["words"]), share))
    lengths, shares = zip(*sorted(measured), strict=True)
    # Where only two workers run, each has a core, so their time is the exchange's own work.
    seconds_a_byte = real[2]["exchange_share"] * real[2]["train_seconds"] / (real[2]["bytes_sent"] / 2)

    for name, workers, on_gpu, link in CLUSTERS:
        plan = make_plan(settings, TOKENS, WORDS, workers, on_gpu)
        tokens = np.array([plan[i].end - plan[i].start for i in range(len(plan))]) / workers
        sent = np.interp(np.log(tokens / WORDS), lengths, shares).sum() * _every_row(settings, WORDS, workers)
        row = {"run": name, "rounds": len(plan), "gb_a_worker": sent / 1e9, "link_seconds": sent / link}
        if not on_gpu:
            alone = TOKENS * epochs / (cores * real[1]["tokens_per_second"])
            row |= {"exchange_seconds": sent * seconds_a_byte, "kernel_seconds": alone / workers}
            row |= {"one_node_seconds": alone}
        yield row


def _every_row(settings: Settings, words: int, workers: int) -> float:
    """Bytes that one worker sends in a round that touches both tables whole: to the owners, then as one."""
    row = settings.model.dim * (2 if settings.train.wire == "bfloat16" else 4)
    return 2 * (2 * words * row) * (workers - 1) / workers
