"""Evaluation as a run's settings ask for it."""

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.scores import Evaluation, Half, evaluate
from w2v.vectors.model import Model


def trusted_names(evaluation: Evaluation) -> list[str]:
    """The scores with enough items to choose by. Stray English words in Korean text are too few."""
    thin = {"wordsim353", "simlex999", "analogy"} - set(evaluation.covered_names(at_least=0.15))
    return [name for name in evaluation.half("search").covered_names() if name not in thin]


def choose_strategy(evaluation: Evaluation, settings: Settings) -> str:
    if settings.export.strategy != "best":
        return settings.export.strategy
    return evaluation.half("search").best_strategy(trusted_names(evaluation))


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
