"""What the GPU checks train on: a bundle, the device under test, and this machine's CPUs to compare with."""

from dataclasses import dataclass, replace
from typing import Any

from benchmarks.gpu.bundle import Bundle
from w2v.config.settings import Settings
from w2v.io.machine import usable_cores
from w2v.training.defaults import for_corpus
from w2v.training.engine import Worker
from w2v.training.fit import Trained, fit
from w2v.training.job import prepare

SCORE_TOLERANCE = 0.02
LOSS_TOLERANCE = 0.1
"""A share of the CPUs' loss. Windows that see the latest changes flatter it, and a GPU's see fewer."""


@dataclass(frozen=True)
class Rig:
    bundle: Bundle
    gpu: Worker
    small: bool = False
    """Whether the GPU is a stand-in, which gets only a few tokens. Scores and speeds then mean nothing."""

    @property
    def cpus(self) -> Worker:
        return Worker(threads=1 if self.small else min(16, usable_cores()))

    def settings(self, changes: dict[str, Any] | None = None) -> Settings:
        """The default settings with these changes."""
        few_tokens = {"model.sample": 0, "model.dim": 16, "train.epochs": 2} if self.small else {}
        return for_corpus(Settings().changed((changes or {}) | few_tokens), self.bundle)

    def with_vocabulary(self, words: int) -> "Rig":
        return replace(self, bundle=self.bundle.most_frequent(words))

    def fit(self, settings: Settings, worker: Worker, **options: Any) -> Trained:
        """Prepare a job for the bundle on this worker, and train it. The options are those of `fit`."""
        return fit(prepare(settings, self.bundle, worker.layout), self.bundle, worker, **options)

    def train(self, settings: Settings, worker: Worker, **options: Any) -> dict[str, Any]:
        """Train, and return the loss, the throughput and the scores."""
        return self.bundle.results(settings, self.fit(settings, worker, **options))

    def against_cpus(self, settings: Settings, **options: Any) -> dict[str, Any]:
        """Train on both. The GPU passes if its loss is about the CPUs', and no score is clearly lower."""
        gpu, cpus = self.train(settings, self.gpu, **options), self.train(settings, self.cpus, **options)
        gaps = {name: gpu["scores"][name] - score for name, score in cpus["scores"].items()}
        same_loss = abs(gpu["loss"] / cpus["loss"] - 1) <= LOSS_TOLERANCE
        as_good = self.small or all(gap >= -SCORE_TOLERANCE for gap in gaps.values())
        return {"passed": same_loss and as_good, "gpu": gpu, "cpus": cpus, "gaps": gaps}
