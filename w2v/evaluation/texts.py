"""The benchmarks of text vectors: classifying labelled texts, and finding a query's document.

Each scores every strategy under every pooling, beside TF-IDF on the same tokens.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from w2v.config.limits import BREAK
from w2v.evaluation.classes import FOLDS, share_guessed
from w2v.evaluation.controls import CONTROLS, UNTRAINED, RandomVectors
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import Space
from w2v.vectors.bags import BagMaker, Bags
from w2v.vectors.chunks import chunks
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import DEFAULT_POOLING, POOLINGS, TFIDF, pooled, strategy_and_centring

PASSAGE_RECALL = "passage_recall"
GIVEN_NAMES = ("text_accuracy", "pair_recall", "pair_mrr")
"""The scores on the user's own texts."""
TEXT_NAMES = (*GIVEN_NAMES, PASSAGE_RECALL)
MOST_QUERIES = 5000
PASSAGE_TOKENS = 8, 500
"""A held-out line needs the first number of tokens to be a passage, and is cut at the second."""
QUERY_TOKENS = 20
"""A passage's query is its first half, but at most this many tokens, as a sentence has."""
FEWEST_PASSAGES = 100


class Texts:
    """Some texts, and their bags under the vocabulary of the last model that asked."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(texts)
        self._last: tuple[Any, Bags] | None = None

    def bags(self, model: Model) -> Bags:
        """The bags. All the trials of a search have one vocabulary, and so the texts are cut only once."""
        vocabulary = model.tokenizer, model.words
        if self._last is None or self._last[0] != vocabulary:
            self._last = vocabulary, BagMaker(model.keys)(self.texts)
        return self._last[1]


@dataclass(frozen=True, eq=False, repr=False)
class LabelledTexts:
    """A `Benchmark` of texts with one label each, which ridge regression predicts in cross-validation."""

    texts: Texts
    members: np.ndarray
    """Whether each text has each label, [texts, labels]."""
    name = "text_accuracy"
    score_names = (name,)

    @property
    def in_search(self) -> np.ndarray:
        return search_half(text.encode("utf-8", "replace") for text in self.texts.texts)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """Classify the texts that are asked. Each half has classifiers of its own, so none sees the other."""
        in_search = self.in_search
        halves = [half for half in (asked & in_search, asked & ~in_search) if half.sum() >= FOLDS]
        values = {}
        for scorer, vectors in _text_vectors(space, self.texts.bags(space.model)):
            values[scorer] = np.zeros(len(asked))
            for half in halves:
                values[scorer][half] = share_guessed(vectors[half], self.members[half])
        covered = np.any(halves, axis=0) if halves else np.zeros_like(asked)
        return {self.name: Outcomes(values, covered, in_search)}


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """A `Benchmark` in which each query looks for its document among all the documents, by cosine."""

    texts: Texts | Bags
    """The queries, followed by the documents."""
    pairs: np.ndarray
    """The places in `texts` of each pair's query and document, [pairs, 2]."""
    queries: int
    in_search: np.ndarray
    k: int = 10
    score_names: tuple[str, ...] = ("pair_recall", "pair_mrr")
    """The names of recall@k and, if it is wanted, of the mean reciprocal rank."""

    @property
    def name(self) -> str:
        return self.score_names[0]

    @classmethod
    def of_heldout(cls, words: list[str], ids: np.ndarray, k: int) -> Pairs | None:
        """Pairs in which a held-out line's start looks for its rest, or None if too few lines will do.

        `ids` has the lines end to end, as rows of the vocabulary `words`, each followed by `BREAK`.
        """
        shortest, longest = PASSAGE_TOKENS
        ends = np.flatnonzero(ids == BREAK)
        lengths = np.diff(ends, prepend=-1) - 1
        numbers = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= shortest))
        lines = (
            ids[ends[number] - lengths[number] : ends[number]][:longest] for number in numbers[:MOST_QUERIES]
        )
        distinct = {line.astype("<i4").tobytes(): line for line in lines}
        if len(distinct) < FEWEST_PASSAGES:
            return None
        halves = [np.split(line, [min(len(line) // 2, QUERY_TOKENS)]) for line in distinct.values()]
        texts = [query for query, _ in halves] + [document for _, document in halves]
        rows, places = np.unique(np.concatenate(texts), return_inverse=True)
        bags = Bags.of(
            [words[row] for row in rows], rows, places.astype(np.int32), np.cumsum(list(map(len, texts)))
        )
        pairs = np.arange(len(texts)).reshape(2, -1).T
        return cls(bags, pairs, len(halves), search_half(distinct), k, (PASSAGE_RECALL,))

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        bags = self.texts if isinstance(self.texts, Bags) else self.texts.bags(space.model)
        ranks = {}
        for scorer, vectors in _text_vectors(space, bags):
            ranks[scorer] = np.full(len(asked), np.inf)
            ranks[scorer][asked] = self._ranks(vectors, self.pairs[asked])
        hits = {scorer: (rank <= self.k).astype(np.float64) for scorer, rank in ranks.items()}
        reciprocals = {scorer: 1 / rank for scorer, rank in ranks.items()}
        groups = self.pairs[:, 0]
        outcomes = (
            Outcomes(hits, asked, self.in_search, groups=groups, k=self.k),
            Outcomes(reciprocals, asked, self.in_search, groups=groups),
        )
        return dict(zip(self.score_names, outcomes, strict=False))

    def _ranks(self, vectors: Any, pairs: np.ndarray) -> np.ndarray:
        """The rank of each pair's document: 1 + the number of wrong ones that are at least as near."""
        from scipy.sparse import csr_array

        documents = vectors[self.queries :].T
        count = documents.shape[1]
        is_right = csr_array(
            (np.ones(len(self.pairs), bool), (self.pairs[:, 0], self.pairs[:, 1] - self.queries)),
            (self.queries, count),
        )
        ranks = np.ones(len(pairs))
        for chunk in chunks(len(pairs), count, 1 << 22):
            queries, answers = pairs[chunk].T
            cosines = vectors[queries] @ documents
            cosines = cosines if isinstance(cosines, np.ndarray) else cosines.toarray()
            of_answer = cosines[np.arange(len(queries)), answers - self.queries]
            cosines[is_right[queries].nonzero()] = -np.inf
            ranks[chunk] += np.count_nonzero(cosines >= of_answer[:, None], axis=1)
            ranks[chunk][of_answer == 0] = np.inf  # a text with no known word finds nothing
        return ranks


def _text_vectors(space: Space, bags: Bags) -> Iterator[tuple[str, Any]]:
    """Each scorer's name, and its unit vectors for the texts. Those of TF-IDF are sparse."""
    model = space.model
    for name in space.strategies:
        if name in CONTROLS:
            continue
        strategy, is_centred = strategy_and_centring(name)
        vectors = model.vectors(strategy, space.center or is_centred)
        for pooling in ("mean",) if is_centred else POOLINGS:
            yield pooled(name, pooling), vectors.encoder(pooling).of_bags(bags)
    if UNTRAINED in space.strategies:
        random = RandomVectors(model).of_words(UNTRAINED, np.arange(space.size))
        yield UNTRAINED, Vectors(model.keys, random, model.counts).encoder(DEFAULT_POOLING).of_bags(bags)
    yield TFIDF, _tfidf(bags)


def _tfidf(bags: Bags) -> Any:
    """TF-IDF with 1 + log(count), which retrieves better than plain counts. It uses unknown tokens too."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    counts = bags.counts.copy()
    counts.sum_duplicates()
    if not counts.nnz:
        return csr_array((counts.shape[0], 1))
    return csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
