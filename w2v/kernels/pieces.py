"""Pieces: how subwords are trained by kernels that know only whole words.

The distinct words of a short piece of text are composed once from their rows and trained as whole words, and
each word's change is then added to its rows. fastText composes and adds back for every pair instead, which is
much slower. Words learn from each other's n-grams only between pieces, so a run needs thousands of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from w2v.kernels.step import StepSpec
from w2v.nn.subwords import most_sharing, row_shares
from w2v.tables.ngrams import Composition

SHORTEST_PIECE = 1 << 9
"""The fewest tokens in a piece. A line of more than half a piece may be cut, which loses a few pairs."""
LEAST_IN_FLIGHT, MOST_IN_FLIGHT = 1 << 11, 1 << 17
"""The tokens in flight, which are those of all the pieces that a worker trains side by side, in a short run
and in a long one."""
GROWTH_TOKENS = 400_000
"""The tokens in flight are (the run's tokens / this number)², within those bounds. A short run needs every
chance to learn its n-grams, while a long one is faster and better at word similarity with long pieces."""
SOFTMAX_PIECES = 200
"""The pieces in a run of full softmax, within those bounds. Each of its steps passes over the whole of V."""
MOST_GAIN = 0.45
"""The bound on learning rate × the corrections that an average row sums. At twice this, the loss swings."""
FULL_CORRECTION = 4
"""After about this many occurrences in a piece a word's error is gone, and further ones change it little."""
MOST_COPIES = 2
"""The cap on a word's update, as a multiple of the mean change of the threads that train it at once."""


@dataclass(frozen=True)
class Pieces:
    """The length of a run's pieces, and how much of a word's change in one of them each row takes."""

    composition: Composition
    tokens: int
    """The length of a piece."""
    threads: int
    """The number of pieces that are trained at once. A short run has too few for many threads."""
    row_shares: np.ndarray
    """float32, by row of W: the result of `nn.subwords.row_shares`."""
    word_shares: np.ndarray
    """float32, by word: the share of its change that a thread hands back."""

    @classmethod
    def of(
        cls,
        composition: Composition,
        spec: StepSpec,
        occurrences: np.ndarray,
        lr: float,
        threads: int = 1,
        frozen_rows: np.ndarray | None = None,
    ) -> Pieces:
        """The pieces of a worker that can train up to `threads` of them at once.

        `occurrences` counts each word in the whole run, before subsampling. `lr` is the learning
        rate at the start. `frozen_rows` is a mask of the rows of W that must not change.
        """
        run_tokens = max(occurrences.sum(), 1)
        shortest = int(np.clip(4 * spec.window, SHORTEST_PIECE, LEAST_IN_FLIGHT))  # or it cuts many windows
        in_flight = _tokens_in_flight(run_tokens, spec)
        threads = min(threads, in_flight // shortest)
        tokens = in_flight // threads

        uses = occurrences * spec.keep * tokens / run_tokens  # of each word in one piece
        in_piece = -np.expm1(-uses)
        word_shares = np.minimum(MOST_COPIES / (1 + (threads - 1) * in_piece), 1)
        present = threads * word_shares * in_piece
        gains = lr * spec.lr_factors.max(initial=1) * _row_gains(composition, uses, threads * word_shares)
        cap = _highest_cap(composition.totals(present), gains, most_sharing(lr), in_flight)
        shares = row_shares(composition, present, cap, frozen_rows)
        return cls(composition, tokens, threads, shares, word_shares.astype(np.float32))


def _tokens_in_flight(run_tokens: int, spec: StepSpec) -> int:
    wanted = run_tokens / SOFTMAX_PIECES if spec.loss.scores_all_words else (run_tokens / GROWTH_TOKENS) ** 2
    return int(np.clip(wanted, LEAST_IN_FLIGHT, MOST_IN_FLIGHT))


def _row_gains(composition: Composition, uses: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """How much each row amplifies an error that the words have in common, in the average token's vector.

    Each word corrects that error on its own, and a row sums the corrections of its words. `uses` has each
    word's occurrences in a piece, and `copies` the number of pieces whose changes to it are summed.
    """
    corrections = FULL_CORRECTION * -np.expm1(-uses / FULL_CORRECTION)
    weight_in_average_token = composition.totals(uses / composition.sizes) / (uses.sum() or 1)
    return weight_in_average_token * composition.totals(copies * corrections)


def _highest_cap(words_of_row: np.ndarray, gains: np.ndarray, least: float, in_flight: int) -> float:
    """The cap on an n-gram's update, as a multiple of the mean update of its words.

    It is `least` with the most tokens in flight, and rises as they get fewer. It rises only while the capped
    `gains` add up to at most `MOST_GAIN`, which limits it for a vocabulary that is small or spelled alike.
    """
    cap = least * MOST_IN_FLIGHT / in_flight
    while cap > least and gains @ (cap / np.maximum(words_of_row, cap)) > MOST_GAIN:
        cap = max(cap / 2, least)
    return cap
