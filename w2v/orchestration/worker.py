"""What one worker does: restore, train, checkpoint, and keep the driver informed."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict

import numpy as np
import torch
import torch.distributed as dist

from w2v.errors import W2VError
from w2v.orchestration.job import Job, Mailbox
from w2v.settings import Settings
from w2v.training.checkpoint import CheckpointWriter, load_checkpoint
from w2v.training.engine import Engine, Place
from w2v.training.local import Trained
from w2v.training.loop import Watcher, make_engine, train
from w2v.training.plan import Round
from w2v.training.progress import Progress

AUTO_SECONDS = 30
"""Where an epoch takes a second or two, saving each one would cost more than it could ever save."""
REPORT_SECONDS = 0.5
Milestone = Callable[[Trained], None]
"""Called after each round on the first worker. A search scores the tables in it now and then."""


class Checkpointer(Watcher):
    def __init__(self, settings: Settings, mailbox: Mailbox, milestone: Milestone | None = None) -> None:
        self.settings, self.milestone = settings, milestone
        self.writer = CheckpointWriter(mailbox.folder)
        self._saved_at = time.monotonic()

    def after_round(self, engine: Engine, progress: Progress, round_: Round, last: bool) -> None:
        if self.milestone:
            self.milestone(Trained.of(engine, self.settings, progress))
        epochs, seconds = self.settings.train.checkpoint_epochs, self.settings.train.checkpoint_seconds
        age = time.monotonic() - self._saved_at
        if epochs == "auto":
            by_epoch = round_.epoch == 0 or age >= AUTO_SECONDS
        else:
            by_epoch = epochs > 0 and (round_.epoch + 1) % epochs == 0
        if last or (round_.ends_epoch and by_epoch) or 0 < seconds <= age:
            self.writer.save(progress, {name: value.cpu().numpy() for name, value in engine.state().items()})
            self._saved_at = time.monotonic()


class Reporter(Checkpointer):
    """Also talks to the driver, from a thread, so that slow storage never holds up a round."""

    def __init__(self, settings: Settings, mailbox: Mailbox, milestone: Milestone | None) -> None:
        super().__init__(settings, mailbox, milestone)
        self.mailbox, self._stop = mailbox, False
        self._unposted: list[Progress] = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._talk, daemon=True)
        self._thread.start()

    def wants_stop(self) -> bool:
        return self._stop

    def after_round(self, engine: Engine, progress: Progress, round_: Round, last: bool) -> None:
        super().after_round(engine, progress, round_, last)
        if not self._unposted:
            self._unposted.append(copy.deepcopy(progress))

    def close(self) -> None:
        self._ended.set()
        self._thread.join()
        self.writer.wait()

    def _talk(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            self._stop = self.mailbox.stop_requested()
            if self._unposted:
                self.mailbox.post_progress(asdict(self._unposted.pop()), ended=False)


def ray_train_worker(settings: Settings, threads: int, mailbox: Mailbox, milestone: Milestone | None) -> None:
    """Errors that a retry would only repeat go to the driver. Ray Train retries the rest."""
    import ray.train.torch

    from w2v.orchestration.feed import feed

    place = Place(ray.train.torch.get_device(), threads, dist.get_rank(), dist.get_world_size())
    try:
        if settings.engine == "fused" and place.device.type == "cpu":  # compile while the corpus is encoded
            make_engine(settings, np.ones(2, np.int64), Place())
        job = mailbox.await_job()
        reporter = Reporter(settings, mailbox, milestone) if place.rank == 0 else None
        try:
            progress = continue_job(
                settings, job, place, mailbox, reporter or Watcher(),
                lambda first: feed(job.corpus, job.plan, place.rank, first, place.device.type != "cpu"),
            )  # fmt: skip
        finally:
            if reporter:
                reporter.close()
        if reporter:
            mailbox.post_progress(asdict(progress), ended=True)
    except W2VError as error:
        mailbox.post_error(error)


def continue_job(
    settings: Settings,
    job: Job,
    place: Place,
    mailbox: Mailbox,
    watcher: Watcher,
    feed_from: Callable[[int], Iterable[np.ndarray]],
) -> Progress:
    """Train from the latest checkpoint, or from the start."""
    engine, progress = make_engine(settings, job.corpus.counts(), place), Progress()
    if checkpoint := load_checkpoint(mailbox.folder):
        progress = checkpoint[0]
        engine.restore({name: torch.from_numpy(array) for name, array in checkpoint[1].items()})
    del checkpoint
    if place.workers > 1:
        rounds = torch.tensor([progress.rounds, -progress.rounds], device=place.device)
        dist.all_reduce(rounds, dist.ReduceOp.MAX)
        if rounds.sum():
            raise RuntimeError("The workers found different checkpoints")
    train(engine, settings, job.plan, place, feed_from(progress.rounds), progress, watcher)
    return progress
