"""What a Ray Train worker does: wait for the job, fit it, and keep the driver informed."""

import copy
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from typing import Self

import numpy as np
import torch.distributed as dist

from w2v.cluster.dashboard import Display
from w2v.cluster.mailbox import Mailbox
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.training.engine import Worker
from w2v.training.fit import Observer, Trained, fit, make_engine
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress

REPORT_SECONDS = 0.5
Milestone = Callable[[Trained], None]
"""Called after each round on the first worker. A search scores the tables in it now and then."""


class Reporter(Observer):
    """Talks to the driver from a thread, so that slow storage never holds up a round."""

    def __init__(self, mailbox: Mailbox, *callbacks: Milestone | None) -> None:
        self.mailbox, self.callbacks, self._stop = mailbox, callbacks, False
        self._unposted: list[Progress] = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._talk, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def wants_stop(self) -> bool:
        return self._stop

    def after_round(self, trained: Trained) -> None:
        for callback in filter(None, self.callbacks):
            callback(trained)
        if not self._unposted:
            self._unposted.append(copy.deepcopy(trained.progress))

    def _talk(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            with suppress(OSError):  # training goes on through an outage of the storage, and so does this
                self._stop = self.mailbox.stop_requested()
                if self._unposted:
                    self.mailbox.post_progress(asdict(self._unposted.pop()), ended=False)


def ray_train_worker(
    settings: Settings, threads: int, mailbox: Mailbox, milestone: Milestone | None, prefix: str
) -> None:
    """Errors that a retry would only repeat go to the driver. Ray Train retries the rest."""
    import ray.train.torch

    from w2v.cluster.feed import feed

    worker = Worker(ray.train.torch.get_device(), threads, dist.get_rank(), dist.get_world_size())
    on_gpu = worker.device.type != "cpu"
    try:
        if settings.window_kernel and not on_gpu:  # compile while the corpus is encoded
            make_engine(settings, Lexicon.of_counts(settings, np.ones(2, np.int64)), Worker())
        if (assignment := mailbox.await_assignment()) is None:
            return
        job, corpus = assignment.job, assignment.corpus
        display = Display(f"{prefix}worker {worker.rank}", job.plan, corpus.tokens)
        reporter = Reporter(mailbox, display.after_round, milestone) if worker.rank == 0 else None
        with reporter or nullcontext():
            trained = fit(
                job,
                corpus,
                worker,
                reporter or display,
                earlier=assignment.earlier_tables(),
                feed=partial(feed, corpus, job.plan, worker.rank, on_gpu=on_gpu),
                checkpoints=mailbox.folder,
            )
        if worker.rank == 0:
            mailbox.post_progress(asdict(trained.progress), ended=True)
    except W2VError as error:
        mailbox.post_error(error)
