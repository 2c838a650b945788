"""Quality by number of workers and by merge."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.bench import Bench
from w2v.training.result import model_of


def by_workers(bench: Bench) -> Iterator[dict[str, Any]]:
    """Yield the scores of each number of real and of simulated workers, with each merge."""
    from benchmarks.simulation import simulate_workers

    corpus = bench.corpus
    for merge in bench.options.merges:
        for workers in bench.options.real:
            if workers > 1 or merge == bench.options.merges[0]:  # a lone worker merges nothing
                run = bench.train({"train.workers": workers, "train.merge": merge})
                yield {"run": f"{workers} real, {merge}", "workers": workers} | run
        for workers in bench.options.simulated:
            settings = bench.chosen.changed({"train.merge": merge, "train.engine": "fused"})
            trained = simulate_workers(settings, corpus, workers, bench.threads)
            row = {"run": f"{workers} simulated, {merge}", "rounds": trained.progress.rounds}
            row |= {"bytes_sent": trained.progress.bytes_sent}
            if np.isfinite(trained.W).all():
                yield row | bench.scores(model_of(settings, corpus, trained.tables))
            else:
                yield row | {"diverged": True}
