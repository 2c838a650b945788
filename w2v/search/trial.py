"""One trial, as Ray Tune runs it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from ray import tune

from w2v.cluster.mailbox import Assignment, Mailbox
from w2v.cluster.worker_group import WorkerGroup
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.search.comparison import Reported
from w2v.search.ledger import Kind
from w2v.search.objective import Objective
from w2v.training.checkpoint import checkpoint_names
from w2v.training.earlier import EarlierTables
from w2v.training.job import Job, prepare
from w2v.training.layout import Layout
from w2v.training.progress import Progress
from w2v.training.result import Result

JOB_FILE = "prepared.json"
Report = Callable[[Progress], None]


@dataclass(frozen=True)
class TrialRunner:
    settings: Settings
    layout: Layout
    objective: Objective
    state: Folder
    earlier: Folder | None = None
    """The folder that holds the tables of `train.init`."""
    kind: Kind = "trial"

    def folder(self, number: int) -> Folder:
        return self.state / f"{self.kind}-{number:04}"

    def reported(self, number: int, changes: dict[str, Any]) -> Reported | None:
        """A finished trial on the reporting half. It outlasts the tables, without which it is None."""
        name = f"{self.kind}-{number:04}.json"
        if not self.state.has(name) and checkpoint_names(self.folder(number)):
            earlier = EarlierTables.load(self.earlier) if self.earlier else None
            result = Result.from_checkpoint(
                self.settings.changed(changes), self.objective.corpus, self.folder(number), earlier
            )
            scores = self.objective.on_reporting_half(result.model)
            self.state.write_json(name, asdict(Reported(result.progress.seconds, scores)), durable=True)
        return Reported(**saved) if (saved := self.state.read_json(name)) else None

    def run(self, config: dict[str, Any]) -> None:
        """Reports each milestone. `tune.report` raises `SystemExit` when ASHA stops the trial."""
        started, reported = time.monotonic(), 0

        def report(progress: Progress, most: int) -> None:
            nonlocal reported
            while reported < min(len(progress.scores), most):
                reported += 1
                facts = {"strategy": progress.strategy, "seconds": time.monotonic() - started}
                tune.report({"milestone": reported, "score": progress.scores[reported - 1]} | facts)

        last, corpus = self.objective.milestones, self.objective.corpus
        try:
            # The final checkpoint is the trial's model. Those between are by time alone.
            settings = self.settings.changed(config["changes"] | {"train.checkpoint_epochs": 0})
            mailbox, name = Mailbox(self.folder(config["number"])), f"{self.kind} {config['number']}"
            assignment = Assignment(self._job(settings, mailbox.folder), corpus, self.earlier)
            train = self._here if self.layout.workers == 1 else self._on_workers
            progress = train(assignment, mailbox, name, lambda progress: report(progress, last - 1))
            self.reported(config["number"], config["changes"])
        except W2VError as error:
            facts = {"error": str(error), "seconds": time.monotonic() - started}
            tune.report({"milestone": last, "score": float("nan")} | facts)
        else:
            report(progress, last)

    def _job(self, settings: Settings, folder: Folder) -> Job:
        """Prepare a trial's job, or take the one that it stored before it was cut off."""
        stored = folder.read_json(JOB_FILE)
        if stored is None:
            folder.delete()  # a checkpoint without its job cannot be placed in the data
        job = prepare(settings, self.objective.corpus, self.layout, resumed=stored and Job.from_json(stored))
        folder.write_json(JOB_FILE, job.to_json(), durable=True)
        return job

    def _here(self, assignment: Assignment, mailbox: Mailbox, name: str, report: Report) -> Progress:
        """A lone worker trains in the trial's own process, which Tune reuses, straight from the cache."""
        import torch

        from w2v.cluster.dashboard import Display
        from w2v.training.engine import Worker
        from w2v.training.fit import Trained, fit

        job, corpus = assignment.job, assignment.corpus
        objective = replace(self.objective, settings=job.settings)

        class Scoring(Display):
            def after_round(self, trained: Trained) -> None:
                super().after_round(trained)
                objective(trained)
                report(trained.progress)

        worker = Worker(torch.device("cuda" if self.layout.gpu else "cpu"), self.layout.threads)
        observer, earlier = Scoring(name, job.plan, corpus.tokens), assignment.earlier_tables()
        trained = fit(job, corpus, worker, observer, earlier=earlier, checkpoints=mailbox.folder)
        progress = trained.progress
        del trained
        torch.cuda.empty_cache()  # for the trials that share the GPU
        return progress

    def _on_workers(self, assignment: Assignment, mailbox: Mailbox, name: str, report: Report) -> Progress:
        settings = assignment.job.settings
        workers = WorkerGroup(
            settings, self.layout, mailbox, replace(self.objective, settings=settings), f"{name}, "
        )
        try:
            mailbox.post_assignment(assignment)
            for progress in workers.follow():
                report(progress)
        finally:
            workers.stop()
        return progress
