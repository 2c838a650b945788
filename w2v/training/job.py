"""A job is a training with every choice made. `prepare` makes them, once, for every way of training.

A run stores its job and resumes from it, so a default may change without changing a stopped run.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.nn.bands import context_bands, longest_line
from w2v.training import checkpoint, sizing
from w2v.training.corpus import Corpus
from w2v.training.defaults import for_corpus, with_short_run_lr
from w2v.training.layout import Layout
from w2v.training.plan import Plan

if TYPE_CHECKING:
    from w2v.io.folder import Folder

JOB_FILE = "prepared.json"
HELD_EPOCHS = 0.7
"""The epochs for which a window kernel keeps its first learning rate. The vectors start near zero and learn
little until they have grown, so a learning rate that falls from the start leaves a short run undertrained."""
MOST_GROWTH = 4
"""With several workers, the last epoch's rounds are at most this many times as long as the first's."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know in order to train, apart from the corpus and any earlier model."""

    settings: Settings
    """The settings, with a value in place of each `auto` that shapes the model."""
    plan: Plan

    def __str__(self) -> str:
        model, train = self.settings.model, self.settings.train
        return f"{model.architecture}, sample {model.sample:g}, epochs {train.epochs}, {train.engine} engine"

    def to_json(self) -> dict[str, Any]:
        return {"settings": self.settings.to_dict(), "plan": asdict(self.plan)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Job:
        return cls(Settings.restored(data["settings"]), Plan(**data["plan"]))


def prepare(
    settings: Settings,
    corpus: Corpus,
    layout: Layout,
    *,
    resumed: Job | None = None,
    saved_rounds: int = 0,
) -> Job:
    """Decide all that the settings leave open, for this corpus on these workers.

    `resumed` is the job of a stopped run, whose checkpoint is that of `saved_rounds`. Its choices stand, and
    `settings` change only what may change on resuming. Another `layout` gets new rounds for what is left.
    """
    if resumed:
        as_asked = {"train.round_tokens": settings.train.round_tokens}
        settings = settings.changed(resumed.settings.fixed_on_resume() | as_asked)
    counts = corpus.counts()
    _check_vocabulary(settings, len(counts))
    device = "gpu" if layout.gpu else "cpu"
    settings = with_short_run_lr(for_corpus(settings, corpus), corpus).resolved()
    settings = settings.changed(
        {"train.workers": layout.workers, "train.threads": layout.threads, "train.device": device}
    )
    if settings.model.context == "line":
        settings = settings.changed({"model.window": _widest_context(corpus)})
    if settings.engine == "autograd" and settings.train.batch == "auto":
        settings = settings.changed({"train.batch": sizing.batch_size(settings, counts, layout.gpu)})

    plan = make_plan(settings, corpus.length, len(counts), layout)
    if resumed and saved_rounds >= resumed.plan.first_round:  # or else its checkpoint is gone
        has_same_device = resumed.settings.train.device in (device, "auto")
        is_as_before = resumed.plan.workers == layout.workers and has_same_device
        plan = resumed.plan if is_as_before else resumed.plan.continued_by(plan, saved_rounds)
    if plan.length != corpus.length:
        raise SettingsError(
            "Cannot resume: the encoded corpus is gone from the cache, and its files are now read "
            "differently. Start a new run in another run.dir."
        )
    return Job(settings.changed({"train.round_tokens": plan.round_tokens}), plan)


def prepare_once(settings: Settings, corpus: Corpus, layout: Layout, folder: Folder) -> Job:
    """Prepare a job and store it beside its checkpoints in `folder`, or go on with the one that is there."""
    stored = stored_job(folder)
    if stored is None:
        folder.delete()  # a checkpoint without its job cannot be placed in the data
    job = prepare(settings, corpus, layout, resumed=stored, saved_rounds=checkpoint.saved_rounds(folder))
    folder.write_json(JOB_FILE, job.to_json(), durable=True)
    return job


def stored_job(folder: Folder) -> Job | None:
    """The job that `prepare_once` stored in this folder, if any."""
    stored = folder.read_json(JOB_FILE)
    return Job.from_json(stored) if stored else None


def make_plan(settings: Settings, length: int, words: int, layout: Layout) -> Plan:
    """The plan of a whole run on this layout. The settings have no `auto` that shapes the model."""
    epochs, round_tokens = int(settings.train.epochs), settings.train.round_tokens
    if round_tokens == "auto":
        round_tokens = sizing.round_tokens(settings, length, words, layout)
    if settings.train.init:  # a round must end where the fitting of V does
        fitting_tokens = length * epochs * sizing.fitting_share(settings)
        round_tokens = min(round_tokens, math.ceil(fitting_tokens / layout.workers))

    longest_round = round_tokens
    if layout.workers > 1 and settings.engine == "fused":
        longest_round = min(MOST_GROWTH * round_tokens, sizing.LONGEST_ROUND)
    # Each band is a pass of its own, so a run with several is never short.
    may_be_short = settings.window_kernel and len(context_bands(settings)) == 1
    held_epochs = HELD_EPOCHS if may_be_short else 0.0
    return Plan(
        length, epochs, layout.workers, round_tokens, settings.seed, longest_round, held_epochs=held_epochs
    )


def _widest_context(corpus: Corpus) -> int:
    """The window that reaches across the corpus's longest line, up to the limit on windows."""
    longest, block = 2, 1 << 22
    for start in range(0, corpus.length, block - limits.MAX_WINDOW):
        ids = np.empty(min(block, corpus.length - start), np.int32)
        corpus.read_into(start, ids)
        longest = max(longest, longest_line(ids))
    return min(longest - 1, limits.MAX_WINDOW)


def _check_vocabulary(settings: Settings, words: int) -> None:
    most = min(limits.MAX_SOFTMAX_WORDS, limits.MAX_SOFTMAX_CELLS // settings.model.dim)
    if settings.loss.kind.scores_all_words and words > most:
        raise SettingsError(
            f"Full softmax scores and updates every word at every step, and holds at most {most:,} at "
            f"model.dim={settings.model.dim}; this vocabulary has {words:,}. "
            "Set vocab.max_size, or use loss=sampled_softmax."
        )
