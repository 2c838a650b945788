"""Ray Tune, with Optuna to propose trials and ASHA to stop the weak ones."""

import math
import os
import uuid
from pathlib import Path
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from w2v.runs.session import Session
from w2v.search.ledger import Ledger, Trial
from w2v.search.space import Space, TuneSettings
from w2v.search.trial import TrialRunner
from w2v.tracking.tracker import known_run
from w2v.training.layout import Layout

RANDOM_TRIALS = 8
"""Drawn at random before Optuna's model of the space takes over."""


def run_trials(
    session: Session, settings: TuneSettings, space: Space, runner: TrialRunner, ledger: Ledger, room: int
) -> None:
    """Run what the ledger lacks of `settings.trials`. The memory has `room` for that many at once."""
    unfinished = sum(trial.status == "running" for trial in ledger.trials)
    remaining = max(settings.trials - len(ledger.trials), 0) + unfinished
    if not remaining:
        return
    # The ledger keeps results and the session handles Ctrl-C, so Tune need do neither.
    os.environ.update(TUNE_DISABLE_SIGINT_HANDLER="1", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
    layout, name = runner.layout, f"tune-{uuid.uuid4().hex[:8]}"

    def trial(config: dict[str, Any], runner: TrialRunner) -> None:
        runner.run(config)

    tuner = tune.Tuner(
        # As a parameter, the runner and its passwords stay out of the files in which Tune pickles the trial.
        tune.with_resources(tune.with_parameters(trial, runner=runner), _trial_resources(layout)),
        tune_config=tune.TuneConfig(
            metric="score",
            mode="max",
            num_samples=remaining,
            max_concurrent_trials=min(room, _trials_at_once(session, layout)),
            search_alg=_searcher(space, ledger, session.settings.seed),
            scheduler=_SparingASHA(time_attr="milestone", max_t=settings.milestones, reduction_factor=2),
            reuse_actors=layout.workers == 1,
            trial_name_creator=lambda t: f"trial-{t.config['number']}",
            trial_dirname_creator=lambda t: t.trial_id,
        ),
        run_config=tune.RunConfig(
            name=name,
            storage_filesystem=runner.state.filesystem,
            storage_path=runner.state.path,
            failure_config=tune.FailureConfig(max_failures=min(1, session.settings.train.max_failures)),
            callbacks=[_Recorder(session, runner, ledger, settings)],
            verbose=0,
        ),
    )
    try:
        tuner.fit()
    finally:
        (runner.state / name).delete()


def _trial_resources(layout: Layout) -> dict[str, float]:
    if layout.workers > 1:  # the trial only watches its Ray Train workers, but must ask for something
        return {"memory": 1 << 20}
    return layout.resources


def _trials_at_once(session: Session, layout: Layout) -> int:
    slots = sum(node.gpus if layout.gpu else int(node.cores / layout.cpus) for node in session.nodes)
    return max(1, slots // layout.workers)


def _searcher(space: Space, ledger: Ledger, seed: int) -> OptunaSearch:
    """An Optuna study that knows the ledger's trials, and first tries the defaults and each loss."""
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage, study_name="w2v", direction="maximize")
    for old in ledger.trials:
        if old.number and old.score is not None and old.status != "running":
            study.enqueue_trial(old.params)
            space.draw(replayed := study.ask())
            study.tell(replayed, old.score)
    for old in ledger.trials:
        if old.status == "running":
            study.enqueue_trial(old.params, {"number": old.number})
    if not ledger.trials:
        study.enqueue_trial({})
    tried = {old.changes.get("loss.name") for old in ledger.trials}
    # Negative sampling goes last: it is the default's loss, and the slow losses should start early.
    for loss in sorted(space.losses, key=lambda loss: loss == "negative_sampling"):
        if loss not in tried:
            study.enqueue_trial({"loss.name": loss})

    def define(proposal: Any) -> dict[str, Any]:
        number = proposal.user_attrs.get("number", len(ledger.trials))
        changes = space.draw(proposal) if number else {}
        if number == len(ledger.trials):
            ledger.add(dict(proposal.params), changes)
        return {"number": number, "changes": changes}

    seed = (seed + len(ledger.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    return _UnsavedOptuna(define, "score", "max", sampler=sampler, study_name="w2v", storage=storage)


class _UnsavedOptuna(OptunaSearch):
    def save(self, checkpoint_path: str) -> None:
        """The study is rebuilt from the ledger, so Tune's pickle of it stays empty."""
        Path(checkpoint_path).touch()


class _SparingASHA(ASHAScheduler):
    """Never stops trial 0, which the winner is compared with."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config["number"] == 0 else decision


class _Recorder(tune.Callback):
    """Keeps the ledger, MLflow and the terminal up with the trials."""

    def __init__(self, session: Session, runner: TrialRunner, ledger: Ledger, settings: TuneSettings) -> None:
        self.session, self.runner, self.ledger, self.settings = session, runner, ledger, settings

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that the ledger makes needless

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record, tracker = self.ledger.trials[trial.config["number"]], self.session.tracker
        record.scores = []
        if record.mlflow_run is None:
            chosen = self.runner.settings.changed(record.changes).resolved().to_dict()
            params = {group: chosen[group] for group in ("model", "loss", "train")}
            number = str(record.number)
            run = tracker.start_run(f"trial-{number}", params, {"trial": number}, self.session.run)
            record.mlflow_run = None if run.exception() else run.result()
            self.ledger.save()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        record = self.ledger.trials[trial.config["number"]]
        record.seconds, record.error = result["seconds"], result.get("error")
        if not math.isnan(result["score"]):
            record.scores = [*record.scores[: result["milestone"] - 1], result["score"]]
            record.strategy = result["strategy"]
            point = result["milestone"], {"score": result["score"], "seconds": record.seconds}
            self.session.tracker.log_metrics(known_run(record.mlflow_run), [point])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self.ledger.trials[trial.config["number"]]
        whole = len(record.scores) == self.settings.milestones
        self._end(record, "failed" if record.error else "finished" if whole else "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self.ledger.trials[trial.config["number"]]
        record.error = str(trial.get_error()).strip().splitlines()[-1]
        self._end(record, "failed")

    def _end(self, record: Trial, status: str) -> None:
        record.status = status
        self.ledger.save()
        ends = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
        self.session.tracker.end_run(known_run(record.mlflow_run), ends[status])
        best = self.ledger.best()
        for other in self.ledger.trials[1:]:
            if other.status != "running" and other is not best:
                self.runner.folder(other.number).delete()
        done = sum(other.status != "running" for other in self.ledger.trials)
        settings = self.runner.settings.changed(record.changes)
        outcome = record.error or f"score {record.score:.4f}"
        self.session.terminal.say(
            f"[{done}/{self.settings.trials}] trial {record.number}, {settings.model.architecture} with "
            f"{settings.loss.name}: {status} after {record.seconds:.0f} s, {outcome}"
        )
