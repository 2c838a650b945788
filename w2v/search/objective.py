"""The objective that ranks the trials: a mean of their vectors' scores, on the search half."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import SettingsError
from w2v.evaluation.controls import controls_of
from w2v.evaluation.next_item import NAMES as NEXT_ITEM
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import Export, ranked_with_pooling, score, text_names, trusted_names
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.texts import TEXT_NAMES
from w2v.orchestration.record import Record
from w2v.training.result import model_of
from w2v.vectors.model import Model
from w2v.vectors.strategies import TFIDF

if TYPE_CHECKING:
    from w2v.training.fit import Trained


def objective_weights(
    wanted: tuple[str, ...],
    benchmarks: list[Benchmark],
    settings: Settings,
    corpus: EncodedCorpus,
    record: Record,
) -> dict[str, float]:
    """The scores that the objective averages, with their weights. `wanted` is `tune.objective`.

    `auto` takes the scores on texts if the search is for those, or else any next-item scores. Otherwise it
    takes `auto_weights`, which are empty if nothing is covered.
    """
    # Coverage depends only on the vocabulary, so random vectors show it before anything is trained.
    W = np.random.default_rng(0).standard_normal((corpus.vocab_size, 2), np.float32)
    untrained = Model(corpus.words(), corpus.counts(), W, None, corpus.tokenizer, {})
    evaluation = score(untrained, benchmarks, settings, centred_too=False, controls=False)
    covered = evaluation.half("search").covered_names()
    if wanted != ("auto",):
        if not wanted or set(wanted) - set(covered):
            raise SettingsError(
                f"tune.objective={list(wanted)} must be among the scores that this corpus covers: {covered}. "
                "hit_rate and mrr need corpus.holdout."
            )
        if 0 < len(set(wanted) & set(TEXT_NAMES)) < len(set(wanted)):
            raise SettingsError(
                f"tune.objective={list(wanted)} mixes scores on texts with others. Choose one kind."
            )
        return dict.fromkeys(wanted, 1.0)
    if settings.is_for_texts and (on_texts := text_names(evaluation)):
        return dict.fromkeys(on_texts, 1.0)
    if next_item := [name for name in covered if name in NEXT_ITEM and name not in record.unranked_scores]:
        return dict.fromkeys(next_item, 1.0)
    weights = auto_weights(evaluation)
    if record.began_with_0_1:
        return dict.fromkeys([name for name in weights if name != "hit_rate"] or weights, 1.0)
    return weights


def auto_weights(evaluation: Evaluation) -> dict[str, float]:
    """The well covered benchmarks and the hit rate on any holdout, each by the inverse of its greatest noise.

    On n items, the standard error of a correlation is at most 1 / √n, and that of a share is half as much.
    """
    searched = evaluation.half("search")
    weights = {}
    for name in trusted_names(evaluation):
        if name not in ("mrr", *NEXT_ITEM):
            items = searched.scored[name]
            noise_of_one = 0.5 if items.gold is None else 1.0
            weights[name] = round(items.independent_items**0.5 / noise_of_one, 1)
    return weights


@dataclass(frozen=True)
class Objective:
    """The benchmarks and the scores by which a search judges a model."""

    corpus: EncodedCorpus
    benchmarks: list[Benchmark]
    names: dict[str, float]
    """The names of the scores that are averaged, with their weights."""
    milestones: int
    """How many times a trial is scored, at equal shares of its training."""
    settings: Settings
    """The source of the scoring options. `score_milestones` needs the trial's own, to build its model."""
    whole: EncodedCorpus | None = None
    """The whole corpus, on which the winner is trained again, if w2v itself held data out of `corpus`."""
    centred_too: bool = True
    """Whether a trial may be ranked by centred vectors."""

    def score_milestones(self, trained: Trained) -> None:
        """Add a score to `trained.progress` for each milestone that the latest round has passed."""
        progress = trained.progress
        passed = int(progress.done * self.milestones + 1e-9)
        unscored = passed - len(progress.scores)
        if unscored <= 0:
            return
        with progress.paused():
            model = model_of(self.settings, self.corpus, trained.tables, trained.earlier)
            # Part way, W and mean are enough to show how a trial is doing, in half the time.
            is_quick = passed < self.milestones and model.V is not None
            strategies = ["mean"] if is_quick else None
            evaluation = score(
                model,
                self.benchmarks,
                self.settings,
                "search",
                strategies=strategies,
                centred_too=self.centred_too,
                controls=False,
            )
            progress.strategy = ranked_with_pooling(evaluation, self.names, self.settings)[0]
            value = evaluation.objective(self.scorer(progress.strategy), self.names) or 0.0
        progress.scores += [value] * unscored

    def scorer(self, strategy: str) -> str:
        """The name under which an evaluation holds the objective of a model that exports this strategy.

        It is the strategy's own, except that the next item is always predicted by `recommend`.
        """
        return "recommend" if set(self.names) <= set(NEXT_ITEM) else strategy

    def export(self, scorer: str) -> Export:
        """The defaults of a model that has won under this scorer."""
        return Export.of(scorer, self.settings, is_by_texts=bool(set(self.names) & set(TEXT_NAMES)))

    def on_reporting_half(self, model: Model) -> dict[str, list[float]]:
        """For each scorer, the objective on the reporting half, followed by its bootstrap resamples."""
        evaluation = score(model, self.benchmarks, self.settings, "report")
        baseline = [TFIDF] if TFIDF in evaluation.scorers else []
        scores = {}
        for scorer in dict.fromkeys(
            [*evaluation.candidates, self.scorer("W"), *controls_of(model), *baseline]
        ):
            found = evaluation.with_resamples(scorer, self.names)
            if found is not None:
                scores[scorer] = [float(found[0]), *found[1:].round(5).tolist()]
        return scores
