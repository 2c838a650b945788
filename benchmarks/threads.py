"""The bare kernel by how its threads share the tables, and the scores of many threads."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.bench import Bench
from w2v.parallel import threads as working_sets
from w2v.training.engine import Worker
from w2v.training.fit import fit
from w2v.training.fused import FusedEngine
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon
from w2v.training.result import model_of
from w2v.training.sizing import rounds_for_merging

MANY = 64


def by_threads(bench: Bench) -> Iterator[dict[str, Any]]:
    """Yield the throughput of each way to share the tables, and then the scores of many threads."""
    yield from _throughputs(bench)
    yield from _scores(bench)


def _throughputs(bench: Bench) -> Iterator[dict[str, Any]]:
    """Every layout trains a round before any trains the next, so a drifting machine affects all alike."""
    settings, corpus, threads = bench.chosen, bench.corpus, bench.threads
    plan = prepare(settings, corpus, Worker(threads=threads).layout).plan
    lexicon = Lexicon.of(settings, corpus)
    layouts = {
        "tables of their own": [FusedEngine(settings, lexicon, Worker()) for _ in range(threads)],
        "as a run does": [FusedEngine(settings, lexicon, Worker(threads=threads), rounds=len(plan))],
        "every row shared": [FusedEngine(settings, lexicon, Worker(threads=threads))],
    }
    seconds = np.zeros((bench.options.repeats, len(layouts)))
    torch.set_num_threads(1)
    with ThreadPoolExecutor(threads) as pool:
        for repeat, index in np.ndindex(len(seconds), len(plan)):
            tokens = plan.tokens(index, 0, corpus.read_into)
            lr_range = plan.lr_range(index, settings.lr)
            for place, engines in enumerate(layouts.values()):
                started = time.perf_counter()
                parts = np.array_split(tokens, len(engines))
                calls = [
                    pool.submit(engine.step, part, lr_range, index)
                    for engine, part in zip(engines, parts, strict=True)
                ]
                for call in calls:
                    call.result()
                seconds[repeat, place] += time.perf_counter() - started
    for name, layout_seconds in zip(layouts, seconds.T, strict=True):
        speed = corpus.tokens * plan.epochs / median(layout_seconds)
        yield {
            "run": name,
            "tokens_per_second": speed,
            "of_own_tables": median(seconds[:, 0] / layout_seconds),
        }


def _scores(bench: Bench) -> Iterator[dict[str, Any]]:
    settings, corpus = bench.chosen, bench.corpus
    # A small corpus gives many threads no working sets, so the last run shortens its rounds to get them.
    short = {
        "train.round_tokens": corpus.length * int(settings.train.epochs) // rounds_for_merging(settings, MANY)
    }
    for name, count, changes in (
        ("1 thread", 1, {}),
        (f"{MANY} threads", MANY, {}),
        ("with working sets", MANY, short),
    ):
        with mock.patch.object(working_sets, "LEAST_TOKENS", 0):
            worker = Worker(threads=count)
            trained = fit(prepare(settings.changed(changes), corpus, worker.layout), corpus, worker)
        yield {"run": name} | bench.scores(model_of(settings, corpus, trained.tables))
