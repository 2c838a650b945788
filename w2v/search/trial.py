"""The training of one trial, in a process that Ray Tune has started for it."""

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
from w2v.training.job import prepare_once, stored_job
from w2v.training.layout import Layout
from w2v.training.progress import Progress
from w2v.training.result import Result

OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class TrialRunner:
    """All that the trials of a search have in common, and the code that trains one."""

    settings: Settings
    """The settings that each trial applies its changes to."""
    layout: Layout
    objective: Objective
    state: Folder
    """The folder for the trials' checkpoints and results."""
    earlier: Folder | None = None
    """The folder that holds the tables of `train.init`."""
    kind: Kind = "trial"
    """Whether this runner trains trials or repeats. The two are numbered and stored separately."""

    def folder(self, number: int) -> Folder:
        """The folder that holds a trial's job and checkpoints."""
        return self.state / f"{self.kind}-{number:04}"

    def trained_settings(self, number: int, changes: dict[str, Any]) -> Settings:
        """A trial's settings, with the choices of its job if it stored one."""
        settings = self.settings.changed(changes)
        job = stored_job(self.folder(number))
        return settings.changed(job.settings.fixed_on_resume()) if job else settings

    def reported(self, number: int, changes: dict[str, Any]) -> Reported | None:
        """A finished trial's result on the reporting half. `changes` is its `Trial.resolved_changes`.

        The first call scores the trial's last checkpoint and stores the result, so that the checkpoint can
        be deleted. Returns None if there is neither a stored result nor a checkpoint.
        """
        name = f"{self.kind}-{number:04}.json"
        checkpoints = self.folder(number)
        if not self.state.has(name) and checkpoint_names(checkpoints):
            earlier = EarlierTables.load(self.earlier) if self.earlier else None
            settings = self.trained_settings(number, changes)
            result = Result.from_checkpoint(settings, self.objective.corpus, checkpoints, earlier)
            scores = self.objective.on_reporting_half(result.model)
            self.state.write_json(name, asdict(Reported(result.progress.seconds, scores)), durable=True)
        stored = self.state.read_json(name)
        return Reported(**stored) if stored else None

    def run(self, config: dict[str, Any]) -> None:
        """Train the trial whose `number` and `changes` are in `config`, and report each milestone to Tune.

        When ASHA stops the trial, `tune.report` raises `SystemExit`.
        """
        number, changes = config["number"], config["changes"]
        reporter = _MilestoneReporter(self.objective.milestones)
        try:
            # A trial saves a checkpoint by the clock and at its end, but not after each epoch.
            settings = self.settings.changed(changes | {"train.checkpoint_epochs": 0})
            folder = self.folder(number)
            job = prepare_once(settings, self.objective.corpus, self.layout, folder)
            assignment = Assignment(job, self.objective.corpus, self.earlier)
            train = self._train_here if self.layout.workers == 1 else self._train_on_workers
            progress = train(assignment, folder, f"{self.kind} {number}", reporter.report_all_but_last)
            self.reported(number, changes)
        except W2VError as error:
            reporter.report_failure(error)
        else:
            reporter.report_all(progress)

    def _train_here(
        self, assignment: Assignment, folder: Folder, name: str, on_progress: OnProgress
    ) -> Progress:
        """Train with one worker in this process, which Tune reuses, reading straight from the cache."""
        import torch

        from w2v.cluster.dashboard import Display
        from w2v.training.engine import Worker
        from w2v.training.fit import Trained, fit

        job, corpus = assignment.job, assignment.corpus
        objective = replace(self.objective, settings=job.settings)

        class ScoringDisplay(Display):
            def after_round(self, trained: Trained) -> None:
                super().after_round(trained)
                objective.score_milestones(trained)
                on_progress(trained.progress)

        worker = Worker(torch.device("cuda" if self.layout.gpu else "cpu"), self.layout.threads)
        observer = ScoringDisplay(name, job.plan, corpus.tokens)
        earlier = assignment.earlier_tables()
        progress = fit(job, corpus, worker, observer, earlier=earlier, checkpoints=folder).progress
        torch.cuda.empty_cache()  # other trials may share the GPU
        return progress

    def _train_on_workers(
        self, assignment: Assignment, folder: Folder, name: str, on_progress: OnProgress
    ) -> Progress:
        """Train on Ray Train workers. This process only follows them."""
        settings = assignment.job.settings
        objective = replace(self.objective, settings=settings)
        mailbox = Mailbox(folder)
        workers = WorkerGroup(settings, self.layout, mailbox, objective.score_milestones, f"{name}, ")
        try:
            mailbox.post_assignment(assignment)
            for progress in workers.follow():
                on_progress(progress)
        finally:
            workers.stop()
        return progress


class _MilestoneReporter:
    """The sender of one trial's scores to Tune. It reports each milestone once."""

    def __init__(self, milestones: int) -> None:
        self._milestones = milestones
        self._reported = 0
        self._started = time.monotonic()

    def report_all_but_last(self, progress: Progress) -> None:
        """Hold back the last milestone, at which ASHA would end the trial before its result is stored."""
        self._report_up_to(self._milestones - 1, progress)

    def report_all(self, progress: Progress) -> None:
        self._report_up_to(self._milestones, progress)

    def report_failure(self, error: W2VError) -> None:
        """Report the error as a result. Tune would retry an exception, and get the same error again."""
        self._report(self._milestones, float("nan"), error=str(error))

    def _report_up_to(self, milestone: int, progress: Progress) -> None:
        for score in progress.scores[self._reported : milestone]:
            self._reported += 1
            self._report(self._reported, score, strategy=progress.strategy, share=progress.done)

    def _report(self, milestone: int, score: float, **details: Any) -> None:
        seconds = time.monotonic() - self._started
        tune.report({"milestone": milestone, "score": score, "seconds": seconds, **details})
