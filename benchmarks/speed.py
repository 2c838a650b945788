"""Timing w2v and its peers one after another, and the ratios between them."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.bench import Bench
from benchmarks.peers import gensim_options, run_fasttext, run_gensim, tokenize_with_re, write_tokens
from benchmarks.python_calls import in_fresh_process, time_constructor, time_train
from w2v import load_vectors
from w2v.cluster.connection import connect
from w2v.config.dotted import flatten
from w2v.config.groups import RaySettings
from w2v.config.options import OPTIONS
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.terminal import quiet_terminal
from w2v.training.engine import Worker
from w2v.training.fit import fit
from w2v.training.job import prepare

Row = dict[str, Any]
RATIOS: dict[str, tuple[tuple[str, str], tuple[str, str]]] = {
    "training, × gensim": (("cached", "tokens_per_second"), ("gensim", "tokens_per_second")),
    "training, × fastText": (("cached", "tokens_per_second"), ("fasttext", "tokens_per_second")),
    "training / the bare kernel": (("cached", "tokens_per_second"), ("kernel", "tokens_per_second")),
    "whole command, cold, × gensim": (("gensim", "total_seconds"), ("cold", "total_seconds")),
    "whole command, cached, × gensim": (("gensim", "total_seconds"), ("cached", "total_seconds")),
    "training, × gensim on lists": (("cached", "tokens_per_second"), ("gensim_lists", "tokens_per_second")),
    "whole command, cold, × gensim's constructor": (
        ("gensim_lists", "total_seconds"),
        ("cold", "total_seconds"),
    ),
    "w2v.train, × gensim's constructor": (("gensim_lists", "total_seconds"), ("python", "total_seconds")),
    "w2v.gensim, × gensim's constructor": (("gensim_lists", "total_seconds"), ("drop_in", "total_seconds")),
    "training, × the baseline": (("cached", "tokens_per_second"), ("baseline", "tokens_per_second")),
    "the AVX2 build, × gensim": (("avx2", "tokens_per_second"), ("gensim", "tokens_per_second")),
    "two workers / one": (("two_workers", "tokens_per_second"), ("cached", "tokens_per_second")),
    "ingestion, × re and build_vocab": (("gensim", "ingest_seconds"), ("ingest", "encode_seconds")),
}
"""Each ratio's numerator and denominator, as the name of a run and a key of its results."""


def side_by_side(bench: Bench) -> Iterator[Row]:
    """Make each of `benchmark.runs`, as often as `benchmark.repeats` asks, and yield its results."""
    settings = bench.settings
    peers_have_model = (
        settings.loss.name in ("negative_sampling", "hierarchical_softmax") and not settings.model.tied
    )
    if not peers_have_model and {"gensim", "gensim_lists", "drop_in", "fasttext"} & set(bench.options.runs):
        raise SettingsError("The peers have only negative sampling and hierarchical softmax, with two tables")
    if "baseline" in bench.options.runs and not Path(str(bench.options.baseline), "w2v/conf").is_dir():
        raise SettingsError(
            "benchmark.baseline must be a folder that `pip install --no-deps --target` filled"
        )
    one_worker = {"train.workers": 1, "train.threads": bench.threads}
    two_workers = {"train.workers": 2, "train.threads": max(1, bench.threads // 2)}
    runs: dict[str, Callable[[], Row]] = {
        "cold": lambda: bench.train(one_worker, cold=True),
        "cached": lambda: bench.train(one_worker),
        "kernel": lambda: _bare_kernel(bench),
        "baseline": lambda: bench.train(
            one_worker, launcher=["env", "PYTHONSAFEPATH=1", f"PYTHONPATH={bench.options.baseline}"]
        ),
        "avx2": lambda: bench.train(
            one_worker, launcher=["env", "NUMBA_CPU_NAME=haswell", "NUMBA_CPU_FEATURES=+avx2,+fma"]
        ),
        "two_workers": lambda: bench.train(two_workers),
        "ingest": lambda: _ingest(bench),
        "gensim": lambda: _with_tokenizing(bench, run_gensim(bench)),
        "gensim_lists": lambda: _constructor(bench, "gensim.models"),
        "drop_in": lambda: _constructor(bench, "w2v.gensim"),
        "python": lambda: _python(bench),
        "fasttext": lambda: run_fasttext(bench),
    }
    print(f"{bench.corpus.name}: {bench.corpus.tokens:,} tokens, {bench.threads} threads")
    for repeat in range(bench.options.repeats):
        for name in bench.options.runs:
            if name != "fasttext" or shutil.which("fasttext"):
                yield {"run": name, "repeat": repeat} | runs[name]()


def ratios(rows: list[Row]) -> dict[str, float]:
    """Each of `RATIOS` that the rows allow. It is taken within each repeat, and the median is returned."""
    results = {(row["repeat"], row["run"]): row for row in rows if "repeat" in row}
    repeats = {repeat for repeat, _ in results}

    def measured(repeat: int, run: str, key: str) -> float | None:
        return results.get((repeat, run), {}).get(key)

    medians = {}
    for name, (numerator, denominator) in RATIOS.items():
        pairs = [(measured(repeat, *numerator), measured(repeat, *denominator)) for repeat in repeats]
        values = [above / below for above, below in pairs if above and below]
        if values:
            medians[name] = median(values)
    return medians


def _bare_kernel(bench: Bench) -> Row:
    """Time the same training in this process, without Ray or checkpoints, on tokens that are read already."""
    corpus, worker = bench.corpus, Worker(threads=bench.threads)
    job = prepare(bench.settings, corpus, worker.layout)
    rounds = [job.plan.tokens(index, 0, corpus.read_into) for index in range(len(job.plan))]
    seconds = fit(job, corpus, worker, feed=lambda first: rounds[first:]).progress.seconds
    return {"tokens_per_second": corpus.tokens * job.plan.epochs / seconds}


def _constructor(bench: Bench, module: str) -> Row:
    output = bench.scratch / "vectors.bin"
    row = in_fresh_process(time_constructor, module, write_tokens(bench), gensim_options(bench), output)
    return row | bench.scores(load_vectors(output))


def _python(bench: Bench) -> Row:
    """Time `w2v.train` on the raw files, with no cache."""
    if bench.settings.corpus.source != "local":
        raise SettingsError("benchmark.runs=[python] needs corpus=local")
    values = flatten(bench.settings.to_dict())
    output = bench.scratch / "vectors.bin"
    options = {name: values[key] for name, key in OPTIONS.items() if not key.startswith("evaluation.")}
    options |= {"cache": None, "threads": bench.threads}
    row = in_fresh_process(time_train, bench.settings.corpus.path, options, output)
    return row | bench.scores(load_vectors(output))


def _with_tokenizing(bench: Bench, row: Row) -> Row:
    if "ingest" not in bench.options.runs:
        return row
    return row | {"ingest_seconds": row["vocab_seconds"] + tokenize_with_re(bench)}


def _ingest(bench: Bench) -> Row:
    """Time encoding on a running cluster. The demo corpus goes first, to start Ray's processes."""
    cache = bench.scratch / f"ingest-{time.time_ns()}"
    with (
        quiet_terminal(bench.scratch / "ray.log"),
        connect(RaySettings(address=bench.settings.ray.address, dashboard=False)),
    ):
        from w2v.cluster.data import RayMapper

        mapper = RayMapper(bench.threads, True)
        bench.encode(Settings(), cache / "warm-up", mapper)
        started = time.perf_counter()
        bench.encode(bench.settings, cache, mapper)
        return {"encode_seconds": time.perf_counter() - started}
