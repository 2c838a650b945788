"""What ranks the trials: the quality of their vectors, on the search half of each benchmark."""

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
    """The scores to rank by. Empty if `auto` finds none that this vocabulary covers.

    `auto` passes over the `unranked` scores.
    """
    random = np.random.default_rng(0).standard_normal((corpus.vocab_size, 2), np.float32)
    untrained = Model(corpus.words(), corpus.counts(), random, None, corpus.tokenizer, {})
    evaluation = score(untrained, benchmarks, settings, intervals=False)
    covered = evaluation.half("search").covered_names()
    if wanted != ("auto",):
        if not wanted or set(wanted) - set(covered):
            raise SettingsError(
                f"tune.objective={list(wanted)} must be among the scores that this corpus covers: {covered}. "
                "hit_rate and mrr need corpus.holdout."
            )
        return list(wanted)
    if items := [name for name in covered if name in NEXT_ITEM and name not in unranked]:
        return items
    names = [name for name in trusted_names(evaluation) if name not in ("hit_rate", "mrr", *NEXT_ITEM)]
    return names or [name for name in covered if name == "hit_rate"]


@dataclass(frozen=True)
class Objective:
    """Called after each round, it adds to `progress.scores` at each milestone."""

    corpus: EncodedCorpus
    benchmarks: list[Benchmark]
    names: list[str]
    milestones: int
    settings: Settings

    def __call__(self, trained: Trained) -> None:
        progress = trained.progress
        due = int(progress.done * self.milestones + 1e-9) - len(progress.scores)
        if due <= 0:
            return
        model = model_of(self.settings, self.corpus, trained.tables, trained.earlier)
        evaluation = self.evaluate(model, "search", intervals=False)
        progress.strategy = evaluation.best_strategy(self.names)
        progress.scores += [evaluation.objective(self.scorer(progress.strategy), self.names) or 0.0] * due

    def evaluate(self, model: Model, half: Half, intervals: bool = True) -> Evaluation:
        """No word is composed from n-grams, so that trials with and without them have the same items."""
        return score(replace(model, subwords=None), self.benchmarks, self.settings, half, intervals)

    def scorer(self, strategy: str) -> str:
        """The next item is predicted by `recommend`, whichever strategy is exported."""
        return "recommend" if set(self.names) <= set(NEXT_ITEM) else strategy

    def on_reporting_half(self, model: Model) -> dict[str, list[float]]:
        """By strategy, the objective and then its bootstrap resamples."""
        evaluation = self.evaluate(model, "report")
        return {
            strategy: [value, *evaluation.resampled_objective(strategy, self.names).round(5).tolist()]
            for strategy in dict.fromkeys([*evaluation.strategies, self.scorer("W")])
            if (value := evaluation.objective(strategy, self.names)) is not None
        }
