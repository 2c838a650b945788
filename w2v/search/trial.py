"""One trial, as Ray Tune runs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ray import tune

from w2v.cluster.mailbox import Job, Mailbox
from w2v.cluster.worker_group import WorkerGroup
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.search.objective import Objective
from w2v.training.layout import Layout
from w2v.training.progress import Progress
from w2v.training.sizing import make_plan

Report = Callable[[Progress], None]


@dataclass(frozen=True)
class TrialRunner:
    settings: Settings
    layout: Layout
    objective: Objective
    state: Folder

    def folder(self, number: int) -> Folder:
        return self.state / f"trial-{number:04}"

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
            plan = make_plan(settings, corpus.length, corpus.vocab_size, self.layout.workers, self.layout.gpu)
            mailbox = Mailbox(self.folder(config["number"]))
            train = self._here if self.layout.workers == 1 else self._on_workers
            progress = train(settings, Job(corpus, plan), mailbox, lambda p: report(p, last - 1))
        except W2VError as error:
            facts = {"error": str(error), "seconds": time.monotonic() - started}
            tune.report({"milestone": last, "score": float("nan")} | facts)
        else:
            report(progress, last)

    def _here(self, settings: Settings, job: Job, mailbox: Mailbox, report: Report) -> Progress:
        """A lone worker trains in the trial's own process, which Tune reuses, straight from the cache."""
        import torch

        from w2v.training.engine import Worker
        from w2v.training.fit import Observer, Trained, fit

        objective = self.objective

        class Scoring(Observer):
            def after_round(self, trained: Trained) -> None:
                objective(trained)
                report(trained.progress)

        worker = Worker(torch.device("cuda" if self.layout.gpu else "cpu"), self.layout.threads)
        trained = fit(settings, job.corpus, worker, Scoring(), plan=job.plan, checkpoints=mailbox.folder)
        return trained.progress

    def _on_workers(self, settings: Settings, job: Job, mailbox: Mailbox, report: Report) -> Progress:
        workers = WorkerGroup(settings, self.layout, mailbox, self.objective)
        try:
            mailbox.post_job(job)
            for progress in workers.follow():
                report(progress)
        finally:
            workers.stop()
        return progress
