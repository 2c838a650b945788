"""One trial, as Ray Tune runs it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from ray import tune

from w2v.cluster.mailbox import Job, Mailbox
from w2v.cluster.worker_group import WorkerGroup
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.search.comparison import Reported
from w2v.search.ledger import Kind
from w2v.search.objective import Objective
from w2v.training.checkpoint import checkpoint_names
from w2v.training.layout import Layout
from w2v.training.origin import Origin
from w2v.training.progress import Progress
from w2v.training.result import Result
from w2v.training.sizing import make_plan

Report = Callable[[Progress], None]


@dataclass(frozen=True)
class TrialRunner:
    settings: Settings
    layout: Layout
    objective: Objective
    state: Folder
    origin: Folder | None = None
    kind: Kind = "trial"

    def folder(self, number: int) -> Folder:
        return self.state / f"{self.kind}-{number:04}"

    def reported(self, number: int, changes: dict[str, Any]) -> Reported | None:
        """A finished trial on the reporting half. It outlasts the tables, without which it is None."""
        name = f"{self.kind}-{number:04}.json"
        if not self.state.has(name) and checkpoint_names(self.folder(number)):
            result = Result.from_checkpoint(
                self.settings.changed(changes), self.objective.corpus, self.folder(number)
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
            plan = make_plan(settings, corpus.length, corpus.vocab_size, self.layout.workers, self.layout.gpu)
            mailbox, name = Mailbox(self.folder(config["number"])), f"{self.kind} {config['number']}"
            train = self._here if self.layout.workers == 1 else self._on_workers
            progress = train(
                settings, Job(corpus, plan, self.origin), mailbox, name, lambda p: report(p, last - 1)
            )
            self.reported(config["number"], config["changes"])
        except W2VError as error:
            facts = {"error": str(error), "seconds": time.monotonic() - started}
            tune.report({"milestone": last, "score": float("nan")} | facts)
        else:
            report(progress, last)

    def _here(self, settings: Settings, job: Job, mailbox: Mailbox, name: str, report: Report) -> Progress:
        """A lone worker trains in the trial's own process, which Tune reuses, straight from the cache."""
        import torch

        from w2v.cluster.dashboard import Display
        from w2v.training.engine import Given, Worker
        from w2v.training.fit import Trained, fit

        objective = replace(self.objective, settings=settings)

        class Scoring(Display):
            def after_round(self, trained: Trained) -> None:
                super().after_round(trained)
                objective(trained)
                report(trained.progress)

        worker = Worker(torch.device("cuda" if self.layout.gpu else "cpu"), self.layout.threads)
        trained = fit(
            settings,
            job.corpus,
            worker,
            Scoring(name, job),
            plan=job.plan,
            checkpoints=mailbox.folder,
            given=Given(origin=Origin.load(job.origin)),
        )
        progress = trained.progress
        del trained
        torch.cuda.empty_cache()  # for the trials that share the card
        return progress

    def _on_workers(
        self, settings: Settings, job: Job, mailbox: Mailbox, name: str, report: Report
    ) -> Progress:
        workers = WorkerGroup(
            settings, self.layout, mailbox, replace(self.objective, settings=settings), f"{name}, "
        )
        try:
            mailbox.post_job(job)
            for progress in workers.follow():
                report(progress)
        finally:
            workers.stop()
        return progress
