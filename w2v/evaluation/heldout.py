"""A benchmark for any corpus: are the words around a word in held-out lines among its neighbours?"""

import numpy as np

from w2v.config.limits import BREAK
from w2v.errors import SettingsError
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import Space
from w2v.evaluation.threads import task_threads
from w2v.vectors.strategies import pieces

OFFSETS = np.array([-2, -1, 1, 2])
"""Where a query's context words stand, once frequent words are thinned out."""

_FREQUENT = 1e-4
_QUERIES = (1000, 10_000)
_COSINES = 40_000_000
_STRETCH = 1000
_WORDS_AT_ONCE = 1024
_QUERIES_AT_ONCE = 256


class HeldOut:
    """Hit rate@k and mean reciprocal rank of context words, ranked by cosine over the whole vocabulary.

    An item is one occurrence of a query word, marked with the mean over its context words. The sample
    depends only on `ids` and `counts`.
    """

    name = "heldout"
    score_names: tuple[str, ...] = ("hit_rate", "mrr")

    def __init__(self, ids: np.ndarray, counts: np.ndarray, k: int = 10) -> None:
        if k < 1:
            raise SettingsError(f"The k of hit rate@k must be at least 1, not {k}.")
        ids, counts = np.asarray(ids, np.int32), np.asarray(counts)
        if len(ids) and not BREAK <= ids.min() <= ids.max() < len(counts):
            raise SettingsError(f"Held-out word ids must be below the vocabulary's size, {len(counts)}.")
        self.k, self.size = k, len(counts)
        random = np.random.default_rng(0)
        kept = np.flatnonzero(random.random(len(ids), np.float32) < np.append(_keep_rates(counts), 1)[ids])
        words = ids[kept]
        wanted = int(np.clip(_COSINES // max(1, self.size), *_QUERIES))
        places = np.flatnonzero(words != BREAK)
        places = random.choice(places, min(len(places), 4 * wanted), replace=False)
        contexts = _contexts(words, places)
        usable = np.flatnonzero((contexts != BREAK).any(axis=1))[:wanted]
        self.queries, self.contexts = words[places[usable]], contexts[usable]
        self.in_search = _halves(ids, kept[places[usable]])

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        if space.size != self.size:
            raise SettingsError(
                f"The held-out rows were encoded with {self.size:,} words, and the model has {space.size:,}."
            )
        queries, contexts = self.queries[asked], self.contexts[asked]
        present = contexts != BREAK
        marks: dict[str, dict[str, np.ndarray]] = {name: {} for name in self.score_names}
        for strategy in space.strategies:
            ranks = _ranks(space, strategy, queries, contexts)
            for name, mark in (("hit_rate", ranks <= self.k), ("mrr", 1 / ranks)):
                marks[name][strategy] = np.zeros(len(asked))
                marks[name][strategy][asked] = (mark * present).sum(axis=1) / present.sum(axis=1)
        return {name: Outcomes(marks[name], asked, self.in_search, groups=self.queries) for name in marks}


def _keep_rates(counts: np.ndarray) -> np.ndarray:
    """word2vec's subsampling, √(t/f), with t raised for small vocabularies, where every word is frequent."""
    threshold = max(_FREQUENT, 1 / max(1, len(counts))) * max(1, counts.sum())
    return np.sqrt(threshold / np.maximum(counts, 1))


def _contexts(words: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The words at `OFFSETS` from each place; `BREAK` past the end of its line, and for the word itself."""
    around = np.pad(words, 2, constant_values=BREAK)[places[:, None] + 2 + OFFSETS]
    around[around[:, 1] == BREAK, 0] = BREAK
    around[around[:, 2] == BREAK, 3] = BREAK
    around[around == words[places, None]] = BREAK
    return around


def _halves(ids: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The half of each place's line. A very long line counts as several, so that both halves get some."""
    edges = np.concatenate([[-1], np.flatnonzero(ids == BREAK), [len(ids)]])
    line = np.searchsorted(edges, places)
    starts = edges[line - 1] + 1
    starts += (places - starts) // _STRETCH * _STRETCH
    ends = np.minimum(edges[line], starts + _STRETCH)
    stretches = (ids[start:end] for start, end in zip(starts, ends, strict=True))
    return search_half(stretch.astype("<i4").tobytes() for stretch in stretches)


def _ranks(space: Space, strategy: str, queries: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """1 + the number of other words that are at least as close to the query as the context word is."""
    ranks = np.ones(contexts.shape, np.int64)
    if not len(queries):
        return ranks
    asked = space.unit(strategy, queries)
    levels = np.stack([np.einsum("nd,nd->n", asked, space.unit(strategy, c)) for c in contexts.T], axis=1)
    levels -= 5e-7  # these cosines are summed in another order than the ones below

    def count_closer(words: slice) -> np.ndarray:
        vectors, counts = space.unit(strategy, words), np.empty_like(ranks)
        for part in pieces(len(queries), 1, _QUERIES_AT_ONCE):
            cosines = asked[part] @ vectors.T
            inside = (queries[part] >= words.start) & (queries[part] < words.stop)
            cosines[inside, queries[part][inside] - words.start] = -np.inf
            closer = cosines[:, None, :] >= levels[part, :, None]
            item, column = np.nonzero((contexts[part] >= words.start) & (contexts[part] < words.stop))
            closer[item, column, contexts[part][item, column] - words.start] = False
            counts[part] = _count(closer)
        return counts

    with task_threads() as pool:
        return sum(pool.map(count_closer, pieces(space.size, 1, _WORDS_AT_ONCE)), start=ranks)


def _count(flags: np.ndarray) -> np.ndarray:
    """`flags.sum(axis=-1)`, eight flags at a time where the rows allow it."""
    if flags.shape[-1] % 8:
        return np.count_nonzero(flags, axis=-1)
    return np.bitwise_count(flags.view(np.uint64)).sum(axis=-1, dtype=np.uint16)
