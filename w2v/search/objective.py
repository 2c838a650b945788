"""The objective that ranks the trials: the mean score of their vectors, on the search half."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import SettingsError
from w2v.evaluation.next_item import NAMES as NEXT_ITEM
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import score, trusted_names
from w2v.evaluation.scores import Evaluation, Half
from w2v.training.result import model_of
from w2v.vectors.model import Model

if TYPE_CHECKING:
    from w2v.training.fit import Trained


def objective_names(
    wanted: tuple[str, ...],
    benchmarks: list[Benchmark],
    settings: Settings,
    corpus: EncodedCorpus,
    unranked: Collection[str] = (),
) -> list[str]:
    """The names of the scores that the objective averages. `wanted` is `tune.objective`.

    `auto` takes the first of these that the vocabulary covers: the next-item scores that are not `unranked`,
    the benchmarks with enough items to choose by, or the hit rate on the holdout. If it covers none, the list
    is empty. `unranked` is empty except in a search that an older release began.
    """
    # Coverage depends only on the vocabulary, so random vectors show it before anything is trained.
    W = np.random.default_rng(0).standard_normal((corpus.vocab_size, 2), np.float32)
    untrained = Model(corpus.words(), corpus.counts(), W, None, corpus.tokenizer, {})
    evaluation = score(untrained, benchmarks, settings, intervals=False)
    covered = evaluation.half("search").covered_names()
    if wanted != ("auto",):
        if not wanted or set(wanted) - set(covered):
            raise SettingsError(
                f"tune.objective={list(wanted)} must be among the scores that this corpus covers: {covered}. "
                "hit_rate and mrr need corpus.holdout."
            )
        return list(wanted)
    next_item = [name for name in covered if name in NEXT_ITEM and name not in unranked]
    if next_item:
        return next_item
    trusted = [name for name in trusted_names(evaluation) if name not in ("hit_rate", "mrr", *NEXT_ITEM)]
    if trusted:
        return trusted
    return ["hit_rate"] if "hit_rate" in covered else []


@dataclass(frozen=True)
class Objective:
    """The benchmarks and the scores by which a search judges a model."""

    corpus: EncodedCorpus
    benchmarks: list[Benchmark]
    names: list[str]
    """The names of the scores that are averaged."""
    milestones: int
    """How many times a trial is scored, at equal shares of its training."""
    settings: Settings
    """The source of the scoring options. `score_milestones` needs the trial's own, to build its model."""
    whole: EncodedCorpus | None = None
    """The whole corpus, on which the winner is trained again, if w2v itself held data out of `corpus`."""

    def score_milestones(self, trained: Trained) -> None:
        """Add a score to `trained.progress` for each milestone that the latest round has passed."""
        progress = trained.progress
        passed = int(progress.done * self.milestones + 1e-9)
        unscored = passed - len(progress.scores)
        if unscored <= 0:
            return
        model = model_of(self.settings, self.corpus, trained.tables, trained.earlier)
        evaluation = self.evaluate(model, "search", intervals=False)
        progress.strategy = evaluation.best_strategy(self.names)
        value = evaluation.objective(self.scorer(progress.strategy), self.names) or 0.0
        progress.scores += [value] * unscored

    def evaluate(self, model: Model, half: Half, intervals: bool = True) -> Evaluation:
        """Score a model on one half of the benchmarks.

        Unknown words are not composed from n-grams, so trials with and without subwords get the same items.
        """
        return score(replace(model, subwords=None), self.benchmarks, self.settings, half, intervals)

    def scorer(self, strategy: str) -> str:
        """The name under which an evaluation holds the objective of a model that exports this strategy.

        It is the strategy's own, except that the next item is always predicted by `recommend`.
        """
        return "recommend" if set(self.names) <= set(NEXT_ITEM) else strategy

    def on_reporting_half(self, model: Model) -> dict[str, list[float]]:
        """For each strategy, the objective on the reporting half, followed by its bootstrap resamples."""
        evaluation = self.evaluate(model, "report")
        scores = {}
        for strategy in dict.fromkeys([*evaluation.strategies, self.scorer("W")]):
            value = evaluation.objective(strategy, self.names)
            if value is not None:
                resamples = evaluation.resampled_objective(strategy, self.names)
                scores[strategy] = [value, *resamples.round(5).tolist()]
        return scores
