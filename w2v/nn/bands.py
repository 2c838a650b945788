"""Bands, the runs of a window's offsets that one step trains, and where a stream of tokens may be cut.

This module imports no torch.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from w2v.config.limits import BREAK
from w2v.config.settings import Settings

Band = tuple[int, int]
"""The lowest and highest offset from a window's centre that one step trains."""
MOST_STEP = 0.5
"""The bound on learning rate × pairs in one step, where a pair is a centre word and one context word."""
MOST_SWING = 1.0
"""The bound on learning rate² × pairs × noise words. Past it, W and V blow each other up at the start."""
MOST_PAIRS = 20
"""The most pairs in one step, however low the learning rate."""


def drawn_reach(window: int, fixed_window: bool) -> int:
    """The upper bound of a window's reach, which is drawn uniformly from 1 up to this number.

    The reach is how far the window extends to each side, before it is cut to its band. A fixed window draws
    from so large a range that its reach practically always covers the band.
    """
    return 1 << 30 if fixed_window else window


def context_bands(settings: Settings) -> list[Band]:
    """The bands of a window for `model.context`, the nearest first.

    That setting says where the predicted words lie, seen from the input word. Usually the centre word is the
    one predicted, so `right` gives negative offsets. Only skip-gram with full softmax has it the other way.
    """
    bands = _two_sided_bands(settings)
    context = settings.model.context
    if context in ("both", "line"):
        return bands
    # The centre word is the one predicted, except in skip-gram with full softmax.
    centre_predicts = settings.model.architecture == "skipgram" and settings.loss.kind.scores_all_words
    if (context == "right") == centre_predicts:
        return [(max(low, 0), high) for low, high in bands if high > 0]
    return [(low, min(high, 0)) for low, high in bands if low < 0]


def _two_sided_bands(settings: Settings) -> list[Band]:
    """Cut a window's offsets into bands, the nearest first.

    Skip-gram's pairs in one step share their output rows, so those rows move by the sum of all the pairs'
    gradients. That overshoots in a wide window or at a high learning rate. Each band is therefore a separate
    pass over the tokens, with its own noise words.
    """
    window = settings.model.window
    if (
        settings.model.architecture == "cbow"
        or settings.optimizer != "sgd"
        or settings.loss.kind.scores_all_words
    ):
        return [(-window, window)]  # the context is averaged, the steps are scaled, or no rows are shared
    noise = settings.loss.negatives if settings.loss.kind.draws_noise else 1
    stable_pairs = min(MOST_STEP / settings.lr, MOST_SWING / (settings.lr**2 * noise))
    half = int(np.clip(stable_pairs, 2, MOST_PAIRS)) // 2
    bands = [(-min(half, window), min(half, window))]
    for low in range(half + 1, window + 1, 2 * half):
        high = min(low + 2 * half - 1, window)
        bands += [(low, high), (-high, -low)]
    return bands


def bands_within(bands: Sequence[Band], tokens: np.ndarray) -> Sequence[Band]:
    """The bands worth training on `tokens`: the first, and any that the longest line reaches."""
    if len(bands) == 1:
        return bands
    longest = longest_line(tokens)
    return [bands[0], *(band for band in bands[1:] if min(map(abs, band)) < longest)]


def longest_line(tokens: np.ndarray) -> int:
    """The most tokens between two breaks."""
    return int(np.diff(np.flatnonzero(tokens == BREAK), prepend=-1, append=len(tokens)).max() - 1)


def stretches(tokens: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Cover `tokens` with (start, end) ranges of at most `most` tokens.

    A range ends at a line's end where one is near, so that it cuts no window.
    """
    start = 0
    while start < len(tokens):
        end = min(start + most, len(tokens))
        if end < len(tokens):
            near = tokens[end - min(most // 2, 1 << 15) : end]
            breaks = np.flatnonzero(near == BREAK)
            if len(breaks):
                end -= len(near) - 1 - int(breaks[-1])
        yield start, end
        start = end
