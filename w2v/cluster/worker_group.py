"""Ray Train from the driver's side: start the workers, follow their progress, and stop them."""

from __future__ import annotations

import os
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING, Any

from w2v.cluster import ray_internals
from w2v.cluster.connection import KEEP_FREED_MEMORY
from w2v.cluster.credentials import secret_fetcher
from w2v.cluster.mailbox import Mailbox
from w2v.cluster.nodes import HANDOVER_SECONDS, WaitLimit, busy_node_problem, lost_node_problem
from w2v.config.settings import Settings
from w2v.errors import W2VError
from w2v.training.layout import Layout
from w2v.training.progress import Progress

if TYPE_CHECKING:
    from w2v.cluster.worker import AfterRound

NODE_CHECK_SECONDS = 3
"""How often the driver checks whether the cluster has lost a node."""
STOP_SECONDS = 60
"""How long the workers may take to finish their round and save it, when they are asked to stop."""


class WorkerGroup:
    """The Ray Train workers for one job.

    They start at once, so that they can import and compile while the driver prepares the job. They train once
    the driver posts an assignment to `mailbox`.
    """

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        mailbox: Mailbox,
        after_round: AfterRound | None = None,
        prefix: str = "",
    ) -> None:
        """Clear the mailbox of an earlier attempt's messages, and start the workers without waiting.

        `after_round` runs in the process of the first worker, so it must be picklable. `prefix` goes before
        the workers' names in the dashboard.
        """
        self.settings = settings
        self.layout = layout
        self.mailbox = mailbox
        mailbox.clear()
        self._fitted: futures.Future[None] = futures.Future()
        threading.Thread(target=self._fit, args=(after_round, prefix), name="w2v-fit", daemon=True).start()

    def follow(self, say: Callable[[str], None] = print) -> Iterator[Progress]:
        """Yield each new progress of the posted job, until it ends. `say` announces a lost or busy node."""
        lost_node_limit = WaitLimit(self.settings.ray.wait_seconds, say)
        busy_node_limit = WaitLimit(self.settings.ray.wait_seconds, say, HANDOVER_SECONDS)
        nodes_checked_at = time.monotonic()
        rounds_seen = None
        while True:
            # This is read first, or workers that end between the two reads would seem to have failed.
            workers_gone = self._fitted.done()
            progress, ended = self.mailbox.progress()
            if progress and (ended or progress.rounds != rounds_seen):
                rounds_seen = progress.rounds
                yield progress
            if ended:
                return
            if workers_gone:
                cause = str(self._fitted.exception() or "the workers ended").strip().splitlines()[-1]
                raise W2VError(f"Training failed, and train.max_failures is used up: {cause}")
            if time.monotonic() - nodes_checked_at > NODE_CHECK_SECONDS:
                nodes_checked_at = time.monotonic()
                lost_node = lost_node_problem(self.layout)
                lost_node_limit.check(lost_node)
                busy_node_limit.check(None if lost_node else busy_node_problem(self.layout))
            self.mailbox.pause()

    def stop(self, wait: bool = True) -> None:
        """Ask the workers to save a checkpoint after this round and end, or to end if they have no job yet.

        With `wait`, return only once Ray Train has released them, or after `STOP_SECONDS`. There is no wait
        if lost or busy nodes leave too little room for the workers.
        """
        if self._fitted.done():
            return
        self.mailbox.request_stop()
        if wait and not (lost_node_problem(self.layout) or busy_node_problem(self.layout)):
            futures.wait([self._fitted], STOP_SECONDS)

    def _fit(self, after_round: AfterRound | None, prefix: str) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="w2v-train-", ignore_cleanup_errors=True) as scratch:
                _trainer(self.settings, self.layout, self.mailbox, after_round, prefix, scratch).fit()
            self._fitted.set_result(None)
        except BaseException as error:
            traceback.print_exception(error)
            self._fitted.set_exception(error)


def _trainer(
    settings: Settings,
    layout: Layout,
    mailbox: Mailbox,
    after_round: AfterRound | None,
    prefix: str,
    scratch: str,
) -> Any:
    """Ray Train's trainer. It gets no checkpoints, so its storage is the local folder `scratch`."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from w2v.cluster.torch_backend import local_torch_config

    fetch_secrets = secret_fetcher()
    # Ray Train would count each minute of waiting for a lost node as a failure. `follow` limits that wait.
    os.environ[ray_internals.WORKER_START_SECONDS] = str(60 + settings.ray.wait_seconds)

    def work() -> None:
        from w2v.cluster.worker import ray_train_worker

        fetch_secrets()
        ray_train_worker(settings, layout.threads, mailbox, after_round, prefix)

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
            storage_path=scratch,
            worker_runtime_env={"env_vars": KEEP_FREED_MEMORY} if exchanges_on_cpus else {},
            failure_config=FailureConfig(max_failures=failures, controller_failure_limit=failures),  # type: ignore[call-arg]
        ),
    )
