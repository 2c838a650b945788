"""Scores during training, which `evaluation.every` asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import barely_covered, score, with_heldout
from w2v.evaluation.scores import BASELINES
from w2v.evaluation.texts import PASSAGE_RECALL
from w2v.training.result import model_of

if TYPE_CHECKING:
    from w2v.training.fit import Trained


@dataclass(frozen=True)
class CurveScorer:
    """A callback for after each round, which adds to `Progress.curve`. It travels to the first worker."""

    settings: Settings
    """The settings of the job."""
    corpus: EncodedCorpus
    benchmarks: list[Benchmark]

    @classmethod
    def of(cls, settings: Settings, corpus: EncodedCorpus, benchmarks: list[Benchmark]) -> CurveScorer | None:
        """The scorer on these benchmarks and on any holdout, or None if `evaluation.every` is off."""
        if not settings.evaluation.every:
            return None
        benchmarks = with_heldout(benchmarks, settings, corpus)
        if not settings.is_for_texts:  # pooling copies the tables, which only such a run is worth
            benchmarks = [benchmark for benchmark in benchmarks if benchmark.name != PASSAGE_RECALL]
        return cls(settings, corpus, benchmarks)

    def __call__(self, trained: Trained) -> None:
        epoch, progress = trained.ended_epoch, trained.progress
        if not epoch or (epoch % self.settings.evaluation.every and epoch != self.settings.train.epochs):
            return
        with progress.paused():
            model = model_of(self.settings, self.corpus, trained.tables, trained.earlier)
            evaluation = score(model, self.benchmarks, self.settings, centred_too=False, controls=False)
            evaluation = evaluation.without(barely_covered(evaluation))
            scorers = [scorer for scorer in evaluation.rows if scorer not in BASELINES]
            scores = {scorer: evaluation.scores[scorer] for scorer in scorers}
        progress.curve.append({"epoch": epoch, "seconds": progress.seconds, "scores": scores})
