"""Joins given pairs of neighbouring tokens into phrases, without a Python loop over the tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.tokenizers import JOINER
from w2v.corpus.tokens import Tokens


def with_phrases(tokens: Tokens, first_words: pa.Array, second_words: pa.Array) -> Tokens:
    """The same lines after one pass of phrases. Phrase i is `first_words[i]` and then `second_words[i]`."""
    words = tokens.words.cast(pa.large_string())
    first = pc.index_in(first_words, words).fill_null(-1).to_numpy()
    second = pc.index_in(second_words, words).fill_null(-1).to_numpy()
    are_present = (first >= 0) & (second >= 0)
    first = first[are_present].astype(np.int64)
    second = second[are_present]
    places, phrases = _occurrences(tokens, first, second)

    # The phrases follow the words in the new dictionary. Each takes the place of its first word.
    joiner = pa.scalar(JOINER, pa.large_string())
    spellings = pc.binary_join_element_wise(words.take(first), words.take(second), joiner)
    ids = tokens.ids.copy()
    ids[places] = len(words) + phrases
    joined = Tokens(pa.concat_arrays([words, spellings]), np.delete(ids, places + 1))
    # A phrase may be spelled as a word is, and `Tokens.join` gives both one id.
    return Tokens.join([joined]).compacted()


def _occurrences(tokens: Tokens, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in `tokens` at which a phrase is to be joined, and which one it is at each.

    Phrase i is made of the ids `first[i]` and `second[i]`.
    """
    ids, size = tokens.ids, len(tokens.words)
    # Two cheap look-ups rule out most places. The extra entry is the one that BREAK indexes.
    can_begin = np.zeros(size + 1, bool)
    can_end = np.zeros(size + 1, bool)
    can_begin[first] = True
    can_end[second] = True
    places = np.flatnonzero(can_begin.take(ids[:-1]) & can_end.take(ids[1:]))
    neighbours = ids[places].astype(np.int64) * size + ids[places + 1]
    matches = pc.index_in(neighbours, pa.array(first * size + second))
    places = places[matches.is_valid().to_numpy(zero_copy_only=False)]
    phrases = matches.drop_null().to_numpy()

    # Phrases are joined from left to right, so in a run of overlapping ones every second one is skipped.
    starts_run = np.diff(places, prepend=-2) > 1
    run_starts = np.maximum.accumulate(np.where(starts_run, places, 0))
    is_joined = (places - run_starts) % 2 == 0
    return places[is_joined], phrases[is_joined]
