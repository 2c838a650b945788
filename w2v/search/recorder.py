"""The Ray Tune callback that records each trial in the ledger, in MLflow and on the terminal."""

import math
from typing import Any

from ray import tune

from w2v.orchestration.session import Session
from w2v.search.ledger import Ledger, Trial
from w2v.search.trial import TrialRunner
from w2v.tracking.tracker import known_run
from w2v.vectors.strategies import strategy_and_centring

MLFLOW_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class Recorder(tune.Callback):
    """A callback in the driver. Here `trial` is Tune's object, and `record` is its entry in the ledger."""

    def __init__(self, session: Session, runner: TrialRunner, ledger: Ledger, total: int) -> None:
        """`total` is the number of trials that the ledger will hold in the end."""
        self.session = session
        self.runner = runner
        self.ledger = ledger
        self.total = total

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its callbacks in order to restore them, but a search resumes from the ledger.
        return {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self._record_of(trial)
        record.scores, record.shares = [], []
        if record.mlflow_run is None:
            settings = record.settings(self.runner.settings)
            name, tags = f"trial-{record.number}", {"trial": str(record.number), "stage": record.stage}
            if self.ledger.kind == "repeat":
                repeated = record.params["trial"]
                name, tags = f"trial-{repeated} seed {settings.seed}", {"repeats": str(repeated)}
            run = self.session.track_child(name, settings, tags)
            record.mlflow_run = None if run.exception() else run.result()
            self.ledger.save()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        record = self._record_of(trial)
        record.seconds = result["seconds"]
        record.error = result.get("error")
        milestone, score = result["milestone"], result["score"]
        if math.isnan(score):  # the trial has failed
            return
        record.scores = [*record.scores[: milestone - 1], score]
        record.shares = [*record.shares[: milestone - 1], result["share"]]
        record.strategy = result["strategy"]
        if record.mlflow_run:
            epochs = int(record.settings(self.runner.settings).train.epochs)
            tokens = self.runner.objective.corpus.tokens * epochs * result["share"]
            metrics = {"score": score, "seconds": record.seconds, "tokens": tokens}
            self.session.tracker.log_metrics(known_run(record.mlflow_run), [(milestone, metrics)])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self._record_of(trial)
        if record.error:
            self._end(record, "failed")
        elif len(record.scores) == self.runner.objective.milestones:
            self._end(record, "finished")
        else:
            self._end(record, "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        record = self._record_of(trial)
        record.error = str(trial.get_error()).strip().splitlines()[-1]
        self._end(record, "failed")

    def _record_of(self, trial: Any) -> Trial:
        return self.ledger.trials[trial.config["number"]]

    def _end(self, record: Trial, status: str) -> None:
        record.status = status
        self.ledger.save()
        if record.mlflow_run:
            run = known_run(record.mlflow_run)
            if record.strategy:
                strategy, is_centred = strategy_and_centring(record.strategy)
                self.session.tracker.set_tags(run, {"strategy": strategy, "center": str(is_centred)})
            self.session.tracker.end_run(run, MLFLOW_STATUS[status])
        self._delete_unneeded_tables()
        self._announce(record)

    def _delete_unneeded_tables(self) -> None:
        """Delete the checkpoints of ended trials, except the two that the conclusion scores."""
        needed = []
        if self.ledger.kind == "trial":
            needed = [self.ledger.trials[0], self.ledger.best()]
        for record in self.ledger.trials:
            if record.status != "running" and record not in needed:
                self.runner.folder(record.number).delete()

    def _announce(self, record: Trial) -> None:
        ended = len(self.ledger.trials) - len(self.ledger.unended())
        settings = record.settings(self.runner.settings)
        name = f"trial {record.number}"
        if self.ledger.kind == "repeat":
            name = f"trial {record.params['trial']} on seed {settings.seed}"
        outcome = record.error or f"score {record.score:.4f}"
        self.session.terminal.say(
            f"[{ended}/{self.total}] {name}, {settings.model.architecture} with "
            f"{settings.loss.name} at lr {settings.lr:g}: "
            f"{record.status} after {record.seconds:.0f} s, {outcome}"
        )
