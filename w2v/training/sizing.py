"""Choices that wait for the corpus: the length of a round, and whether the model can be trained at all."""

from __future__ import annotations

import math

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.plan import Plan

TOKENS_PER_WORD = 64
"""An exchange sends at most every row. It costs about as much as training a few tokens for each."""
HELD_EPOCHS = 0.7
"""The vectors start near zero, and learn little until they have grown. A falling rate starves a short run."""
LONGEST_ROUND = 1 << 26
MOST_GROWTH = 4
"""The last epoch's rounds are at most this many times as long as the first's."""


def rounds_for_merging(settings: Settings, copies: int) -> int:
    """The merge is approximate, and needs rounds to correct itself. CBOW's context rows move together."""
    return min((35 if settings.model.architecture == "cbow" else 20) * (copies - 1), 200)


def fitting_share(settings: Settings) -> float:
    """Of a run that starts from input vectors alone, the share in which V is fitted to them."""
    return 1 / max(settings.train.epochs, 5)


def round_tokens(
    settings: Settings, length: int, words: int, workers: int, on_gpu: bool, threads: int
) -> int:
    """Tokens a worker trains in the first round. Nothing is timed, so the same job always gets the same."""
    if settings.train.round_tokens != "auto":
        return settings.train.round_tokens
    if settings.engine == "autograd":
        return max(1, (1 << 21 if on_gpu else 1 << 17) // workers)
    if workers == 1 and on_gpu:
        return 1 << 23
    if (
        workers == 1 and settings.loss.kind.scores_all_words
    ):  # skip-gram pays for each distinct word of a round
        few_seconds = max(1 << 12, min(1 << 19, (1 << 39) // (words * settings.model.dim)))
        return 1 << 21 if settings.model.architecture == "skipgram" else few_seconds
    rounds = max(1, rounds_for_merging(settings, threads if workers == 1 else workers))
    accurate = -(-length * settings.train.epochs // (workers * rounds))
    if workers == 1:
        return max(1 << 21, min(threads << 21, accurate, LONGEST_ROUND))
    return min(max(TOKENS_PER_WORD * words, 1 << 16), accurate, LONGEST_ROUND)


def make_plan(
    settings: Settings, length: int, words: int, workers: int, on_gpu: bool, threads: int = 1
) -> Plan:
    check_vocabulary(settings, words)
    size = round_tokens(settings, length, words, workers, on_gpu, threads)
    if settings.train.init:  # so that a round ends where that share does
        size = min(size, math.ceil(length * settings.train.epochs * fitting_share(settings) / workers))
    merged = workers > 1 and settings.engine == "fused"
    longest = min(MOST_GROWTH * size, LONGEST_ROUND) if merged else size
    from w2v.nn.bands import context_bands

    # Each band is a pass of its own, so a run with several is not short.
    held = settings.window_kernel and len(context_bands(settings)) == 1
    return Plan(
        length,
        settings.train.epochs,
        workers,
        size,
        settings.seed,
        longest,
        held_epochs=HELD_EPOCHS * held,
    )


def check_vocabulary(settings: Settings, words: int) -> None:
    most = min(limits.MAX_SOFTMAX_WORDS, limits.MAX_SOFTMAX_CELLS // settings.model.dim)
    if settings.loss.kind.scores_all_words and words > most:
        raise SettingsError(
            f"Full softmax scores and updates every word at every step, and holds at most {most:,} at "
            f"model.dim={settings.model.dim}; this vocabulary has {words:,}. "
            "Set vocab.max_size, or use loss=sampled_softmax."
        )
