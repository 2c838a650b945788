"""What large corpora would cost on clusters, by `w2v.training.forecast` with measured costs."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench import Bench
from benchmarks.costs import Rig, measure_costs
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.forecast import Costs, Forecast, Link, forecast
from w2v.training.job import make_plan
from w2v.training.layout import Layout
from w2v.training.lexicon import Lexicon

Row = dict[str, Any]
WORDS, NODES = 10**6, 32
CORPUS_TOKENS = 10**9, 20 * 10**9
NODE_CORES = 2, 16
GPUS, GPU_LINK = Layout(8, 1, True, 0), Link(10e9, 1e-5)
WORTHWHILE = 0.5
"""A cluster is worth having once each further node adds this share of a lone node's speed."""


def from_results(bench: Bench) -> Iterator[Row]:
    """Yield the costs on the corpus with the forecast of each network run, and then the clusters'."""
    settings = bench.chosen
    if not settings.window_kernel or settings.model.max_n:
        raise SettingsError(
            "benchmark.kind=projection needs the fused engine, whole words and no full softmax"
        )
    counts = bench.corpus.counts()
    costs, further = measure_costs(Rig(settings, counts, 2))
    yield {"run": "the costs on this corpus"} | further | asdict(costs)
    for file in bench.options.results:
        rows = json.loads(Path(file).read_text())["rows"]
        yield from _beside_measured(settings, counts, costs, further["crowding"], rows)

    costs, of_large = measure_costs(Rig(settings, zipf_counts(CORPUS_TOKENS[0]), NODES))
    yield {"run": "the costs on a million words"} | of_large | asdict(costs)
    for cores in NODE_CORES:
        yield from _cpu_clusters(settings, cores, of_large["seconds_a_token"], costs)
    for tokens in CORPUS_TOKENS:
        found = project(settings, zipf_counts(tokens), GPUS, 0, costs, GPU_LINK)
        link_seconds = found.bytes_sent / GPU_LINK.bytes_a_second
        row = {"run": f"8 GPUs, {tokens:,} tokens", "rounds": found.rounds}
        yield row | {"gb_a_worker": found.bytes_sent / 1e9, "link_seconds": link_seconds}


def zipf_counts(tokens: int) -> np.ndarray:
    """The counts of up to `WORDS` words by Zipf's law, with text's steeper tail. None is under 3."""
    ranks = np.arange(1, WORDS + 1)
    shares = 1 / ranks / np.maximum(ranks / 10_000, 1) ** 0.7
    counts = (tokens * shares / shares.sum()).astype(np.int64)
    return counts[counts >= 3]


def project(
    settings: Settings, counts: np.ndarray, layout: Layout, token: float, costs: Costs, link: Link
) -> Forecast:
    """The forecast for a corpus of which only these word counts are known."""
    plan = make_plan(settings, int(counts.sum()), len(counts), layout)
    return forecast(settings, Lexicon.of_counts(settings, counts), plan, layout, token, costs, link)


def _beside_measured(
    settings: Settings, counts: np.ndarray, costs: Costs, crowding: float, rows: list[Row]
) -> Iterator[Row]:
    """Yield the forecast for each run of the network benchmark, from the speed of its head alone.

    Those nodes share a machine, and so slow each other by `crowding`. Real nodes would not.
    """
    lone_speeds = [row["tokens_per_second"] / crowding for row in rows if row.get("nodes") == 1]
    for row in rows:
        if "delay_ms" not in row or "killed" in row:
            continue
        # The program that delays packets takes its CPU time from the nodes' cores.
        byte = costs.byte + row["delaying_cpu_seconds"] / row["link_bytes"]
        link = Link(row["megabits"] * 125_000, row["delay_ms"] / 1000)
        layout, token = Layout(row["nodes"], 1, False, 1), row["tokens"] / counts.sum() / np.mean(lone_speeds)
        as_run = settings.changed({"train.round_tokens": row["round_tokens"]})
        found = project(as_run, counts, layout, token, replace(costs, byte=byte), link)
        measured = {
            "measured_seconds": row["train_seconds"],
            "measured_gb": row["bytes_sent"] / row["nodes"] / 1e9,
            "error": found.seconds / row["train_seconds"] - 1,
        }
        yield {"run": row["run"]} | measured | _figures(found)


def _cpu_clusters(settings: Settings, cores: int, token: float, costs: Costs) -> Iterator[Row]:
    """Yield the projection for nodes of this many cores, and the least corpus that makes them worthwhile."""

    def compared(nodes: int, tokens: int, costs: Costs = costs) -> Row:
        one, all_nodes = (
            project(settings, zipf_counts(tokens), Layout(count, cores, False, cores), token, costs, Link())
            for count in (1, nodes)
        )
        return _figures(all_nodes) | {
            "one_node_seconds": one.seconds,
            "speedup": one.seconds / all_nodes.seconds,
        }

    for tokens in CORPUS_TOKENS:
        row = {"run": f"{NODES} nodes of {cores} cores, {tokens:,} tokens"} | compared(NODES, tokens)
        yield row | {"speedup_if_even": compared(NODES, tokens, replace(costs, unevenness=0))["speedup"]}
    for nodes in (2, 8, NODES):
        sizes = (digit * 10**power for power in range(6, 12) for digit in (1, 2, 5))
        least = next(
            (size for size in sizes if compared(nodes, size)["speedup"] >= 1 + WORTHWHILE * (nodes - 1)), None
        )
        yield {"run": f"{nodes} nodes of {cores} cores", "worthwhile_from_tokens": least}


def _figures(found: Forecast) -> Row:
    figures = found._asdict()
    return {"gb_a_worker": figures.pop("bytes_sent") / 1e9, **figures, "seconds": found.seconds}
