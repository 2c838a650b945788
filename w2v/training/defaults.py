"""The defaults that follow the corpus: what `auto` stands for in the sample, epochs and learning rate."""

import math

import numpy as np

from w2v.config.settings import Settings
from w2v.nn.distributions import keep_probability
from w2v.training.corpus import Corpus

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
SMALL_VOCABULARY, COMMON = 1000, 500
"""One epoch may do for fewer words than this if each occurs this often, as nodes do in their walks."""
LEAST_EPOCHS, MOST_EPOCHS = 5, 20
"""Rare words need several epochs however large the corpus is, and a small text gains little past 20."""
SHORT_RUN = 25_000_000
"""A run of fewer tokens than this, over all its epochs, ends before its n-grams are learned in full."""
SHORT_SUBWORD_LR = 0.05
"""The lowest default learning rate of a short run with subwords. A long run scores better at a lower one."""


def for_corpus(settings: Settings, corpus: Corpus) -> Settings:
    """The settings with values in place of `auto` for the sample and the epochs."""
    if settings.model.sample == "auto":
        sample = 0.0 if _predicts_next_steps(settings) else default_sample(corpus.counts())
        settings = settings.changed({"model.sample": sample})
    if settings.train.epochs == "auto":
        settings = settings.changed({"train.epochs": default_epochs(settings, corpus)})
    return settings


def is_short_run(settings: Settings, counts: np.ndarray) -> bool:
    """Whether training on a corpus with these word counts takes fewer than `SHORT_RUN` tokens."""
    return bool(counts.sum() * int(settings.train.epochs) < SHORT_RUN)


def with_short_run_lr(settings: Settings, corpus: Corpus) -> Settings:
    """The settings of one model, with a higher value in place of an `auto` learning rate if it needs one.

    The epochs must be chosen already. Rare words that learn faster anyway would overshoot with it.
    """
    follows_corpus = settings.train.lr == "auto" and settings.window_kernel and not settings.faster_rare_words
    if follows_corpus and settings.model.max_n and is_short_run(settings, corpus.counts()):
        return settings.changed({"train.lr": max(settings.lr, SHORT_SUBWORD_LR)})
    return settings


def _predicts_next_steps(settings: Settings) -> bool:
    """Whether the model is to learn what directly follows what, as in a log or a walk.

    Each dropped token makes neighbours of two that were not. Keeping only half of a generated log cost a
    third of its next-item hit rate.
    """
    return settings.corpus.kind != "text" or settings.model.context in ("left", "right")


def default_sample(counts: np.ndarray) -> float:
    """The least threshold of two digits, from `LEAST_SAMPLE` up, that keeps `KEPT_SHARE` of the tokens."""
    sample = LEAST_SAMPLE
    while counts @ keep_probability(counts, sample) < KEPT_SHARE * counts.sum():
        last_digit = 10.0 ** (math.floor(math.log10(sample) + 1e-9) - 1)
        sample = float(f"{sample + last_digit:.2g}")
    return sample


def default_epochs(settings: Settings, corpus: Corpus) -> int:
    """The epochs in which a corpus is trained to near its best."""
    budget = TRAINED_TOKENS if settings.window_kernel else SLOW_TRAINED_TOKENS
    counts = corpus.counts()
    wanted_tokens = min(budget, TRAINED_TOKENS_A_WORD * len(counts))
    is_soon_learned = len(counts) < SMALL_VOCABULARY and counts.min() >= COMMON
    least = 1 if is_soon_learned or settings.corpus.kind == "graph" else LEAST_EPOCHS
    return int(np.clip(round(wanted_tokens / corpus.length), least, MOST_EPOCHS))
