"""The sizes that `auto` stands for: of a round, and of the autograd engine's batch.

Nothing here is timed, so the same job always gets the same sizes.
"""

import numpy as np

from w2v.config.settings import Settings
from w2v.nn.bands import context_bands
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.training.layout import Layout

TOKENS_PER_WORD = 64
"""A round between exchanges has this many tokens for each word. An exchange sends at most every row, and a
row costs about as much as training a few tokens."""
TOKENS_PER_THREAD = 1 << 21
"""A lone worker's round on a CPU window kernel has at least this many tokens, and at most this many for each
thread."""
LONGEST_ROUND = 1 << 26
"""The most tokens in one worker's round, unless `train.round_tokens` asks for more."""
LEAST_STEPS = 500
"""The fewest steps in a run of Adagrad or Adam, which scale each row's step themselves."""


def rounds_for_merging(settings: Settings, copies: int) -> int:
    """The rounds that a run needs if this many copies of the tables are merged after each.

    The merge is approximate, and corrects itself over rounds. CBOW needs more, since its rows move together.
    """
    for_each_copy = 35 if settings.model.architecture == "cbow" else 20
    return min(for_each_copy * (copies - 1), 200)


def fitting_share(settings: Settings) -> float:
    """The share of a run in which V is fitted to the earlier model's W, if that model has no V."""
    return 1 / max(int(settings.train.epochs), 5)


def round_tokens(settings: Settings, length: int, words: int, layout: Layout) -> int:
    """The tokens that one worker trains in a round of the first epoch, for a corpus of `length` ids."""
    workers = layout.workers
    if settings.engine == "autograd":
        return max(1, (1 << 21 if layout.gpu else 1 << 17) // workers)
    if workers == 1 and layout.gpu:
        return 1 << 23
    if workers == 1 and settings.loss.kind.scores_all_words:
        if settings.model.architecture == "skipgram":  # it pays once for each distinct word of a round
            return 1 << 21
        return max(1 << 12, min(1 << 19, (1 << 39) // (words * settings.model.dim)))  # a few seconds

    copies = layout.threads if workers == 1 else workers
    rounds = max(1, rounds_for_merging(settings, copies))
    longest_for_merging = -(-length * int(settings.train.epochs) // (workers * rounds))
    if workers == 1:
        return max(
            TOKENS_PER_THREAD, min(layout.threads * TOKENS_PER_THREAD, longest_for_merging, LONGEST_ROUND)
        )
    return min(max(TOKENS_PER_WORD * words, 1 << 16), longest_for_merging, LONGEST_ROUND)


def batch_size(settings: Settings, counts: np.ndarray, on_gpu: bool) -> int:
    """The windows in one step of the autograd engine, over all workers."""
    kept_counts = counts * keep_probability(counts, float(settings.model.sample))
    if settings.optimizer == "sgd":
        largest = _largest_stable_batch(settings, counts, kept_counts)
    else:
        largest = kept_counts.sum() * int(settings.train.epochs) / LEAST_STEPS
    return int(np.clip(largest, 16, 16384 if on_gpu else 1024))


def _largest_stable_batch(settings: Settings, counts: np.ndarray, kept_counts: np.ndarray) -> float:
    """A batch's gradients add up, so the row that takes part in the most windows bounds SGD's batch."""
    model, loss = settings.model, settings.loss
    busiest_share = kept_counts.max() / kept_counts.sum()
    if loss.kind.has_tree:
        busiest_share = 1.0  # every path holds the root
    elif loss.kind.draws_noise:
        busiest_share += loss.negatives * noise_distribution(counts, loss.exponent).max()
    low, high = context_bands(settings)[0]
    pairs = min(model.window + 1, high - low) if model.architecture == "skipgram" else 2

    # Shared n-grams add to a step, and an earlier model's vectors have their full size from the start.
    largest_step = 3 if model.max_n or settings.train.init else 20
    for_busiest_row = largest_step / (busiest_share * pairs * settings.lr)
    # With few words every row is busy, and W and V blow each other up.
    for_all_rows = 4 * len(counts) / (pairs * settings.lr * (1 + loss.negatives))
    return min(for_busiest_row, for_all_rows)
