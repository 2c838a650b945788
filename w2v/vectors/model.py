"""A trained model: the vocabulary and both tables."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import unpacked
from w2v.vectors import convert, storage
from w2v.vectors.files.reading import refuse_other_files
from w2v.vectors.gensim_calls import TO_GENSIM, fewer_arguments, no_attribute
from w2v.vectors.keys import Key, Keys
from w2v.vectors.queries import Neighbours, Vectors, best_rows
from w2v.vectors.strategies import STRATEGIES, combine, mean_row

if TYPE_CHECKING:
    from gensim.models import Word2Vec


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    words: list[str]
    """By falling count."""
    counts: np.ndarray
    """int64 occurrences in the corpus. All zero where they are not known."""
    W: np.ndarray
    """Input vectors, words × dim."""
    V: np.ndarray | None
    """Output vectors. Hierarchical softmax and tied models have none."""
    tokenizer: Tokenizer
    info: dict[str, Any] = field(default_factory=dict)
    """JSON data, such as the settings. `info["strategy"]` is the default strategy."""

    def __post_init__(self) -> None:
        n = len(self.words)
        fits = self.W.ndim == 2 and len(self.W) == n and self.counts.shape == (n,)
        if not fits or (self.V is not None and self.V.shape != self.W.shape):
            V_shape = None if self.V is None else self.V.shape
            raise FormatError(
                f"The model's parts do not fit together: {n} words, counts {self.counts.shape}, "
                f"W {self.W.shape}, V {V_shape}."
            )

    def __repr__(self) -> str:
        return f"Model({len(self.words):,} words, dim {self.dim}, strategies {', '.join(self.strategies)})"

    @classmethod
    def from_vectors(cls, vectors: Vectors) -> Model:
        """A model whose one table, W, is the given vectors."""
        counts = np.zeros(len(vectors), np.int64) if vectors.counts is None else vectors.counts
        return cls(vectors.words, counts, vectors.matrix, None, vectors.tokenizer)

    @property
    def dim(self) -> int:
        return int(self.W.shape[1])

    @property
    def strategies(self) -> tuple[str, ...]:
        return ("W",) if self.V is None else STRATEGIES

    @property
    def default_strategy(self) -> str:
        return str(self.info.get("strategy") or "W")

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.words, self.tokenizer)

    def checked_strategy(self, strategy: str | None) -> str:
        """The strategy's name as `STRATEGIES` spells it, or the default for None."""
        asked = strategy or self.default_strategy
        for name in self.strategies:
            if name.lower() == asked.lower():
                return name
        reason = " (it has no output vector for each word)" if self.V is None else ""
        raise SettingsError(f"No strategy {asked!r}: this model has {', '.join(self.strategies)}{reason}.")

    def vectors(self, strategy: str | None = None, center: bool = False) -> Vectors:
        """One vector a word, ready for queries. `center` subtracts the mean vector from each."""
        matrix = combine(self.checked_strategy(strategy), self.W, self.V)
        if center:
            matrix = matrix - mean_row(matrix)
        return Vectors(self.keys, matrix, counts=self.counts if self.counts.any() else None)

    def predict_output_word(self, context_words_list: Key | Iterable[Key], topn: int = 10) -> Neighbours:
        """Likely words near the given ones: softmax(V·h), where h is the mean of their W rows.

        Unknown words are left out unless all are unknown. Negative sampling learns the log of a word's
        probability over its noise probability, so there the ranking favours words typical of the context.
        """
        if self.V is None:
            raise SettingsError("Context words need output vectors V, which this model does not have.")
        asked = [context_words_list] if isinstance(context_words_list, Key) else list(context_words_list)
        if not asked:
            raise SettingsError("Give at least one word.")
        rows = [row for row in map(self.keys.find, asked) if row is not None] or [self.keys.row(asked[0])]
        logits = (self.V @ self.W[rows].mean(axis=0)).astype(np.float64)
        weights = np.exp(logits - logits.max())
        probabilities = weights / weights.sum()
        return [(self.words[row], float(probabilities[row])) for row in best_rows(probabilities, topn)]

    @cached_property
    def wv(self) -> Vectors:
        """The input vectors, as in gensim, whatever the default strategy is."""
        return self.vectors("W")

    def to_gensim(self) -> Word2Vec:
        """A copy as gensim's `Word2Vec`, with both tables, the counts and the settings."""
        return convert.to_word2vec(self.wv, self.V, convert.gensim_settings(self.info))

    if not TYPE_CHECKING:  # or the type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            """The tables and settings under gensim's names."""
            if "info" in vars(self):  # pickle and copy ask before there are any fields
                known = {"vector_size": self.dim, "syn1neg": self.V, **convert.gensim_settings(self.info)}
                known["corpus_total_words"] = self.info.get("tokens")
                if known.get(name) is not None:
                    return known[name]
            raise no_attribute(self, name, f"Use model.wv.{name}." if hasattr(Vectors, name) else "")

        def __getitem__(self, key: object) -> Any:
            raise TypeError(f"As in gensim 4, words are looked up in model.wv. {TO_GENSIM}")

    @staticmethod
    @fewer_arguments
    def load(path: str | os.PathLike[str]) -> Model:
        """`w2v.load` under gensim's name."""
        return load(path)

    @fewer_arguments
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model folder, replacing an earlier model there only once the new one is whole."""
        parts = (self.words, self.counts, self.W, self.V, self.tokenizer, self.info)
        storage.write_model(Path(folder).expanduser(), parts)


@fewer_arguments
def load(path: str | os.PathLike[str]) -> Model:
    """Open the model of a run folder, or a model folder. The tables are memory-mapped and read-only."""
    path = Path(path).expanduser()
    if path.is_file():
        with unpacked(path) as (stream, _):
            refuse_other_files(stream.peek(512))
    return Model(*storage.read_model(storage.find_model(path)))
