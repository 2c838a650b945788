"""A run's training stage: fit the workers to the cluster, hand them the job, show and log their progress."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from w2v.cluster.mailbox import Assignment, Mailbox
from w2v.corpus.encoded import EncodedCorpus
from w2v.orchestration.publishing import write_config
from w2v.orchestration.session import Session
from w2v.training.job import Job, prepare
from w2v.training.layout import Layout, check_memory, fit_layout
from w2v.training.progress import Progress
from w2v.training.result import Result

if TYPE_CHECKING:
    from w2v.cluster.worker_group import WorkerGroup

LOG_SECONDS = 3
"""Between batches of points sent to MLflow, whose work takes CPU time from a local run."""


class TrainingStage:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.layout: Layout = fit_layout(session.folder.with_its_workers(session.settings), session.nodes)
        if self.layout.notice:
            session.terminal.say(self.layout.notice)
        # On a shared cluster they would idle on cores that encoding needs.
        self._workers = self._start() if session.cluster.private else None

    def __enter__(self) -> TrainingStage:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """Whatever went wrong, leave no worker behind. Once the model is saved, the checkpoints can go."""
        session = self.session
        if self._workers and not session.cluster.private:  # a private cluster's workers end with it
            with suppress(OSError):
                self._workers.stop(wait=not isinstance(error, KeyboardInterrupt))
        if error is None:
            session.folder.remember(finished=True)
            session.folder.state.delete()

    def _start(self) -> WorkerGroup:
        from w2v.cluster.nodes import await_free  # these import Ray
        from w2v.cluster.worker_group import WorkerGroup

        if not self.session.cluster.private:
            await_free(self.layout, self.session.settings, self.session.terminal.say)
        return WorkerGroup(self.session.settings, self.layout, Mailbox(self.session.folder.state))

    def train(self, corpus: EncodedCorpus) -> Result:
        session, layout, terminal = self.session, self.layout, self.session.terminal
        check_memory(session.settings, corpus.vocab_size, layout, session.nodes)
        record = session.folder.record
        job = prepare(
            session.settings, corpus, layout, resumed=Job.from_json(record.job) if record.job else None
        )
        settings = job.settings
        session.warn_of_idle_settings([settings])

        earlier = session.share_earlier_tables(corpus)
        workers = self._workers = self._workers or self._start()
        try:
            session.track(f"{settings.model.architecture}-{settings.loss.name}", settings.to_dict(), corpus)
            session.folder.remember(job=job.to_json(), workers=layout.workers)
            workers.mailbox.post_assignment(Assignment(job, corpus, earlier))
            write_config(session.folder.path / "config.yaml", settings.to_dict())
            terminal.say(f"Training: {settings.model.architecture}, {settings.engine} engine, {layout}")
            logged = record.logged
            logged_at = -math.inf
            for progress in workers.follow(terminal.say):
                terminal.status(progress.bar(job.plan.epochs, corpus.tokens), progress.done == 1)
                if progress.done == 1 or time.monotonic() - logged_at > LOG_SECONDS:
                    logged, logged_at = self._log_curves(progress, logged, corpus.tokens), time.monotonic()
        except KeyboardInterrupt:
            terminal.say("Saving a checkpoint. Press Ctrl-C again to stop without one.")
            workers.stop()
            raise
        return session.result(settings, corpus, session.folder.state)

    def _log_curves(self, progress: Progress, logged: int, tokens: int) -> int:
        """Log the points past step `logged`, and return the last step. A step is a token trained."""
        assert self.session.run
        history = progress.history(self.session.settings.train.epochs, tokens)
        curves = zip(history["epoch"], history["loss"], history["tokens_per_second"], strict=True)
        points = [
            (round(epoch * tokens), {"loss": loss, "tokens_per_second": speed, "epoch": epoch})
            for epoch, loss, speed in curves
            if round(epoch * tokens) > logged
        ]
        if not points:
            return logged
        if self.layout.workers > 1:
            points[-1][1].update(rows_sent=progress.rows_sent, bytes_sent=progress.bytes_sent)
            points[-1][1].update(exchange_share=progress.exchange_seconds / progress.seconds)
        self.session.tracker.log_metrics(self.session.run, list(points))
        self.session.folder.remember(durable=False, logged=points[-1][0])
        return points[-1][0]
