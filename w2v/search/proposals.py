"""The Ray Tune searchers, which propose what to train next: Optuna for trials, and a list for repeats.

A proposal reaches Tune as a config, which holds the trial's `number` in the ledger and its `changes`.
Optuna's configs also hold the `loss`, and `spared`, which is true if ASHA may not stop the trial.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import optuna
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from w2v.config.settings import Settings
from w2v.search.ledger import Ledger, Trial
from w2v.search.space import Space

EQUAL_TRIALS = 4
"""Each loss gets this many trials before Optuna may favour any."""


def trial_searcher(space: Space, ledger: Ledger, base: Settings) -> OptunaSearch:
    """A searcher that goes on from the trials in the ledger, and adds each new trial to it."""
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage, study_name="w2v", direction="maximize")
    _replay_ended_trials(study, space, ledger)
    for trial in ledger.unended():
        study.enqueue_trial(trial.params, {"number": trial.number})
    _enqueue_equal_trials(study, space, ledger, base.loss.name)

    def propose(proposal: optuna.Trial) -> dict[str, Any]:
        trial = _trial_for(proposal, space, ledger, base)
        loss = trial.loss(base.loss.name)
        # ASHA may not stop a trial with the settings as given, nor one of a loss that has no finalist yet.
        spared = not trial.params or loss not in ledger.finalists(base.loss.name)
        return _config(trial) | {"loss": loss, "spared": spared}

    random_trials = max(8, (EQUAL_TRIALS - 1) * len(space.losses))
    # A resumed search gets another seed, or it would draw its first trials again.
    seed = (base.seed + len(ledger.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
    return _UnsavedOptuna(propose, "score", "max", sampler=sampler, study_name="w2v", storage=storage)


def _replay_ended_trials(study: optuna.Study, space: Space, ledger: Ledger) -> None:
    """Tell a new study the results of the trials that were drawn before the search was resumed."""
    for trial in ledger.trials:
        if trial.params and trial.score is not None and trial.status != "running":
            study.enqueue_trial(trial.params)
            replayed = study.ask()
            space.draw(replayed)
            study.tell(replayed, trial.score)


def _enqueue_equal_trials(study: optuna.Study, space: Space, ledger: Ledger, base_loss: str) -> None:
    """Queue what each loss lacks of `EQUAL_TRIALS`: one with the settings as given, and then random ones."""
    tried = Counter(trial.loss(base_loss) for trial in ledger.trials)
    if not ledger.trials:
        study.enqueue_trial({}, {"changes": {}})
        tried[base_loss] += 1
    for index in range(EQUAL_TRIALS):
        for loss in space.losses:
            if index < tried[loss]:
                continue
            attributes = {"changes": {"loss.name": loss}} if index == 0 else {}
            study.enqueue_trial({"loss.name": loss}, attributes)


def _trial_for(proposal: optuna.Trial, space: Space, ledger: Ledger, base: Settings) -> Trial:
    """The ledger's trial for one of Optuna's, which is added if it is new.

    A queued proposal may carry the `number` of a trial that was cut off, or fixed `changes` to make.
    """
    if "number" in proposal.user_attrs:
        trial = ledger.trials[proposal.user_attrs["number"]]
        if trial.params:
            space.draw(proposal)  # this repeats the queued values, so that Optuna learns from their score
        return trial
    changes = proposal.user_attrs.get("changes")
    if changes is None:
        changes = space.draw(proposal)
    return ledger.add(dict(proposal.params), changes, base.changed(changes))


def _config(trial: Trial) -> dict[str, Any]:
    return {"number": trial.number, "changes": trial.resolved_changes}


class _UnsavedOptuna(OptunaSearch):
    def save(self, checkpoint_path: str) -> None:
        """Leave Tune's pickle of the study empty, since the study is rebuilt from the ledger."""
        Path(checkpoint_path).touch()


class InOrderSearcher(Searcher):
    """A searcher that proposes the given trials in their order, whatever their results."""

    def __init__(self, trials: list[Trial]) -> None:
        super().__init__("score", "max")
        self._configs = [_config(trial) for trial in trials]

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return self._configs.pop(0)

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()
