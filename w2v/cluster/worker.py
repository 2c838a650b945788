"""What a Ray Train worker does: wait for its job, train it, and keep the driver informed."""

import copy
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Self

import numpy as np
import ray.train.torch
import torch.distributed as dist

from w2v.cluster.dashboard import Display
from w2v.cluster.feed import feed
from w2v.cluster.mailbox import Assignment, Mailbox
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.fit import Observer, Trained, fit, make_engine
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress

REPORT_SECONDS = 0.5
"""How often the first worker posts its progress, and looks for a request to stop."""
AfterRound = Callable[[Trained], None]


class Reporter(Observer):
    """The first worker's observer. It calls the callbacks after each round, and talks to the driver.

    A thread does the talking, so that slow storage never holds up a round.
    """

    def __init__(self, mailbox: Mailbox, *callbacks: AfterRound | None) -> None:
        self._mailbox = mailbox
        self._callbacks = [callback for callback in callbacks if callback]
        self._stop_requested = False
        self._unposted: list[Progress] = []  # at most one, which the thread takes out
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._talk, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def wants_stop(self) -> bool:
        return self._stop_requested

    def after_round(self, trained: Trained) -> None:
        for callback in self._callbacks:
            callback(trained)
        if not self._unposted:
            self._unposted.append(copy.deepcopy(trained.progress))

    def _talk(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            with suppress(OSError):  # training goes on through an outage of the storage, and so does this
                self._stop_requested = self._mailbox.stop_requested()
                if self._unposted:
                    self._mailbox.post_progress(asdict(self._unposted.pop()), ended=False)


def ray_train_worker(
    settings: Settings, threads: int, mailbox: Mailbox, after_round: AfterRound | None, prefix: str
) -> None:
    """The main function of each worker. `WorkerGroup` describes `mailbox`, `after_round` and `prefix`.

    `settings` only serve to compile the kernel early. The worker trains with those of its assignment.

    A `W2VError` goes to the driver, since a retry would only repeat it. Ray Train retries after any other.
    """
    worker = Worker(ray.train.torch.get_device(), threads, dist.get_rank(), dist.get_world_size())
    try:
        if settings.window_kernel and worker.device.type == "cpu":
            # An engine for two words compiles the kernel, while the driver is still encoding the corpus.
            early = settings.changed({"model.sample": 0, "train.epochs": 1})
            make_engine(
                early, Lexicon.of(early, ArrayCorpus(np.zeros(0, np.int32), np.ones(2, np.int64))), Worker()
            )
        assignment = mailbox.await_assignment()
        if assignment is None:
            return
        display = Display(f"{prefix}worker {worker.rank}", assignment.job.plan, assignment.corpus.tokens)
        if worker.rank == 0:
            with Reporter(mailbox, display.after_round, after_round) as reporter:
                progress = _train(assignment, worker, reporter, mailbox)
            mailbox.post_progress(asdict(progress), ended=True)
        else:
            _train(assignment, worker, display, mailbox)
    except W2VError as error:
        mailbox.post_error(error)


def _train(assignment: Assignment, worker: Worker, observer: Observer, mailbox: Mailbox) -> Progress:
    job, corpus = assignment.job, assignment.corpus
    rounds = partial(feed, corpus, job.plan, worker)
    earlier = assignment.earlier_tables()
    trained = fit(job, corpus, worker, observer, earlier=earlier, feed=rounds, checkpoints=mailbox.folder)
    return trained.progress
