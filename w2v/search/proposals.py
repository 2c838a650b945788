"""The Ray Tune searcher, which hands the trials of a ledger to Tune."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray.tune.search import Searcher

from w2v.search.ledger import Ledger, Trial


class LedgerSearcher(Searcher):
    """A searcher that proposes the ledger's unended trials, and then those that `add_next` adds to it.

    A proposal is a config with the trial's `number`, its `changes` and its `loss`. Its `spared` is true if
    ASHA may not stop the trial.
    """

    def __init__(
        self, ledger: Ledger, base_loss: str, add_next: Callable[[], Trial | None] | None = None
    ) -> None:
        super().__init__("score", "max")
        self._ledger = ledger
        self._waiting = ledger.unended()
        self._base_loss = base_loss
        self._add_next = add_next

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        """The next config, or None if Tune is to ask again later."""
        trial = self._waiting.pop(0) if self._waiting else self._add_next and self._add_next()
        if not trial:
            return None
        loss = trial.loss(self._base_loss)
        # A higher learning rate looks different part way, so the trials that compare them all finish.
        spared = (
            trial.stage != "space" or not trial.changes or loss not in self._ledger.finalists(self._base_loss)
        )
        return {"number": trial.number, "changes": trial.resolved_changes, "loss": loss, "spared": spared}

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the `Recorder` enters each result in the ledger."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher in order to restore it, but a search resumes from the ledger.
        return {}
