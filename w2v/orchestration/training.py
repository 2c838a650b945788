"""A run's training stage: fit the workers to the cluster, hand them the job, and follow their progress."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from w2v.cluster.mailbox import Assignment, Mailbox
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.curve import CurveScorer
from w2v.errors import SettingsError
from w2v.orchestration.publishing import write_config
from w2v.orchestration.session import Session
from w2v.training.checkpoint import saved_rounds
from w2v.training.job import Job, prepare, prepare_once
from w2v.training.layout import Layout, check_memory, fit_layout
from w2v.training.plan import Plan
from w2v.training.progress import Progress, TrainingBar, lines_of
from w2v.training.result import Result

if TYPE_CHECKING:
    from w2v.cluster.worker_group import WorkerGroup

LOG_SECONDS = 3
"""The time between batches of points sent to MLflow, whose work takes CPU time from a local run."""


class TrainingStage:
    """The workers of a run. Leaving the context ends them, and without an error marks the run finished."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.layout: Layout = fit_layout(session.settings, session.nodes, session.folder.record.workers)
        if self.layout.notice:
            session.terminal.say(self.layout.notice)
        # Workers import and compile while the corpus is encoded. On a shared cluster they start afterwards,
        # since they would hold the cores that encoding needs. So do those that score, which need the corpus.
        starts_early = session.cluster.private and not session.settings.evaluation.every
        self._workers = self._start_workers() if starts_early else None

    def __enter__(self) -> TrainingStage:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        session = self.session
        # Ray Train's thread must end before Ray does, or it crashes the process's next job.
        if self._workers:
            with suppress(OSError):
                self._workers.stop(wait=not isinstance(error, KeyboardInterrupt))
        if error is None:  # the model is saved, so the checkpoints can go
            session.folder.remember(finished=True)
            session.folder.state.delete()

    def train(self, corpus: EncodedCorpus, is_scored: bool = True) -> Result:
        """Prepare the job, or take the stored one, and have the workers train it. Ctrl-C saves first.

        `is_scored` says that the run's scores are to be this model's, and not those of a second one.
        """
        session = self.session
        layout = self.layout = self._layout_for(corpus)
        check_memory(session.settings, corpus.vocab_size, layout, session.nodes)
        stored = session.folder.record.job
        resumed, rounds = Job.from_json(stored) if stored else None, saved_rounds(session.folder.state)
        job = prepare(session.settings, corpus, layout, resumed=resumed, saved_rounds=rounds)
        settings = job.settings
        session.warn_of_idle_settings([settings])

        assignment = Assignment(job, corpus, session.share_earlier_tables(corpus))
        scorer = CurveScorer.of(settings, corpus, session.benchmarks) if is_scored else None
        workers = self._workers = self._workers or self._start_workers(scorer)
        with _resumable(session, workers):
            session.track(f"{settings.model.architecture}-{settings.loss.name}", settings.to_dict(), corpus)
            session.folder.remember(job=job.to_json(), workers=layout.workers)
            workers.mailbox.post_assignment(assignment)
            write_config(session.folder.path / "config.yaml", settings.to_dict())
            session.terminal.say(f"Training: {job}, {layout}")
            if max(1, job.plan.first_round) <= rounds < len(job.plan):
                session.terminal.say(_where_resumed(job.plan, rounds))
            self._follow(workers, job.plan.epochs, corpus.tokens)
        return session.result(settings, corpus, session.folder.state)

    def train_for_scoring(self, result: Result, corpus: EncodedCorpus) -> Result:
        """Train as for `result`, on the corpus with a holdout."""
        assert self._workers
        self._workers.stop()  # the new workers need their cores
        self.session.terminal.say("Training a second model without the held-out data, to score it")
        return train_aside(self.session, result.settings.with_holdout(), corpus, self.layout, "scoring")

    def _layout_for(self, corpus: EncodedCorpus) -> Layout:
        """The layout, without any CPU nodes that `auto` would take but that would slow this job down."""
        session, offered = self.session, self.layout
        is_as_before = offered.workers == session.folder.record.workers
        if session.settings.train.workers != "auto" or offered.workers == 1 or offered.gpu or is_as_before:
            return offered
        from w2v.training.forecast import fastest_layout  # imports numba

        fastest = fastest_layout(session.settings, corpus, session.nodes, offered.workers)
        if fastest.workers < offered.workers:
            session.terminal.say(
                f"The cluster has room for {offered}, but this job is expected to end sooner on {fastest}. "
                f"To use them all anyway, set train.workers={offered.workers}."
            )
        return replace(fastest, notice=offered.notice)

    def _start_workers(self, scorer: CurveScorer | None = None) -> WorkerGroup:
        from w2v.cluster.nodes import await_free  # these import Ray
        from w2v.cluster.worker_group import WorkerGroup

        if not self.session.cluster.private:
            await_free(self.layout, self.session.settings, self.session.terminal.say)
        return WorkerGroup(self.session.settings, self.layout, Mailbox(self.session.folder.state), scorer)

    def _follow(self, workers: WorkerGroup, epochs: int, tokens: int) -> None:
        """Show the workers' progress, and log it to MLflow, until they have finished."""
        logged_at, logged_scores = -math.inf, 0
        with TrainingBar(self.session.terminal, epochs, tokens) as bar:
            for progress in workers.follow(self.session.terminal.say):
                bar.show(progress)
                logged_scores = _log_scores(self.session, progress, logged_scores)
                if progress.done == 1 or time.monotonic() - logged_at > LOG_SECONDS:
                    self._log_curves(progress, epochs, tokens)
                    logged_at = time.monotonic()

    def _log_curves(self, progress: Progress, epochs: int, tokens: int) -> None:
        """Log the points that MLflow does not have yet. A step of MLflow's is a token trained."""
        session, history = self.session, progress.history(epochs, tokens)
        assert session.run
        points = []
        for index, epoch in enumerate(history["epoch"]):
            step = round(epoch * tokens)
            if step > session.folder.record.logged:
                points.append((step, {name: curve[index] for name, curve in history.items()}))
        if not points:
            return
        last_step, last_values = points[-1]
        if self.layout.workers > 1:
            last_values.update(rows_sent=progress.rows_sent, bytes_sent=progress.bytes_sent)
            last_values.update(exchange_share=progress.exchange_seconds / progress.seconds)
        session.tracker.log_metrics(session.run, list(points))
        session.folder.remember(durable=False, logged=last_step)


def train_aside(
    session: Session, settings: Settings, corpus: EncodedCorpus, layout: Layout, name: str
) -> Result:
    """Train a further model of a run or a search, whose curves are not logged.

    Its job and its checkpoints are in the folder `name` of the session's state, so it resumes too.
    """
    from w2v.cluster.nodes import await_free  # these import Ray
    from w2v.cluster.worker_group import WorkerGroup

    folder = session.folder.state / name
    job = prepare_once(settings, corpus, layout, folder)
    assignment = Assignment(job, corpus, session.share_earlier_tables(corpus))
    if not session.cluster.private:
        await_free(layout, settings, session.terminal.say)
    scorer = CurveScorer.of(job.settings, corpus, session.benchmarks)
    workers = WorkerGroup(job.settings, layout, Mailbox(folder), scorer, f"{name}, ")
    logged = 0
    bar = TrainingBar(session.terminal, job.plan.epochs, corpus.tokens)
    try:
        with _resumable(session, workers), bar:
            workers.mailbox.post_assignment(assignment)
            for progress in workers.follow(session.terminal.say):
                bar.show(progress)
                logged = _log_scores(session, progress, logged)
    except Exception:
        workers.stop()
        raise
    workers.stop()
    return session.result(job.settings, corpus, folder)


def _where_resumed(plan: Plan, rounds: int) -> str:
    """A sentence on the place at which training goes on after this many rounds."""
    sentence = f"Resuming at epoch {plan[rounds].done[0] * plan.epochs:.1f} of {plan.epochs}"
    earlier_workers = plan.workers_before(rounds)
    if earlier_workers != plan.workers:
        sentence += f", with train.workers={plan.workers} instead of {earlier_workers}"
    return sentence


def _log_scores(session: Session, progress: Progress, logged: int) -> int:
    """Log the points of `Progress.curve` past the first `logged`, by epoch. Returns their new number."""
    assert session.run
    for name, by_scorer in lines_of(progress.curve[logged:]).items():
        for scorer, points in by_scorer.items():
            metrics = [(int(epoch), {f"curve/{scorer}/{name}": value}) for epoch, value in points]
            session.tracker.log_metrics(session.run, list(metrics))
    return len(progress.curve)


@contextmanager
def _resumable(session: Session, workers: WorkerGroup) -> Iterator[None]:
    """Save a checkpoint on Ctrl-C, and say how to go on without nodes that were waited for in vain."""
    from w2v.cluster.nodes import WaitedInVain, room_for_workers  # this imports Ray

    try:
        yield
    except KeyboardInterrupt:
        session.terminal.say("Saving a checkpoint. Press Ctrl-C again to stop without one.")
        workers.stop()
        raise
    except WaitedInVain as error:
        room = room_for_workers(workers.layout)
        fewer = [f"train.workers={room}"] if 0 < room < workers.layout.workers else []
        raise SettingsError(f"{error} To go on, {session.folder.how_to_resume(*fewer)}") from None
