"""The defaults that follow the corpus: what `auto` stands for in `model.sample` and `train.epochs`."""

import math

import numpy as np

from w2v.config.settings import Settings
from w2v.nn.distributions import keep_probability

LEAST_SAMPLE = 1e-4
"""The threshold that suits a large text. On a small vocabulary it would drop nearly every token."""
KEPT_SHARE = 0.5
"""Subsampling keeps at least this share of the tokens."""
TRAINED_TOKENS = 50_000_000
"""A small corpus is repeated until about this many tokens are trained, which takes some seconds."""
SLOW_TRAINED_TOKENS = 5_000_000
"""The same figure for full softmax and the autograd engine, which are over ten times slower."""
TRAINED_TOKENS_A_WORD = 5000
"""A small vocabulary is learned after this many tokens for each word, so it needs no more."""
LEAST_EPOCHS, MOST_EPOCHS = 5, 30


def for_corpus(settings: Settings, counts: np.ndarray) -> Settings:
    """The settings with a value for each `auto` of `Settings.chosen`, given the words' counts."""
    settings = settings.resolved()
    if settings.model.sample == "auto":
        settings = settings.changed({"model.sample": default_sample(counts)})
    if settings.train.epochs == "auto":
        settings = settings.changed({"train.epochs": default_epochs(settings, counts)})
    return settings


def default_sample(counts: np.ndarray) -> float:
    """The least threshold of two digits, from `LEAST_SAMPLE` up, that keeps `KEPT_SHARE` of the tokens."""
    sample = LEAST_SAMPLE
    while counts @ keep_probability(counts, sample) < KEPT_SHARE * counts.sum():
        last_digit = 10.0 ** (math.floor(math.log10(sample) + 1e-9) - 1)
        sample = float(f"{sample + last_digit:.2g}")
    return sample


def default_epochs(settings: Settings, counts: np.ndarray) -> int:
    """The epochs in which a corpus is trained to near its best."""
    budget = TRAINED_TOKENS if settings.window_kernel else SLOW_TRAINED_TOKENS
    wanted_tokens = min(budget, TRAINED_TOKENS_A_WORD * len(counts))
    # A graph's walks already pass each node hundreds of times.
    least = 1 if settings.corpus.kind == "graph" else LEAST_EPOCHS
    return int(np.clip(round(wanted_tokens / counts.sum()), least, MOST_EPOCHS))
