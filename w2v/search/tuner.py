"""Ray Tune, with Optuna to propose trials and ASHA to stop the weak ones."""

import math
import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from w2v.config.settings import Settings
from w2v.config.tune import TuneSettings
from w2v.orchestration.session import Session
from w2v.search.ledger import Ledger
from w2v.search.recorder import Recorder
from w2v.search.space import Space
from w2v.search.trial import TrialRunner
from w2v.training.layout import Layout, Node

EQUAL_TRIALS = 4
"""Each loss gets this many before Optuna favours any."""


@dataclass(frozen=True)
class Tuner:
    session: Session
    settings: TuneSettings
    runner: TrialRunner
    room: int
    """How many trials the nodes' memory holds at once."""

    def search(self, space: Space, ledger: Ledger) -> None:
        """Run what the ledger lacks of `settings.trials`."""
        unfinished = sum(trial.status == "running" for trial in ledger.trials)
        if remaining := max(self.settings.trials - len(ledger.trials), 0) + unfinished:
            base, total = self.runner.settings, max(self.settings.trials, len(ledger.trials))
            scheduler = _ASHAByLoss(self.settings.milestones)
            searcher = _searcher(space, ledger, base)
            self._run(
                self.runner, ledger, total, num_samples=remaining, search_alg=searcher, scheduler=scheduler
            )

    def repeat(self, ledger: Ledger) -> None:
        """Run the ledger's repeats that have not ended."""
        waiting = [
            {"number": t.number, "changes": t.changes | t.chosen}
            for t in ledger.trials
            if t.status == "running"
        ]
        if waiting:
            runner = replace(
                self.runner, kind="repeat", objective=replace(self.runner.objective, milestones=1)
            )
            self._run(
                runner, ledger, len(ledger.trials), num_samples=len(waiting), search_alg=_InOrder(waiting)
            )

    def _run(self, runner: TrialRunner, ledger: Ledger, total: int, **how: Any) -> None:
        # The ledger keeps results and the session handles Ctrl-C, so Tune need do neither.
        os.environ.update(TUNE_DISABLE_SIGINT_HANDLER="1", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
        name, failures = f"tune-{uuid.uuid4().hex[:8]}", min(1, runner.settings.train.max_failures)

        def trial(config: dict[str, Any], runner: TrialRunner) -> None:
            runner.run(config)

        # The losses are compared by the seconds of their repeats, which therefore never share a GPU.
        per_gpu = self.settings.sharing_a_gpu if runner.kind == "trial" else 1
        resources, at_once = trial_slots(runner.layout, self.session.nodes, per_gpu)
        tuner = tune.Tuner(
            # As a parameter, the runner and its passwords stay out of the files that Tune pickles.
            tune.with_resources(tune.with_parameters(trial, runner=runner), resources),
            tune_config=tune.TuneConfig(
                metric="score",
                mode="max",
                max_concurrent_trials=min(self.room, at_once),
                reuse_actors=runner.layout.workers == 1,
                trial_name_creator=lambda t: f"{runner.kind}-{t.config['number']}",
                trial_dirname_creator=lambda t: t.trial_id,
                **how,
            ),
            run_config=tune.RunConfig(
                name=name,
                storage_filesystem=runner.state.filesystem,
                storage_path=runner.state.path,
                failure_config=tune.FailureConfig(max_failures=failures),
                callbacks=[Recorder(self.session, runner, ledger, total)],
                verbose=0,
            ),
        )
        try:
            tuner.fit()
        finally:
            (runner.state / name).delete()


def trial_slots(layout: Layout, nodes: Sequence[Node], per_gpu: int) -> tuple[dict[str, float], int]:
    """What a trial asks Ray for, and how many run at once."""
    slots = sum(node.gpus if layout.gpu else int(node.cores / layout.cpus) for node in nodes)
    if layout.workers > 1:  # the trial only watches its Ray Train workers, but must ask for something
        return {"memory": 1 << 20}, max(1, slots // layout.workers)
    if layout.gpu:
        return {"GPU": math.floor(1000 / per_gpu) / 1000}, slots * per_gpu
    return layout.resources, max(1, slots)


def _searcher(space: Space, ledger: Ledger, base: Settings) -> OptunaSearch:
    """An Optuna study that knows the ledger's trials.

    Every loss first runs with the settings as given, and then with random ones.
    """
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage, study_name="w2v", direction="maximize")
    for old in ledger.trials:
        if old.params and old.score is not None and old.status != "running":
            study.enqueue_trial(old.params)
            space.draw(replayed := study.ask())
            study.tell(replayed, old.score)
    for old in ledger.trials:
        if old.status == "running":
            study.enqueue_trial(old.params, {"number": old.number})
    tried = Counter(old.loss(base.loss.name) for old in ledger.trials)
    if not ledger.trials:
        study.enqueue_trial({}, {"changes": {}})
        tried[base.loss.name] += 1
    for turn, loss in product(range(EQUAL_TRIALS), space.losses):
        if tried[loss] <= turn:
            study.enqueue_trial({"loss.name": loss}, {} if turn else {"changes": {"loss.name": loss}})

    def define(proposal: Any) -> dict[str, Any]:
        number, changes = (
            proposal.user_attrs.get("number", len(ledger.trials)),
            proposal.user_attrs.get("changes"),
        )
        if changes is None and (number == len(ledger.trials) or ledger.trials[number].params):
            changes = space.draw(proposal)
        if number == len(ledger.trials):
            ledger.add(dict(proposal.params), changes, base.changed(changes))
        own = ledger.trials[number]
        loss = own.loss(base.loss.name)
        # ASHA stops none with the settings as given, and none of a loss that has yet to run to the end.
        spared = not own.params or loss not in ledger.finalists(base.loss.name)
        return {"number": number, "changes": own.changes | own.chosen, "loss": loss, "spared": spared}

    seed = (base.seed + len(ledger.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=max(8, (EQUAL_TRIALS - 1) * len(space.losses)), seed=seed
    )
    return _UnsavedOptuna(define, "score", "max", sampler=sampler, study_name="w2v", storage=storage)


class _UnsavedOptuna(OptunaSearch):
    def save(self, checkpoint_path: str) -> None:
        """The study is rebuilt from the ledger, so Tune's pickle of it stays empty."""
        Path(checkpoint_path).touch()


class _InOrder(Searcher):
    def __init__(self, configs: list[dict[str, Any]]) -> None:
        super().__init__("score", "max")
        self._configs = configs

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return self._configs.pop(0)

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        """The results change nothing of what comes next."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _ASHAByLoss(FIFOScheduler):
    """Losses learn at different paces, so a trial is judged only against those of its own loss."""

    def __init__(self, milestones: int) -> None:
        super().__init__()
        new = partial(ASHAScheduler, "milestone", "score", "max", max_t=milestones, reduction_factor=2)
        self._by_loss: dict[str, ASHAScheduler] = defaultdict(new)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._by_loss[trial.config["loss"]].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = self._by_loss[trial.config["loss"]].on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config["spared"] else decision
