"""Choices that wait for the corpus: the length of a round, and whether the model can be trained at all."""

from __future__ import annotations

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.plan import Plan

TOKENS_PER_WORD = 64
"""An exchange sends at most every row. It costs about as much as training a few tokens for each."""
LONGEST_ROUND = 1 << 26
MOST_GROWTH = 4
"""The last epoch's rounds are at most this many times as long as the first's."""


def round_tokens(settings: Settings, length: int, words: int, workers: int, on_gpu: bool) -> int:
    """Tokens a worker trains in the first round. Nothing is timed, so the same job always gets the same."""
    if settings.train.round_tokens != "auto":
        return settings.train.round_tokens
    if settings.engine == "autograd":
        return max(1, (1 << 21 if on_gpu else 1 << 17) // workers)
    if workers == 1:
        return 1 << 23 if on_gpu else 1 << 21
    # Long rounds make the exchange cheap...
    cheap = max(TOKENS_PER_WORD * words, 1 << 16)
    # ...but the merge is an approximation, and needs enough rounds to correct itself: more with more
    # workers, and more for CBOW, whose context rows move together.
    per_worker = 35 if settings.model.architecture == "cbow" else 20
    rounds = min(per_worker * (workers - 1), 200)
    accurate = -(-length * settings.train.epochs // (workers * rounds))
    return min(cheap, accurate, LONGEST_ROUND)


def make_plan(settings: Settings, length: int, words: int, workers: int, on_gpu: bool) -> Plan:
    check_vocabulary(settings, words)
    size = round_tokens(settings, length, words, workers, on_gpu)
    merged = workers > 1 and settings.engine == "fused"
    longest = min(MOST_GROWTH * size, LONGEST_ROUND) if merged else size
    return Plan(length, settings.train.epochs, workers, size, settings.seed, longest)


def check_vocabulary(settings: Settings, words: int) -> None:
    most = min(limits.MAX_SOFTMAX_WORDS, limits.MAX_SOFTMAX_CELLS // settings.model.dim)
    if settings.loss.name == "softmax" and words > most:
        raise SettingsError(
            f"Full softmax scores and updates every word at every step, and holds at most {most:,} at "
            f"model.dim={settings.model.dim}; this vocabulary has {words:,}. "
            "Set vocab.max_size, or use loss=sampled_softmax."
        )
