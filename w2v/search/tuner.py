"""Ray Tune, set up to run a search's trials side by side and to stop the weak ones with ASHA."""

import math
import os
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from w2v.cluster.credentials import secret_fetcher
from w2v.config.tune import TuneSettings
from w2v.orchestration.session import Session
from w2v.search.ledger import Ledger
from w2v.search.proposals import LedgerSearcher
from w2v.search.recorder import Recorder
from w2v.search.schedule import add_next_trial
from w2v.search.space import Space
from w2v.search.trial import TrialRunner
from w2v.training.layout import Layout, Node


@dataclass(frozen=True)
class Tuner:
    """The driver's side of a search, which hands trials and repeats to Ray Tune."""

    session: Session
    settings: TuneSettings
    runner: TrialRunner
    trials_in_memory: int
    """How many trials the nodes' memory holds at once."""

    def search(self, space: Space, ledger: Ledger) -> None:
        """Run the ledger's trials that were cut off, and then new ones until the ledger has `tune.trials`."""
        total = max(self.settings.trials, len(ledger.trials))
        remaining = total - len(ledger.trials) + len(ledger.unended())
        if not remaining:
            return
        scheduler = _ASHAByLoss(self.settings.milestones)
        base = self.runner.settings
        searcher = LedgerSearcher(ledger, base.loss.name, partial(add_next_trial, space, ledger, base))
        self._run(self.runner, ledger, total, num_samples=remaining, search_alg=searcher, scheduler=scheduler)

    def repeat(self, ledger: Ledger) -> None:
        """Run the ledger's repeats that have not ended. A repeat is scored only at its end."""
        waiting = ledger.unended()
        runner = replace(self.runner, kind="repeat", objective=replace(self.runner.objective, milestones=1))
        searcher = LedgerSearcher(ledger, runner.settings.loss.name)
        self._run(runner, ledger, len(ledger.trials), num_samples=len(waiting), search_alg=searcher)

    def _run(self, runner: TrialRunner, ledger: Ledger, total: int, **tune_options: Any) -> None:
        # The ledger keeps the results and the session handles Ctrl-C, so Tune need do neither.
        os.environ.update(TUNE_DISABLE_SIGINT_HANDLER="1", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
        experiment = f"tune-{uuid.uuid4().hex[:8]}"
        retries = min(1, runner.settings.train.max_failures)

        def trial(config: dict[str, Any], runner: TrialRunner, fetch_secrets: Callable[[], None]) -> None:
            fetch_secrets()
            runner.run(config)

        # The losses are compared by the seconds of their repeats, which therefore never share a GPU.
        per_gpu = self.settings.sharing_a_gpu if runner.kind == "trial" else 1
        resources, at_once = trial_slots(runner.layout, self.session.nodes, per_gpu)
        trainable = tune.with_parameters(trial, runner=runner, fetch_secrets=secret_fetcher())
        # Tune pickles its storage, keys included. Nothing reads its files, so it gets a local folder.
        scratch = tempfile.TemporaryDirectory(prefix="w2v-tune-", ignore_cleanup_errors=True)
        tuner = tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                metric="score",
                mode="max",
                max_concurrent_trials=min(self.trials_in_memory, at_once),
                reuse_actors=runner.layout.workers == 1,
                trial_name_creator=lambda trial: f"{runner.kind}-{trial.config['number']}",
                trial_dirname_creator=lambda trial: trial.trial_id,
                **tune_options,
            ),
            run_config=tune.RunConfig(
                name=experiment,
                storage_path=scratch.name,
                failure_config=tune.FailureConfig(max_failures=retries),
                callbacks=[Recorder(self.session, runner, ledger, total)],
                verbose=0,
            ),
        )
        with scratch:
            tuner.fit()


def trial_slots(layout: Layout, nodes: Sequence[Node], per_gpu: int) -> tuple[dict[str, float], int]:
    """The resources that one trial asks Ray for, and how many trials can run at once.

    `per_gpu` is the number of one-worker trials that share a GPU.
    """
    worker_slots = sum(map(layout.room_on, nodes))
    if layout.workers > 1:  # the trial only follows its Ray Train workers, but must ask for something
        return {"memory": 1 << 20}, max(1, worker_slots // layout.workers)
    if layout.gpu:
        share = math.floor(1000 / per_gpu) / 1000  # rounded down, so that the shares fit into one GPU
        return {"GPU": share}, worker_slots * per_gpu
    return layout.resources, max(1, worker_slots)


class _ASHAByLoss(FIFOScheduler):
    """A scheduler with a separate ASHA for each loss, since losses learn at different paces."""

    def __init__(self, milestones: int) -> None:
        super().__init__()
        new_asha = partial(ASHAScheduler, "milestone", "score", "max", max_t=milestones, reduction_factor=2)
        self._by_loss: dict[str, ASHAScheduler] = defaultdict(new_asha)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._by_loss[trial.config["loss"]].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # ASHA sees a spared trial's scores too, since the other trials are judged against them.
        decision = self._by_loss[trial.config["loss"]].on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if trial.config["spared"] else decision
