"""Cosine queries, with the names, arguments and results of gensim's `KeyedVectors`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from w2v.errors import SettingsError
from w2v.io.text import name_keys
from w2v.vectors import convert
from w2v.vectors.chunks import chunks
from w2v.vectors.files.reading import chosen_format, read_table
from w2v.vectors.files.writing import write_vectors
from w2v.vectors.gensim_calls import fewer_arguments
from w2v.vectors.keys import Key, warn_left_out
from w2v.vectors.strategies import mean_row, unit
from w2v.vectors.table import KeyedTable, Term

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors

Terms = Term | Iterable[Term | tuple[Term, float]] | None
"""One term, or a list of terms, each alone or with its weight."""
Neighbours = list[tuple[str, float]]
"""Words with their scores, the best first."""

_BATCH_CELLS = 1 << 24
_ROUNDING = 1e-6
"""A sum of vectors counts as zero if it is shorter than this share of its terms."""


class Vectors(KeyedTable):
    """Words and their vectors, which answer queries by cosine.

    In a search, `restrict_vocab=n` looks only at the n most frequent words, and `among=keys` only at the
    known ones of those keys. A search returns its `topn` best words as (word, score) pairs, the best first.
    With `topn=None` it returns an array of the scores of all the searched words, in the order of their rows.
    A query whose vector is zero raises SettingsError.
    """

    @fewer_arguments
    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Any:
        """The words nearest to Σ positive − Σ negative (3CosAdd), apart from the words of the query.

        Only the rows from `clip_start` up to `clip_end` are searched, unless `restrict_vocab` is given.
        """
        query, excluded = self._query(_weighted(positive, 1.0) + _weighted(negative, -1.0))
        span = slice(restrict_vocab) if restrict_vocab else slice(clip_start, clip_end or None)
        rows, matrix, lengths = self._searched(span, among)
        return self._ranked(matrix @ query / lengths, rows, topn, excluded)

    def most_similar_batch(
        self,
        queries: Iterable[Term],
        topn: int = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> list[Neighbours]:
        """The answer of `most_similar` for each key or vector. Matrix products make this faster.

        A key of the vocabulary whose vector is zero gets an empty answer, and one warning names such keys.
        """
        terms = [queries] if isinstance(queries, Key) else list(queries)
        is_zero = [isinstance(term, Key) and term in self and not self[term].any() for term in terms]
        if any(is_zero):
            zero_keys = list(map(str, compress(terms, is_zero)))
            warnings.warn(f"zero vectors have no neighbours: {name_keys(zero_keys)}.", stacklevel=2)
        asked = [self._query([(term, 1.0)]) for term, zero in zip(terms, is_zero, strict=True) if not zero]
        rows, matrix, lengths = self._searched(slice(restrict_vocab or None), among)
        answers = []
        for chunk in chunks(len(asked), len(rows), _BATCH_CELLS):
            cosines = np.stack([query for query, _ in asked[chunk]]) @ matrix.T
            cosines /= lengths
            for scores, (_, excluded) in zip(cosines, asked[chunk], strict=True):
                answers.append(self._ranked(scores, rows, topn, excluded))
        found = iter(answers)
        return [[] if zero else next(found) for zero in is_zero]

    def most_similar_cosmul(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Any:
        """The best words w by 3CosMul: Π cos(w, positive) / (Π cos(w, negative) + ε).

        Each cosine is first shifted to (1 + cos) / 2. The words of the query are left out.
        """
        above = _weighted(positive, 1.0)
        below = _weighted(negative, 1.0)
        if not above or any(weight != 1 for _, weight in above + below):
            raise SettingsError("3CosMul needs at least one positive word, and takes no weights.")
        _, excluded = self._query(above + [(term, -1.0) for term, _ in below])
        rows, matrix, lengths = self._searched(slice(restrict_vocab or None), among)
        terms = np.stack([self._vector(term, norm=True) for term, _ in above + below])
        shifted = (1 + terms @ matrix.T / lengths) / 2
        numerator = shifted[: len(above)].prod(axis=0)
        denominator = shifted[len(above) :].prod(axis=0) + 1e-6
        return self._ranked(numerator / denominator, rows, topn, excluded)

    def similar_by_key(self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        """The words nearest to a key."""
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        """The words nearest to a word."""
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: np.ndarray, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """The words nearest to a vector."""
        return self.most_similar([np.asarray(vector)], topn=topn, restrict_vocab=restrict_vocab)

    def most_similar_to_given(self, key1: Key, keys_list: str | Sequence[Key]) -> Key:
        """The key of `keys_list` that is nearest to `key1`."""
        keys_list = self.tokens(keys_list) if isinstance(keys_list, str) else keys_list
        if not len(keys_list):
            raise SettingsError("Give at least one word to choose from.")
        query, _ = self._query([(key1, 1.0)])
        return keys_list[int(np.argmin(self.distances(query, keys_list)))]

    def similarity(self, w1: Key, w2: Key) -> float:
        """The cosine between two keys."""
        return float(self.get_vector(w1, norm=True) @ self.get_vector(w2, norm=True))

    def n_similarity(self, ws1: str | Iterable[Key], ws2: str | Iterable[Key]) -> float:
        """The cosine between the means of two lists of words, or of two texts."""
        first, second = (unit(self.get_mean_vector(words, pre_normalize=False)) for words in (ws1, ws2))
        return float(first @ second)

    def relative_cosine_similarity(self, wa: Key, wb: Key, topn: int = 10) -> float:
        """The cosine of `wa` and `wb`, divided by the sum of the cosines of `wa`'s `topn` nearest words."""
        total = sum(cosine for _, cosine in self.most_similar([wa], topn=topn))
        if not total:
            raise SettingsError(f"{wa!r} has no similar words to compare with.")
        return self.similarity(wa, wb) / total

    def distance(self, w1: Key, w2: Key) -> float:
        """The cosine distance, 1 − cosine, between two keys."""
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Term, other_words: str | Iterable[Key] = ()) -> np.ndarray:
        """The cosine distance to each of `other_words`, or to every word if none is given."""
        other_words = self.tokens(other_words) if isinstance(other_words, str) else other_words
        query = unit(self._vector(word_or_vector))
        other_vectors = self[other_words]
        if len(other_vectors):
            return 1 - unit(other_vectors) @ query
        return 1 - self.matrix @ query / self._lengths

    @staticmethod
    def cosine_similarities(vector_1: np.ndarray, vectors_all: np.ndarray) -> np.ndarray:
        """The cosine between a vector and each row of a matrix."""
        return unit(np.asarray(vectors_all)) @ unit(np.asarray(vector_1))

    def closer_than(self, key1: Key, key2: Key) -> list[str]:
        """The words that are closer to `key1` than `key2` is."""
        _, excluded = self._query([(key1, 1.0)])
        distances = self.distances(key1)
        limit = distances[self.get_index(key2)] if key2 in self else self.distance(key1, key2)
        return [self.words[row] for row in np.flatnonzero(distances < limit) if row not in excluded]

    def rank(self, key1: Key, key2: Key) -> int:
        """The place of `key2` among the neighbours of `key1`. The nearest has rank 1."""
        return len(self.closer_than(key1, key2)) + 1

    def rank_by_centrality(self, words: Iterable[Key], use_norm: bool = True) -> list[tuple[float, Key]]:
        """The known words as (similarity to their mean, word), the most central first.

        With `use_norm` the vectors are first scaled to length 1, so that the similarity is a cosine.
        """
        asked = list(self._keys.tokens(words) if isinstance(words, str) else words)
        if not asked:
            raise SettingsError("Give at least one word.")
        known = [word for word in asked if self.has_vector_for(word)]
        if not known:
            raise self._keys.unknown(asked[0])
        warn_left_out([word for word in asked if not self.has_vector_for(word)])
        vectors = unit(self[known]) if use_norm else self[known]
        centre, _ = self._query([(vector, 1.0) for vector in vectors])
        centrality = (vectors @ centre).tolist()
        pairs = zip(centrality, known, strict=True)
        return sorted(pairs, key=lambda pair: (pair[0], str(pair[1])), reverse=True)

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """The odd one out: the word that is furthest from the mean of the words."""
        return self.rank_by_centrality(words)[-1][1]

    def to_gensim(self) -> KeyedVectors:
        """A copy as gensim's `KeyedVectors`."""
        return convert.to_gensim(self)

    def to_torch(
        self, freeze: bool = True, *, padding: bool = False, unknown: bool = False
    ) -> torch.nn.Embedding:
        """A copy as a torch embedding, whose row `key_to_index[word]` is the word's vector.

        `unknown` adds the mean vector as row `len(self)`. `padding` adds a last row of zeros, which is the
        embedding's `padding_idx`.
        """
        import torch

        rows = [self.matrix]
        if unknown:
            rows.append(mean_row(self.matrix)[None])
        if padding:
            rows.append(np.zeros((1, self.vector_size), np.float32))
        table = torch.from_numpy(np.concatenate(rows))
        return torch.nn.Embedding.from_pretrained(
            table, freeze=freeze, padding_idx=len(table) - 1 if padding else None
        )

    def evaluate_word_pairs(self, *args: Any, **kwargs: Any) -> Any:
        """Run gensim's method of this name on a copy."""
        return self.to_gensim().evaluate_word_pairs(*args, **kwargs)

    def evaluate_word_analogies(self, *args: Any, **kwargs: Any) -> Any:
        """Run gensim's method of this name on a copy."""
        return self.to_gensim().evaluate_word_analogies(*args, **kwargs)

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse gensim's call for opening a pickle, and say what to use."""
        raise TypeError(
            "Vectors are never pickled by w2v. Use w2v.load(folder).wv or w2v.load_vectors(file). gensim's "
            "KeyedVectors.load opens what to_gensim().save wrote."
        )

    @classmethod
    @fewer_arguments
    def load_word2vec_format(
        cls,
        fname: str | os.PathLike[str],
        *,
        binary: bool = False,
        encoding: str = "utf-8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        no_header: bool = False,
    ) -> Vectors:
        """Read a vector file. This is `w2v.load_vectors` under gensim's name."""
        format = chosen_format(None, binary, no_header)
        return cls(*read_table(fname, format, limit, encoding, unicode_errors))

    @fewer_arguments
    def save_word2vec_format(
        self, fname: str | os.PathLike[str], *, binary: bool = False, write_header: bool = True
    ) -> None:
        """Write word2vec text or binary, or GloVe text if there is to be no header.

        As in gensim, any file of that name is replaced.
        """
        if binary and not write_header:
            raise SettingsError("A binary file needs its header.")
        text_format = "text" if write_header else "glove"
        write_vectors(self, fname, "binary" if binary else text_format, force=True)

    def _query(self, terms: list[tuple[Term, float]]) -> tuple[np.ndarray, set[int]]:
        """The unit vector to search for, and the rows to leave out of the answer."""
        if not terms:
            raise SettingsError("Give at least one word.")
        weighted = np.array([self._vector(term, norm=True) for term, _ in terms], np.float64)
        weighted *= [[weight] for _, weight in terms]
        total = weighted.sum(axis=0)
        length = np.linalg.norm(total)
        if not np.isfinite(length):
            raise SettingsError("The query's vectors and weights must be finite, and not NaN.")
        if length <= _ROUNDING * np.linalg.norm(weighted):
            keys = [str(term) for term, _ in terms if isinstance(term, Key)]
            query = f"The query for {name_keys(keys)}" if keys else "The query"
            raise SettingsError(
                f"{query} is a zero vector, so no word is nearer to it than another. Its words are unknown "
                "or untrained, or they cancel out."
            )
        return (total / length).astype(np.float32), self._rows_of_keys(terms)

    def _rows_of_keys(self, terms: list[tuple[Term, float]]) -> set[int]:
        """The rows of the terms that are keys of the vocabulary."""
        return {self.get_index(term) for term, _ in terms if isinstance(term, Key) and term in self}

    def _searched(self, span: slice, among: Iterable[Key] | None) -> tuple[np.ndarray, ...]:
        """The rows to search, in rising order, with their vectors and the lengths of those."""
        if span.stop is not None and span.stop < 0:
            raise SettingsError(f"The number of words to search must be positive, not {span.stop}.")
        rows = np.arange(len(self))[span]
        if among is None:
            return rows, self.matrix[span], self._lengths[span]
        keys = [among] if isinstance(among, Key) else among
        chosen = np.array(sorted({row for row in map(self._keys.find, keys) if row is not None}), np.intp)
        rows = chosen[np.isin(chosen, rows)]
        return rows, self.matrix[rows], self._lengths[rows]

    def _ranked(self, scores: np.ndarray, rows: np.ndarray, topn: int | None, excluded: set[int]) -> Any:
        """The `topn` best words that are not `excluded`. `scores[i]` is the score of `rows[i]`."""
        if topn is None:
            return scores
        if topn < 1:
            return []
        best = best_rows(scores, topn + len(excluded))
        return [(self.words[rows[i]], float(scores[i])) for i in best if rows[i] not in excluded][:topn]


def _weighted(terms: Terms, weight: float) -> list[tuple[Term, float]]:
    """Pair each term with `weight`. As in gensim, a term that comes with a weight keeps that one."""
    if terms is None:
        return []
    if isinstance(terms, Key):
        return [(terms, weight)]
    # A flat array of floats is one vector. A flat array of integers or strings is a list of keys.
    if isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f":
        return [(terms, weight)]
    return [(term[0], float(term[1])) if isinstance(term, tuple | list) else (term, weight) for term in terms]


def best_rows(scores: np.ndarray, n: int) -> list[int]:
    """The positions of the `n` highest scores, highest first. Of equal scores the earlier one wins."""
    wanted = min(n, len(scores))
    if wanted < 1:
        return []
    floor = np.partition(scores, -wanted)[-wanted]
    candidates = np.flatnonzero(scores >= floor)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:wanted]].tolist()
