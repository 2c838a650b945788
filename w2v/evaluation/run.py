"""Evaluation as a run's settings ask for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.scores import Evaluation, Half, evaluate
from w2v.settings import Settings
from w2v.vectors.model import Model

if TYPE_CHECKING:
    from w2v.corpus.encoded import EncodedCorpus


def with_heldout(benchmarks: list[Benchmark], settings: Settings, corpus: EncodedCorpus) -> list[Benchmark]:
    if not settings.corpus.holdout:
        return benchmarks
    return [*benchmarks, HeldOut(corpus.heldout_ids(), corpus.counts(), settings.evaluation.k)]


def score(
    model: Model,
    benchmarks: list[Benchmark],
    settings: Settings,
    half: Half | None = None,
    intervals: bool = True,
) -> Evaluation:
    center, size = settings.evaluation.center, settings.evaluation.analogy_vocabulary
    return evaluate(model, benchmarks, half=half, center=center, intervals=intervals, analogy_vocabulary=size)
