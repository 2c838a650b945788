"""Ray Train from the driver's side: start the workers, hand them the job, follow it."""

from __future__ import annotations

import os
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from w2v.cluster import ray_internals
from w2v.cluster.connection import KEEP_FREED_MEMORY
from w2v.cluster.mailbox import Mailbox
from w2v.cluster.nodes import Patience, lacking
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.io import addresses
from w2v.training.layout import Layout
from w2v.training.progress import Progress

NODE_SECONDS = 3
"""Between looks at whether the cluster has lost a node."""
STOP_SECONDS = 60
"""Allowed for workers to finish their round and save it, when asked to stop."""


class WorkerGroup:
    """Ray Train workers for one job. They start at once: they import and compile while it is prepared."""

    def __init__(
        self, settings: Settings, layout: Layout, mailbox: Mailbox, milestone: Any = None, prefix: str = ""
    ) -> None:
        """`prefix` goes before the workers' names in the dashboard."""
        self.settings, self.layout, self.mailbox = settings, layout, mailbox
        mailbox.clear()
        self._fitted: Future[None] = Future()
        arguments = settings, layout, milestone, prefix
        threading.Thread(target=self._fit, args=arguments, name="w2v-fit", daemon=True).start()

    def follow(self, say: Callable[[str], None] = print) -> Iterator[Progress]:
        """The progress of the job that was posted, up to the last."""
        seen, patience, looked_at = None, Patience(self.settings.ray.wait_seconds, say), time.monotonic()
        while True:
            over = self._fitted.done()
            progress, ended = self.mailbox.progress()
            if progress and (ended or progress.rounds != seen):
                seen = progress.rounds
                yield progress
            if ended:
                return
            if over:
                cause = str(self._fitted.exception() or "the workers ended").strip().splitlines()[-1]
                raise W2VError(f"Training failed, and train.max_failures is used up: {cause}")
            if time.monotonic() - looked_at > NODE_SECONDS:
                looked_at = time.monotonic()
                patience.bear(lacking(self.layout))
            self.mailbox.pause()

    def stop(self, wait: bool = True) -> None:
        """Ask for a checkpoint after this round, or for no training if there is no job yet."""
        if not self._fitted.done():
            self.mailbox.request_stop()
            if wait and not lacking(self.layout):
                self.join()

    def join(self) -> None:
        """Wait for Ray Train to release the workers."""
        wait([self._fitted], STOP_SECONDS)

    def _fit(self, settings: Settings, layout: Layout, milestone: Any, prefix: str) -> None:
        try:
            _trainer(settings, layout, self.mailbox, milestone, prefix).fit()
            self._fitted.set_result(None)
        except BaseException as error:
            traceback.print_exception(error)
            self._fitted.set_exception(error)


def _trainer(settings: Settings, layout: Layout, mailbox: Mailbox, milestone: Any, prefix: str) -> Any:
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from w2v.cluster.torch_backend import local_torch_config

    passwords = dict(addresses.known)
    # Ray Train would give up on a lost node after a minute for each failure allowed. `follow` decides that.
    os.environ[ray_internals.WORKER_START_SECONDS] = str(60 + settings.ray.wait_seconds)

    def work() -> None:
        from w2v.cluster.worker import ray_train_worker

        addresses.known.update(passwords)
        ray_train_worker(settings, layout.threads, mailbox, milestone, prefix)

    exchanges_on_cpus = layout.workers > 1 and not layout.gpu
    failures = settings.train.max_failures
    return TorchTrainer(
        work,
        torch_config=local_torch_config("nccl" if layout.gpu else "gloo"),
        scaling_config=ScalingConfig(
            num_workers=layout.workers,
            use_gpu=layout.gpu,
            resources_per_worker=layout.resources,
            placement_strategy="PACK" if layout.gpu else "SPREAD",
        ),
        run_config=RunConfig(  # type: ignore[call-arg]  # Ray's annotations name its older API
            # A name used before would make Ray Train resume on its own.
            name=f"w2v-{settings.model.architecture}-{uuid.uuid4().hex[:8]}",
            storage_filesystem=mailbox.folder.filesystem,
            storage_path=mailbox.folder.path,
            worker_runtime_env={"env_vars": KEEP_FREED_MEMORY} if exchanges_on_cpus else {},
            failure_config=FailureConfig(max_failures=failures, controller_failure_limit=failures),  # type: ignore[call-arg]
        ),
    )
