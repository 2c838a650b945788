"""Choices that wait for the corpus: the length of a round, and whether the model can be trained at all."""

from __future__ import annotations

from w2v import limits
from w2v.errors import SettingsError
from w2v.settings import Settings
from w2v.training.plan import Plan


def round_tokens(settings: Settings, length: int, words: int, workers: int, on_gpu: bool) -> int:
    """Tokens a worker trains in a round. Nothing here is timed, so the same job always gets the same."""
    if settings.train.round_tokens != "auto":
        return settings.train.round_tokens
    if settings.engine == "autograd":
        return max(1, (1 << 21 if on_gpu else 1 << 17) // workers)
    if workers == 1:
        return 1 << 23 if on_gpu else 1 << 21
    # An exchange costs about as much as training one token for each word of the vocabulary...
    cheap = max(EXCHANGE_TOKENS * words, 1 << 16)
    # ...but the merge is an approximation, which needs enough rounds to correct itself.
    accurate = length * settings.train.epochs // (workers * least_rounds(workers))
    return max(1, min(cheap, accurate, 1 << 26))


EXCHANGE_TOKENS = 64


def least_rounds(workers: int) -> int:
    return min(100, 5 * workers)


def make_plan(settings: Settings, length: int, words: int, workers: int, on_gpu: bool) -> Plan:
    size = round_tokens(settings, length, words, workers, on_gpu)
    ramp = workers > 1 and settings.engine == "fused"
    return Plan(length, settings.train.epochs, workers, size, settings.seed, ramp)


def check_vocabulary(settings: Settings, words: int) -> None:
    most = min(limits.MAX_SOFTMAX_WORDS, limits.MAX_SOFTMAX_CELLS // settings.model.dim)
    if settings.loss.name == "softmax" and words > most:
        raise SettingsError(
            f"Full softmax scores and updates every word at every step, and holds at most {most:,} at "
            f"model.dim={settings.model.dim}; this vocabulary has {words:,}. "
            "Set vocab.max_size, or use loss=sampled_softmax."
        )
