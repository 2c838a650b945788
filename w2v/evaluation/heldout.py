"""A benchmark for any corpus: are the words around a word in held-out lines among its neighbours?"""

import numpy as np

from w2v.config.limits import BREAK
from w2v.errors import SettingsError
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import Space
from w2v.evaluation.threads import task_threads
from w2v.vectors.chunks import chunks_of

OFFSETS = np.array([-2, -1, 1, 2])
"""Where a query's context words stand, once frequent words are thinned out."""

_FREQUENT = 1e-4
"""Words with a larger share of the corpus than this are thinned out."""
_FEWEST_QUERIES = 1000
_MOST_QUERIES = 10_000
_COSINES = 40_000_000
"""Between those limits, there are as many queries as need this many cosines with the vocabulary."""
_STRETCH = 1000
"""A longer line is divided between the halves in stretches of this many tokens."""
_WORDS_AT_ONCE = 1024
_QUERIES_AT_ONCE = 256


class HeldOut:
    """A `Benchmark` that ranks context words by cosine over the whole vocabulary: hit rate@k and MRR.

    An item is one occurrence of a query word, and its value is the mean over its context words. `ids` is the
    held-out text as vocabulary rows, with `BREAK` at line ends, and `counts` has each word's count in the
    corpus. The sample of queries depends only on those two.
    """

    name = "heldout"
    score_names: tuple[str, ...] = ("hit_rate", "mrr")

    def __init__(self, ids: np.ndarray, counts: np.ndarray, k: int = 10) -> None:
        if k < 1:
            raise SettingsError(f"The k of hit rate@k must be at least 1, not {k}.")
        ids = np.asarray(ids, np.int32)
        counts = np.asarray(counts)
        if len(ids) and not BREAK <= ids.min() <= ids.max() < len(counts):
            raise SettingsError(f"Held-out word ids must be below the vocabulary's size, {len(counts)}.")
        self.k = k
        self.size = len(counts)

        random = np.random.default_rng(0)
        keep = np.append(_keep_probabilities(counts), 1)  # BREAK, which is −1, looks up the final 1
        kept = np.flatnonzero(random.random(len(ids), np.float32) < keep[ids])
        words = ids[kept]
        wanted = int(np.clip(_COSINES // max(1, self.size), _FEWEST_QUERIES, _MOST_QUERIES))
        positions = np.flatnonzero(words != BREAK)
        # More are drawn than are wanted, since some will have no context.
        positions = random.choice(positions, min(len(positions), 4 * wanted), replace=False)
        contexts = _contexts(words, positions)
        usable = np.flatnonzero((contexts != BREAK).any(axis=1))[:wanted]
        self.queries = words[positions[usable]]
        self.contexts = contexts[usable]
        self.in_search = _halves(ids, kept[positions[usable]])

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        if space.size != self.size:
            raise SettingsError(
                f"The held-out rows were encoded with {self.size:,} words, and the model has {space.size:,}."
            )
        queries = self.queries[asked]
        contexts = self.contexts[asked]
        present = contexts != BREAK

        def mean_over_context(values: np.ndarray) -> np.ndarray:
            means = np.zeros(len(asked))
            means[asked] = (values * present).sum(axis=1) / present.sum(axis=1)
            return means

        hits = {}
        reciprocal_ranks = {}
        for strategy in space.strategies:
            ranks = _ranks(space, strategy, queries, contexts)
            hits[strategy] = mean_over_context(ranks <= self.k)
            reciprocal_ranks[strategy] = mean_over_context(1 / ranks)
        return {
            "hit_rate": Outcomes(hits, asked, self.in_search, groups=self.queries, k=self.k),
            "mrr": Outcomes(reciprocal_ranks, asked, self.in_search, groups=self.queries),
        }


def _keep_probabilities(counts: np.ndarray) -> np.ndarray:
    """word2vec's subsampling, √(t/f), with t raised for small vocabularies, where every word is frequent."""
    threshold = max(_FREQUENT, 1 / max(1, len(counts))) * max(1, counts.sum())
    return np.sqrt(threshold / np.maximum(counts, 1))


def _contexts(words: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The words at `OFFSETS` from each position. `BREAK` replaces a word of another line, or the query."""
    around = np.pad(words, 2, constant_values=BREAK)[positions[:, None] + 2 + OFFSETS]
    around[around[:, 1] == BREAK, 0] = BREAK
    around[around[:, 2] == BREAK, 3] = BREAK
    around[around == words[positions, None]] = BREAK
    return around


def _halves(ids: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Whether each position's line is in the search half. A very long line counts as several."""
    edges = np.concatenate([[-1], np.flatnonzero(ids == BREAK), [len(ids)]])
    line = np.searchsorted(edges, positions)
    starts = edges[line - 1] + 1
    starts += (positions - starts) // _STRETCH * _STRETCH
    ends = np.minimum(edges[line], starts + _STRETCH)
    stretches = (ids[start:end] for start, end in zip(starts, ends, strict=True))
    return search_half(stretch.astype("<i4").tobytes() for stretch in stretches)


def _ranks(space: Space, strategy: str, queries: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """The rank of each context word: 1 + the number of other words at least as close to the query."""
    ranks = np.ones(contexts.shape, np.int64)
    if not len(queries):
        return ranks
    query_vectors = space.unit(strategy, queries)
    columns = [np.einsum("nd,nd->n", query_vectors, space.unit(strategy, words)) for words in contexts.T]
    context_cosines = np.stack(columns, axis=1)
    context_cosines -= 5e-7  # a tie must stay a tie, though the cosines below are summed in another order

    def count_closer(words: slice) -> np.ndarray:
        """How many of these words outrank each context word. The query and the word itself do not count."""
        vectors = space.unit(strategy, words)
        counts = np.empty_like(ranks)
        for chunk in chunks_of(len(queries), _QUERIES_AT_ONCE):
            cosines = query_vectors[chunk] @ vectors.T
            inside = (queries[chunk] >= words.start) & (queries[chunk] < words.stop)
            cosines[inside, queries[chunk][inside] - words.start] = -np.inf
            closer = cosines[:, None, :] >= context_cosines[chunk, :, None]
            item, column = np.nonzero((contexts[chunk] >= words.start) & (contexts[chunk] < words.stop))
            closer[item, column, contexts[chunk][item, column] - words.start] = False
            counts[chunk] = _count(closer)
        return counts

    with task_threads() as pool:
        return sum(pool.map(count_closer, chunks_of(space.size, _WORDS_AT_ONCE)), start=ranks)


def _count(flags: np.ndarray) -> np.ndarray:
    """A faster `flags.sum(axis=-1)`, which counts eight flags at a time if the rows allow it."""
    if flags.shape[-1] % 8:
        return np.count_nonzero(flags, axis=-1)
    return np.bitwise_count(flags.view(np.uint64)).sum(axis=-1, dtype=np.uint16)
