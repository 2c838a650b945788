"""The record of a search's trials. It is saved at every change, so a search can go on after any stop."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from w2v.config.settings import Settings
from w2v.io.folder import Folder

Kind = Literal["trial", "repeat"]
"""A repeat is a finalist on another seed."""


@dataclass
class Trial:
    number: int
    """Trial 0 has the settings as given: the defaults that the winner is compared with."""
    params: dict[str, Any]
    """As Optuna drew them. A repeat has the `trial` that it repeats."""
    changes: dict[str, Any]
    status: str = "running"
    """Then `finished`, `stopped` by ASHA, or `failed`."""
    scores: list[float] = field(default_factory=list)
    """The objective at each milestone, on the search half."""
    strategy: str | None = None
    seconds: float = 0.0
    error: str | None = None
    mlflow_run: str | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    """The engine, the optimizer and the learning rate that `auto` stood for when the trial was proposed."""

    def settings(self, base: Settings) -> Settings:
        """The trial's settings, from those of the search."""
        return base.changed(self.changes | self.chosen)

    @property
    def score(self) -> float | None:
        return self.scores[-1] if self.scores and self.status != "failed" else None

    def loss(self, base_loss: str) -> str:
        return str(self.changes.get("loss.name", base_loss))


class Ledger:
    def __init__(self, folder: Folder, kind: Kind = "trial") -> None:
        self.folder, self.kind = folder, kind
        self.trials = [Trial(**trial) for trial in folder.read_json(f"{kind}s.json") or []]

    def save(self) -> None:
        self.folder.write_json(f"{self.kind}s.json", [asdict(trial) for trial in self.trials], durable=True)

    def add(self, params: dict[str, Any], changes: dict[str, Any], settings: Settings) -> Trial:
        """Record a new trial, which is to train with these settings."""
        self.trials.append(Trial(len(self.trials), params, changes, chosen=settings.chosen()))
        self.save()
        return self.trials[-1]

    def ranked(self) -> list[Trial]:
        """Finished trials first, since a stopped one's score is from part of its training."""
        order = ["finished", "stopped", "failed", "running"]
        return sorted(self.trials, key=lambda t: (order.index(t.status), -(t.score or 0), t.number))

    def best(self) -> Trial | None:
        return next((trial for trial in self.ranked() if trial.status == "finished"), None)

    def finalists(self, base_loss: str) -> dict[str, Trial]:
        """Each loss's best finished trial, the best first."""
        found: dict[str, Trial] = {}
        for trial in self.ranked():
            if trial.status == "finished":
                found.setdefault(trial.loss(base_loss), trial)
        return found
