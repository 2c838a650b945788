"""A read-only table with one vector for each word, looked up by key. `queries.py` adds the searches."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.vectors.gensim_calls import TO_GENSIM, no_attribute
from w2v.vectors.keys import Key, Keys
from w2v.vectors.pooling import Pooling
from w2v.vectors.strategies import DEFAULT_POOLING, lengths, unit
from w2v.vectors.subwords import Subwords

if TYPE_CHECKING:
    from w2v.vectors.encoder import Encoder

Term = Key | np.ndarray
"""A key, or a vector of the table's dimension."""


class KeyedTable:
    """Looks vectors up and averages them, under the method names of gensim's `KeyedVectors`."""

    def __init__(
        self,
        words: Keys | Sequence[str],
        matrix: np.ndarray,
        counts: np.ndarray | None = None,
        subwords: Subwords | None = None,
        sources: tuple[Path, ...] = (),
        pooling: str | None = None,
    ) -> None:
        """Wrap `matrix`, [words, dim], which is copied only if it is not a float32 array.

        A plain list of `words` is matched as written, and `Keys` brings its own tokenizer. `counts` has each
        word's count in the corpus, and `subwords` gives vectors to unseen words. `sources` are the files
        that the vectors came from: an export is as private as they are. `pooling` is the one that a
        run chose for texts, if any.
        """
        self._keys = words if isinstance(words, Keys) else Keys(list(words), Tokenizer("keys"))
        self.matrix = np.asarray(matrix, np.float32).view()
        self.matrix.flags.writeable = False  # the norms are cached, and a model's strategies share rows
        self.counts = counts
        self.subwords = subwords
        self.sources = sources
        self.pooling = pooling
        self.subtracted: np.ndarray | None = None
        """The mean vector, if it was subtracted from every row."""
        self._encoders: dict[str, Encoder] = {}
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words):
            raise FormatError(f"{len(self.words)} words do not fit a matrix of shape {self.matrix.shape}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} words, dim {self.vector_size})"

    @property
    def words(self) -> list[str]:
        return self._keys.words

    @property
    def tokenizer(self) -> Tokenizer:
        return self._keys.tokenizer

    @property
    def index_to_key(self) -> list[str]:
        return self.words

    @property
    def key_to_index(self) -> dict[str, int]:
        return self._keys.rows

    @property
    def vectors(self) -> np.ndarray:
        return self.matrix

    @property
    def vector_size(self) -> int:
        return int(self.matrix.shape[1])

    @cached_property
    def norms(self) -> np.ndarray:
        return np.linalg.norm(self.matrix, axis=1)

    def fill_norms(self, force: bool = False) -> None:
        """Do nothing: `norms` are computed on first use, and the vectors never change."""

    @cached_property
    def _lengths(self) -> np.ndarray:
        """The norms to divide by, with 1 for a zero row."""
        return lengths(self.matrix)

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, Key) and self._keys.find(key) is not None

    def __getitem__(self, key_or_keys: Key | Iterable[Key]) -> np.ndarray:
        if isinstance(key_or_keys, Key):
            return self.get_vector(key_or_keys)
        vectors = [self.get_vector(key) for key in key_or_keys]
        return np.array(vectors, np.float32).reshape(-1, self.vector_size)

    def __setitem__(self, key: object, vector: object) -> None:
        raise TypeError(f"These vectors are read-only. {TO_GENSIM}")

    if not TYPE_CHECKING:  # or the type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

    def tokens(self, text: str) -> list[str]:
        """The tokens that the model's tokenizer makes of a text, known or not."""
        return self._keys.tokens(text)

    def lost_words(self, text: str) -> list[str]:
        """The words of a text from which the model's tokenizer drops a symbol, such as `C++`."""
        return self._keys.lost_words(text)

    def has_index_for(self, key: Key) -> bool:
        """Whether the key is in the vocabulary."""
        return key in self

    def has_vector_for(self, key: Key) -> bool:
        """Whether the key is known, or can be composed from its n-grams or its morphemes."""
        return bool(self._keys.parts(key, bool(self.subwords)))

    def get_index(self, key: Key, default: int | None = None) -> int:
        """The key's row. An unknown key gives `default`, or raises UnknownWordError if there is none."""
        if default is not None and key not in self:
            return default
        return self._keys.row(key)

    def get_vector(self, key: Key, norm: bool = False) -> np.ndarray:
        """The key's vector, composed from its parts if it is unseen. `norm` scales it to length 1."""
        parts = self._keys.parts(key, bool(self.subwords))
        if not parts:
            raise self._keys.unknown(key)
        vectors = [self._part(part) for part in parts]
        vector = vectors[0] if len(vectors) == 1 else np.mean(vectors, 0)
        return unit(vector) if norm else vector

    def get_vecattr(self, key: Key, attr: str) -> int:
        """A key's `count`. Where counts are not known, words are numbered downwards, as in gensim."""
        if attr != "count":
            raise KeyError(f"The only attribute of a key is 'count', not {attr!r}. {TO_GENSIM}")
        row = self._keys.row(key)
        return len(self) - row if self.counts is None else int(self.counts[row])

    def get_normed_vectors(self) -> np.ndarray:
        """A copy of the matrix whose rows have length 1."""
        return self.matrix / self._lengths[:, None]

    def get_mean_vector(
        self,
        keys: str | Iterable[Term],
        weights: Sequence[float] | np.ndarray | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> np.ndarray:
        """The weighted mean of a list of keys or vectors, or of the tokens of a text.

        `pre_normalize` scales each key's vector to length 1 first, and `post_normalize` scales the mean. With
        `ignore_missing`, unknown keys are skipped, and the mean is zero if all are unknown. Without it, an
        unknown key raises UnknownWordError.
        """
        terms: list[Any] = self._keys.tokens(keys) if isinstance(keys, str) else list(keys)
        if not terms and not isinstance(keys, str):
            raise SettingsError("Give at least one word.")
        if weights is not None and len(weights) != len(terms):
            raise SettingsError(f"{len(terms)} keys need {len(terms)} weights, not {len(weights)}.")
        if weights is None:
            weights = [1.0] * len(terms)
        has_vector: Callable[[Any], bool] = self.has_vector_for
        if isinstance(keys, str) and not self.subwords:
            # A text's tokens are in their final spelling, and need no second pass through the tokenizer.
            has_vector = self.key_to_index.__contains__

        if not isinstance(keys, str):
            self._warn_of_texts(terms)

        total = np.zeros(self.vector_size)
        total_weight = 0.0
        for term, weight in zip(terms, weights, strict=True):
            may_be_skipped = ignore_missing and not isinstance(term, np.ndarray)
            if may_be_skipped and not (isinstance(term, Key) and has_vector(term)):
                continue
            total += weight * self._vector(term, norm=pre_normalize)
            total_weight += abs(weight)
        mean = (total / (total_weight or 1)).astype(np.float32)
        return unit(mean) if post_normalize else mean

    def _warn_of_texts(self, terms: list[Any]) -> None:
        """Warn if a list that should hold keys holds none, but texts of several words."""
        if not all(isinstance(term, str) and term not in self for term in terms):
            return
        if any(len(term.split()) > 1 for term in terms):
            warnings.warn(
                "get_mean_vector takes one text or a list of keys, and none of these is a key. For a vector "
                "of each text, use encode.",
                stacklevel=3,
            )

    def encode(self, texts: Any, pooling: str | None = None) -> np.ndarray:
        """A unit vector for each text, as float32 [texts, dim]. One string alone gives one vector, [dim].

        `texts` is a list, a column or a stream. Each is a string, which the model's tokenizer cuts, or a list
        of tokens. `pooling` is `mean`, `sif` or `whitened`: by default the run's choice, or else `whitened`.
        A text with no known word gives zeros, and a warning counts such texts.
        """
        encoder = self.encoder(pooling)
        return encoder.encode([texts])[0] if isinstance(texts, str) else encoder.encode(texts)

    def encode_batches(self, texts: Iterable[Any], pooling: str | None = None) -> Iterator[np.ndarray]:
        """The same vectors as `encode` gives, a batch at a time, so that a stream may have any length."""
        return self.encoder(pooling).batches([texts] if isinstance(texts, str) else texts)

    def encoder(self, pooling: str | None = None) -> Encoder:
        """The encoder behind `encode`. It is kept, since it fits its pooling to the whole table."""
        from w2v.vectors.encoder import Encoder  # imports Arrow's kernels, which a query does without

        name = pooling or self.pooling or DEFAULT_POOLING
        if name not in self._encoders:
            self._encoders[name] = Encoder(self._keys, self.pooled(name), bool(self.subwords))
        return self._encoders[name]

    def pooled(self, pooling: str | None = None) -> Pooling:
        """The pooling of this table, which gives each word the row that a text sums."""
        name, matrix = pooling or self.pooling or DEFAULT_POOLING, self.matrix
        if name == "sif" and self.subtracted is not None:  # it finds the common direction itself
            matrix = matrix + self.subtracted
        return Pooling(name, matrix, self.counts, self.subwords)

    def pruned(self, limit: int) -> Self:
        """The first `limit` words, with the same n-grams and tokenizer, less the phrases that are gone."""
        if limit < 1:
            raise SettingsError(f"limit must be at least 1, not {limit}.")
        keys = Keys(self.words[:limit], self.tokenizer.with_phrases_for(self.words[:limit]))
        counts = None if self.counts is None else self.counts[:limit]
        pruned = type(self)(keys, self.matrix[:limit], counts, self.subwords, self.sources, self.pooling)
        pruned.subtracted = self.subtracted
        return pruned

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_encoders": {}}

    def _part(self, part: int | str) -> np.ndarray:
        """The vector of one of `Keys.parts`: a row, or an unseen token."""
        if isinstance(part, str) and self.subwords:
            return self.subwords.vector(part)
        return self.matrix[int(part)]

    def _vector(self, term: Term, norm: bool = False) -> np.ndarray:
        """A key's vector. As in gensim, a term that is already a vector is never normalized."""
        if not isinstance(term, np.ndarray):
            return self.get_vector(term, norm)
        if term.shape != (self.vector_size,) or term.dtype.kind not in "fiu" or not np.isfinite(term).all():
            raise SettingsError(
                f"A query vector must hold {self.vector_size} finite numbers; this one has shape "
                f"{term.shape} and type {term.dtype}."
            )
        return term.astype(np.float32, copy=False)
