"""The record of a search's trials: `trials.json` and `repeats.json`.

A ledger is saved whenever a trial is added or ends, so a search can resume after any stop.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.training.corpus import Corpus
from w2v.training.defaults import with_short_run_lr

Kind = Literal["trial", "repeat"]
"""A repeat trains one of the `Ledger.contenders` again on another seed."""
Stage = Literal["given", "rate", "space"]
"""A trial has the settings as given, tunes a loss's learning rate, or may vary the whole space."""
LEAST_RATES = 3
"""A loss's learning rate counts as tuned once this many have been tried."""


@dataclass
class Trial:
    """The record of one trial or repeat. Its fields are a stored format."""

    number: int
    """The trial's index in its ledger. Trial 0 has the settings as given, for comparison with the winner."""
    params: dict[str, Any]
    """A repeat's `seed` and the `trial` that it repeats. An earlier release kept Optuna's draws here."""
    changes: dict[str, Any]
    """The trial's changes to the search's settings, by dotted key."""
    status: str = "running"
    """`running` until the trial has `finished`, was `stopped` by ASHA, or has `failed`."""
    scores: list[float] = field(default_factory=list)
    """The objective at each milestone, on the search half."""
    strategy: str | None = None
    """The strategy, perhaps centred, that gave the last score."""
    seconds: float = 0.0
    """The wall time of the latest attempt up to its last report, including set-up and scoring."""
    error: str | None = None
    mlflow_run: str | None = None
    """The id of its MLflow run."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """What `auto` stood for when the trial was proposed, as `Settings.chosen` gives it."""
    stage: Stage = "space"
    shares: list[float] = field(default_factory=list)
    """The share of its training that was done at each score. One round may pass several milestones."""

    @property
    def curve(self) -> dict[float, float]:
        """A finished trial's scores by their `shares`."""
        if not self.shares:  # an earlier release stored none
            return {1.0: self.scores[-1]}
        return dict(zip(self.shares, self.scores, strict=True))

    @property
    def resolved_changes(self) -> dict[str, Any]:
        """`changes` together with `chosen`, so that a later change of a default does not reach the trial."""
        return self.changes | self.chosen

    def settings(self, base: Settings) -> Settings:
        """The trial's settings. `base` is the settings of the search."""
        return base.changed(self.resolved_changes)

    @property
    def score(self) -> float | None:
        """The objective at the latest milestone. A failed trial has none."""
        if self.status == "failed" or not self.scores:
            return None
        return self.scores[-1]

    def loss(self, base_loss: str) -> str:
        """The name of the trial's loss. `base_loss` is the loss in the search's settings."""
        return str(self.changes.get("loss.name", base_loss))


class Ledger:
    """The trials of a search, or its repeats, starting with any that `folder` already records."""

    def __init__(self, folder: Folder, kind: Kind = "trial", corpus: Corpus | None = None) -> None:
        """`corpus` is the one that new trials train on, which their default learning rate may follow."""
        self._corpus = corpus
        self.folder = folder
        self.kind = kind
        self.trials = [Trial(**trial) for trial in folder.read_json(f"{kind}s.json") or []]

    def save(self) -> None:
        self.folder.write_json(f"{self.kind}s.json", [asdict(trial) for trial in self.trials], durable=True)

    def add(
        self, params: dict[str, Any], changes: dict[str, Any], settings: Settings, stage: Stage = "space"
    ) -> Trial:
        """Record and save a new trial. `settings`, which include its `changes`, give its `chosen` values."""
        if self._corpus:
            settings = with_short_run_lr(settings, self._corpus)
        trial = Trial(len(self.trials), params, changes, chosen=settings.chosen(), stage=stage)
        self.trials.append(trial)
        self.save()
        return trial

    def unended(self) -> list[Trial]:
        """The trials that are waiting or running, or that were cut off when the search was stopped."""
        return [trial for trial in self.trials if trial.status == "running"]

    def ranked(self) -> list[Trial]:
        """All trials, the best first. Finished ones lead, since the others were scored before their end."""
        statuses = ["finished", "stopped", "failed", "running"]

        def rank(trial: Trial) -> tuple[int, float, int]:
            return statuses.index(trial.status), -(trial.score or 0), trial.number

        return sorted(self.trials, key=rank)

    def best(self) -> Trial | None:
        """The finished trial with the highest score, if any has finished."""
        return next((trial for trial in self.ranked() if trial.status == "finished"), None)

    def rate_trials(self, base_loss: str) -> dict[str, list[Trial]]:
        """The trials that tune each loss's learning rate, by the name of the loss."""
        by_loss: dict[str, list[Trial]] = {}
        for trial in self.trials:
            if trial.stage == "rate":
                by_loss.setdefault(trial.loss(base_loss), []).append(trial)
        return by_loss

    def _budget(self, base_loss: str) -> int:
        """How many of each loss's `rate_trials` count: as many as all have had, and at least one."""
        return min(map(len, self.rate_trials(base_loss).values()), default=1)

    def rates_tried(self, base_loss: str) -> dict[str, set[float]]:
        """The different learning rates among the trials that compare the losses, by the name of the loss."""
        tuning, budget = self.rate_trials(base_loss), self._budget(base_loss)
        return {
            loss: {trial.changes["train.lr"] for trial in trials[:budget] if "train.lr" in trial.changes}
            for loss, trials in tuning.items()
        }

    def finalists(self, base_loss: str) -> dict[str, Trial]:
        """The finished trial that stands for each loss, by the name of the loss, the best first.

        It is the best of as many trials of its learning rate as every loss has had. Until those are two,
        any trial will do for a loss that has none.
        """
        tuning, budget = self.rate_trials(base_loss), self._budget(base_loss)
        finalists: dict[str, Trial] = {}
        for trial in self.ranked():
            loss = trial.loss(base_loss)
            eligible = tuning.get(loss, [trial] if budget == 1 else [])[:budget]
            if trial.status == "finished" and trial in eligible:
                finalists.setdefault(loss, trial)
        return finalists

    def contenders(self, base_loss: str) -> list[Trial]:
        """The finished trials that the search ends by comparing: the winner, the finalists and trial 0."""
        wanted = [self.best(), *self.finalists(base_loss).values(), self.trials[0]]
        return [trial for trial in self.ranked() if trial in wanted and trial.status == "finished"]
