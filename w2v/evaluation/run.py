"""Scoring a run as its settings ask: which benchmarks it gets, and which strategy it exports."""

import warnings

from w2v.config.groups import EvaluationSettings
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.evaluation.benchmarks import BUILTIN, NO_BUILTIN, builtin_folder, load_benchmarks
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.scores import Evaluation, Half, evaluate
from w2v.vectors.model import Model

_LEAST_COVERAGE = 0.15
"""A built-in benchmark with less coverage than this has met only stray English words, as in Korean text or
among groceries. They are too few to go by."""


def asked_benchmarks(scoring: EvaluationSettings) -> list[Benchmark]:
    """The benchmarks that the settings name. If the built-in ones are missing, a run only gets a warning."""
    builtin = scoring.builtin
    if builtin and builtin_folder() is None:
        warnings.warn(f"{NO_BUILTIN} This run is not scored on them.", stacklevel=1)
        builtin = False
    return load_benchmarks(
        scoring.similarity,
        scoring.analogy,
        builtin,
        sequences=scoring.sequences,
        classes=scoring.classes,
        k=scoring.k,
    )


def are_items(settings: Settings, tokenizer: str) -> bool:
    """Whether a corpus is sequences of items, and not text or walks. `tokenizer` is its tokenizer's name."""
    if settings.corpus.kind != "text":
        return settings.corpus.kind == "events"
    return tokenizer == "keys" or (tokenizer == "whitespace" and not settings.evaluation.builtin)


def _hardly_covered(evaluation: Evaluation) -> set[str]:
    """The built-in benchmarks that the vocabulary hardly covers."""
    return set(BUILTIN) - set(evaluation.covered_names(at_least=_LEAST_COVERAGE))


def trusted_names(evaluation: Evaluation) -> list[str]:
    """The names of the scores by which a strategy may be chosen.

    They are the scores that have a value on the search half, less any built-in benchmark whose coverage is
    below `_LEAST_COVERAGE`.
    """
    too_few_items = _hardly_covered(evaluation)
    return [name for name in evaluation.half("search").covered_names() if name not in too_few_items]


def worth_showing(evaluation: Evaluation, tokenizer: str) -> Evaluation:
    """The evaluation, less the built-in English benchmarks if the vocabulary covers none of their items.

    `tokenizer` is the name of the model's tokenizer. With `keys` or `whitespace` the keys may be items, so
    one of those benchmarks must reach `_LEAST_COVERAGE` for them to be kept.
    """
    if tokenizer in ("keys", "whitespace") and _hardly_covered(evaluation) == set(BUILTIN):
        return evaluation.without(BUILTIN)
    if not any(evaluation.coverage.get(name) for name in BUILTIN):
        return evaluation.without(BUILTIN)
    return evaluation


def choose_strategy(evaluation: Evaluation, settings: Settings) -> str:
    """The strategy to export: the one that the settings name, or for `best` the best on the search half."""
    if settings.export.strategy != "best":
        return settings.export.strategy
    return evaluation.half("search").best_strategy(trusted_names(evaluation))


def with_heldout(benchmarks: list[Benchmark], settings: Settings, corpus: EncodedCorpus) -> list[Benchmark]:
    """The given benchmarks, and those that the corpus's holdout provides.

    The user's test sequences take the place of held-out ones. Either gets the co-occurrence baseline.
    """
    k = settings.evaluation.k
    benchmarks = list(benchmarks)
    if settings.corpus.heldout_share:
        if settings.corpus.kind != "events":  # a held-out user's history was trained on
            benchmarks.append(HeldOut(corpus.heldout_ids(), corpus.counts(), k))
        if are_items(settings, corpus.tokenizer.name) and not settings.evaluation.sequences:
            benchmarks.append(NextItem.of(corpus.words(), corpus.heldout_ids(whole_lines=True), k))
    forward = settings.model.context == "right"
    for index, benchmark in enumerate(benchmarks):
        if isinstance(benchmark, NextItem):
            benchmarks[index] = benchmark.with_cooccurrence(corpus, forward)
    return benchmarks


def score(
    model: Model,
    benchmarks: list[Benchmark],
    settings: Settings,
    half: Half | None = None,
    intervals: bool = True,
) -> Evaluation:
    """Call `evaluate` with the options that the settings give."""
    return evaluate(
        model,
        benchmarks,
        half=half,
        center=settings.evaluation.center,
        intervals=intervals,
        analogy_vocabulary=settings.evaluation.analogy_vocabulary,
    )
