"""Keeps the ledger, MLflow and the terminal up with the trials."""

import math
from typing import Any

from ray import tune

from w2v.orchestration.session import Session
from w2v.search.ledger import Ledger, Trial
from w2v.search.trial import TrialRunner
from w2v.tracking.tracker import known_run


class Recorder(tune.Callback):
    def __init__(self, session: Session, runner: TrialRunner, ledger: Ledger, total: int) -> None:
        self.session, self.runner, self.ledger, self.total = session, runner, ledger, total

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that the ledger makes needless

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record, tracker = self.ledger.trials[trial.config["number"]], self.session.tracker
        record.scores = []
        if record.mlflow_run is None and self.ledger.kind == "trial":
            chosen = record.settings(self.runner.settings).to_dict()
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
        if record.mlflow_run and not math.isnan(result["score"]):
            point = result["milestone"], {"score": result["score"], "seconds": record.seconds}
            self.session.tracker.log_metrics(known_run(record.mlflow_run), [point])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self.ledger.trials[trial.config["number"]]
        whole = len(record.scores) == self.runner.objective.milestones
        self._end(record, "failed" if record.error else "finished" if whole else "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self.ledger.trials[trial.config["number"]]
        record.error = str(trial.get_error()).strip().splitlines()[-1]
        self._end(record, "failed")

    def _end(self, record: Trial, status: str) -> None:
        record.status = status
        self.ledger.save()
        ends = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
        if record.mlflow_run:
            self.session.tracker.end_run(known_run(record.mlflow_run), ends[status])
        published = [self.ledger.trials[0], self.ledger.best()] if self.ledger.kind == "trial" else []
        for other in self.ledger.trials:
            if other.status != "running" and other not in published:
                self.runner.folder(other.number).delete()
        done = sum(other.status != "running" for other in self.ledger.trials)
        settings = record.settings(self.runner.settings)
        outcome = record.error or f"score {record.score:.4f}"
        repeats = self.ledger.kind == "repeat"
        name = (
            f"trial {record.params['trial']} on seed {settings.seed}" if repeats else f"trial {record.number}"
        )
        self.session.terminal.say(
            f"[{done}/{self.total}] {name}, {settings.model.architecture} with "
            f"{settings.loss.name}: {status} after {record.seconds:.0f} s, {outcome}"
        )
