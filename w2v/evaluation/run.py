"""Evaluation as a run's settings ask for it."""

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


def asked_benchmarks(scoring: EvaluationSettings) -> list[Benchmark]:
    """The benchmarks that the settings name. A run does not need the built-in ones, so it goes on without."""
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
    """Whether a corpus is sequences of items, and not text or walks."""
    as_written = tokenizer == "keys" or (tokenizer == "whitespace" and not settings.evaluation.builtin)
    return settings.corpus.kind == "events" or (as_written and settings.corpus.kind == "text")


def _thin_names(evaluation: Evaluation) -> set[str]:
    """Stray English words, as in Korean text or among groceries, are too few to go by."""
    return set(BUILTIN) - set(evaluation.covered_names(at_least=0.15))


def trusted_names(evaluation: Evaluation) -> list[str]:
    """The scores with enough items to choose by."""
    thin = _thin_names(evaluation)
    return [name for name in evaluation.half("search").covered_names() if name not in thin]


def worth_showing(evaluation: Evaluation, tokenizer: str) -> Evaluation:
    """Without the English benchmarks, unless the vocabulary covers one."""
    thin = _thin_names(evaluation) == set(BUILTIN)
    none = not any(evaluation.coverage.get(name) for name in BUILTIN)
    return (
        evaluation.without(BUILTIN) if none or (thin and tokenizer in ("keys", "whitespace")) else evaluation
    )


def choose_strategy(evaluation: Evaluation, settings: Settings) -> str:
    if settings.export.strategy != "best":
        return settings.export.strategy
    return evaluation.half("search").best_strategy(trusted_names(evaluation))


def with_heldout(benchmarks: list[Benchmark], settings: Settings, corpus: EncodedCorpus) -> list[Benchmark]:
    """With the benchmarks that come from the corpus. The user's test sequences replace its next items."""
    k, own = settings.evaluation.k, list(benchmarks)
    if settings.corpus.holdout:
        if settings.corpus.kind != "events":  # a user's history was trained on
            own.append(HeldOut(corpus.heldout_ids(), corpus.counts(), k))
        if are_items(settings, corpus.tokenizer.name) and not settings.evaluation.sequences:
            own.append(NextItem.of(corpus.words(), corpus.heldout_ids(whole_lines=True), k))
    forward = settings.model.context == "right"
    return [b.with_cooccurrence(corpus, forward) if isinstance(b, NextItem) else b for b in own]


def score(
    model: Model,
    benchmarks: list[Benchmark],
    settings: Settings,
    half: Half | None = None,
    intervals: bool = True,
) -> Evaluation:
    center, size = settings.evaluation.center, settings.evaluation.analogy_vocabulary
    return evaluate(model, benchmarks, half=half, center=center, intervals=intervals, analogy_vocabulary=size)
