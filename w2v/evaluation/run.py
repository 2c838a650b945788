"""Scoring a run as its settings ask: which benchmarks it gets, and which strategy it exports."""

import warnings
from typing import Any, NamedTuple

from w2v.config.groups import EvaluationSettings
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.evaluation.benchmarks import BUILTIN, NO_BUILTIN, builtin_folder, load_benchmarks
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.scores import Evaluation, Half, Names, evaluate
from w2v.evaluation.texts import GIVEN_NAMES, PASSAGE_RECALL, TEXT_NAMES, Pairs
from w2v.vectors.model import Model
from w2v.vectors.strategies import (
    DEFAULT_POOLING,
    POOLINGS,
    centred,
    pooled,
    pooling_of,
    strategy_and_centring,
)

_LEAST_COVERAGE = 0.15
"""A built-in benchmark with less coverage than this has met only stray English words, as in Korean text or
among groceries. They are too few to go by."""
_LEAST_ITEMS = 30
"""Any other benchmark counts at a lower coverage too, if that leaves it so many items."""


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
        encoding=scoring.encoding or "utf-8",
        sequences=scoring.sequences,
        classes=scoring.classes,
        texts=scoring.texts,
        pairs=scoring.pairs,
        columns=scoring.columns,
        k=scoring.k,
    )


def are_items(settings: Settings, tokenizer: str) -> bool:
    """Whether a corpus is sequences of items, and not text or walks. `tokenizer` is its tokenizer's name."""
    if settings.corpus.kind != "text":
        return settings.corpus.kind == "events"
    return tokenizer == "keys" or (tokenizer == "whitespace" and not settings.evaluation.builtin)


def barely_covered(evaluation: Evaluation) -> set[str]:
    """The names of the scores that rest on too few items to go by."""
    names = set()
    for name, items in evaluation.scored.items():
        has_few_items = name in BUILTIN or items.covered.sum() < _LEAST_ITEMS
        if evaluation.scores["W"][name] is None or (
            has_few_items and evaluation.coverage[name] < _LEAST_COVERAGE
        ):
            names.add(name)
    return names


def trusted_names(evaluation: Evaluation) -> list[str]:
    """The names of the scores that may choose a strategy: those well covered, also on the search half.

    These are the scores of words or items. `text_names` gives those of texts.
    """
    too_few_items = barely_covered(evaluation) | set(TEXT_NAMES)
    return [name for name in evaluation.half("search").covered_names() if name not in too_few_items]


def text_names(evaluation: Evaluation, half: Half = "search") -> list[str]:
    """The names of the scores that judge text vectors: those on the user's texts, or else on passages."""
    covered = evaluation.half(half).covered_names()
    return [name for name in covered if name in GIVEN_NAMES] or [
        name for name in covered if name == PASSAGE_RECALL
    ]


class Export(NamedTuple):
    """The defaults that a run gives its model."""

    strategy: str
    """The strategy, which may be `centred`."""
    pooling: str | None

    @classmethod
    def of(cls, scorer: str, settings: Settings, is_by_texts: bool) -> "Export":
        """What a winning scorer stands for. Only one that won on texts brings its pooling."""
        strategy, is_centred = strategy_and_centring(scorer)
        pooling: str | None = settings.export.pooling
        if is_by_texts:
            pooling = pooling_of(scorer)
        elif pooling == "best":
            pooling = DEFAULT_POOLING
        return cls(centred(strategy) if is_centred else strategy, pooling)

    def as_settings(self) -> dict[str, str]:
        return {"export.strategy": self.strategy} | ({"export.pooling": self.pooling} if self.pooling else {})


def ranked_with_pooling(evaluation: Evaluation, names: Names, settings: Settings) -> list[str]:
    """The candidates by falling objective. On texts, a pooling that is set rules the others out."""
    ranked, pooling = evaluation.ranked(names), settings.export.pooling
    if pooling in (None, "best") or not set(names) & set(TEXT_NAMES):
        return ranked
    return [scorer for scorer in ranked if pooling_of(scorer) == pooling]


def choose_export(evaluation: Evaluation, settings: Settings) -> Export:
    """The strategy and the pooling that the settings name, or for `best` the best on the search half.

    If the run is for texts and has scores on them, those decide. The strategy may be `centred`, unless the
    evaluation centres every strategy under its plain name.
    """
    named: str = settings.export.strategy
    searched = evaluation.half("search")
    plain = strategy_and_centring(named)[0]
    if (
        settings.is_for_texts
        and "best" in (named, settings.export.pooling)
        and (names := text_names(evaluation))
    ):
        ranked = ranked_with_pooling(searched, names, settings)
        if named == "best":
            return Export.of(ranked[0], settings, is_by_texts=True)
        poolings = {pooled(named, pooling): pooling for pooling in POOLINGS}
        pooling = next((poolings[scorer] for scorer in ranked if scorer in poolings), DEFAULT_POOLING)
        return Export(plain if evaluation.center else named, pooling)
    if named == "best":
        named = searched.ranked(trusted_names(evaluation))[0]
    elif evaluation.center:
        named = plain
    return Export.of(named, settings, is_by_texts=False)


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
            benchmarks.append(
                NextItem.of(corpus.words(), corpus.heldout_ids(whole_lines=True), k, fitting=True)
            )
        if settings.corpus.kind == "text" and not are_items(settings, corpus.tokenizer.name):
            passages = Pairs.of_heldout(corpus.words(), corpus.heldout_ids(whole_lines=True), k)
            benchmarks += [passages] if passages else []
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
    **options: Any,
) -> Evaluation:
    """Call `evaluate` with the options that the settings give, and any further ones.

    If the benchmarks have held-out sequences, the model's cosine weight is first fitted and stored in it.
    """
    for benchmark in benchmarks:
        if isinstance(benchmark, NextItem):
            weight = benchmark.fit_cosine_weight(model)
            model.info.update({} if weight is None else {"cosine_weight": weight})
    return evaluate(
        model,
        benchmarks,
        half=half,
        center=settings.evaluation.center,
        analogy_vocabulary=settings.evaluation.analogy_vocabulary,
        **options,
    )
