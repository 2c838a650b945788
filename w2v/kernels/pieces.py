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

SHORTEST_SPAN, LONGEST_SPAN = 1 << 11, 1 << 17
"""The bounds on the span: the tokens of all the pieces that a worker's threads train side by side."""
SPAN_SCALE = 400_000
"""The span is the square of a run's tokens over this number. A short run needs every chance to learn its
n-grams, while a long one is both faster and better at word similarity with long pieces."""
SHORTEST_PIECE = 1 << 9
"""The fewest tokens in a piece. A line of more than half a piece may be cut, which loses a few pairs."""
LEAST_SOFTMAX_PIECES = 200
"""The number of pieces in a short run of full softmax, each of whose steps passes over the whole of V."""
MOST_GAIN = 0.45
"""The bound on learning rate × the corrections that an average row sums. At twice this, the loss swings."""
FULL_CORRECTION = 4
"""After about this many occurrences in a piece a word's error is gone, and further ones change it little."""
MOST_COPIES = 2
"""If more threads than this train a word at once, their changes to it are averaged instead of summed."""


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
        span = (run_tokens / SPAN_SCALE) ** 2
        if spec.loss.scores_all_words:
            span = run_tokens / LEAST_SOFTMAX_PIECES
        span = int(np.clip(span, SHORTEST_SPAN, LONGEST_SPAN))
        shortest = np.clip(4 * spec.window, SHORTEST_PIECE, SHORTEST_SPAN)  # or it would cut many windows
        threads = min(threads, span // int(shortest))
        tokens = span // threads

        kept = occurrences * spec.keep
        in_piece = -np.expm1(-kept * tokens / run_tokens)
        word_shares = np.minimum(MOST_COPIES / (1 + (threads - 1) * in_piece), 1)
        present = threads * word_shares * in_piece

        # An error that the words have in common is corrected once by each, and a row sums their corrections.
        corrections = -FULL_CORRECTION * np.expm1(-kept * tokens / run_tokens / FULL_CORRECTION)
        row_corrections = composition.totals(threads * word_shares * corrections)
        row_weights = composition.totals(kept / composition.sizes) / max(kept.sum(), 1)
        gains = lr * spec.lr_factors.max(initial=1) * row_weights * row_corrections
        cap = _highest_cap(composition, present, gains, most_sharing(lr), span)
        shares = row_shares(composition, present, cap, frozen_rows)
        return cls(composition, tokens, threads, shares, word_shares.astype(np.float32))


def _highest_cap(
    composition: Composition, present: np.ndarray, gains: np.ndarray, least: float, span: int
) -> float:
    """The cap on an n-gram's update, as a multiple of the mean update of its words.

    It is `least` for the longest span, and rises as the span gets shorter, but only while the rows' `gains`
    times their shares add up to at most `MOST_GAIN`. That limits it for a small or alike-spelled vocabulary.
    """
    words_of_row = composition.totals(present)
    cap = least * LONGEST_SPAN / span
    while cap > least and gains @ (cap / np.maximum(words_of_row, cap)) > MOST_GAIN:
        cap = max(cap / 2, least)
    return cap
