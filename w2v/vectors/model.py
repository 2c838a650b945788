"""A trained model: the vocabulary and both tables."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import unpacked
from w2v.io.text import name_keys
from w2v.nn.huffman import Tree
from w2v.vectors import convert, storage
from w2v.vectors.files.reading import refuse_other_files
from w2v.vectors.gensim_calls import TO_GENSIM, fewer_arguments, no_attribute
from w2v.vectors.keys import Key, Keys
from w2v.vectors.queries import Neighbours, Vectors, best_rows
from w2v.vectors.recommender import LAST, Recommender
from w2v.vectors.strategies import STRATEGIES, combine, mean_row, pieces
from w2v.vectors.subwords import Subwords

if TYPE_CHECKING:
    from gensim.models import Word2Vec


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    words: list[str]
    """By falling count, unless training was continued in a way that keeps the rows in place."""
    counts: np.ndarray
    """int64 occurrences in the corpus. All zero where they are not known."""
    W: np.ndarray
    """Input vectors, words × dim."""
    V: np.ndarray | None
    """Output vectors. Hierarchical softmax and tied models have none."""
    tokenizer: Tokenizer
    info: dict[str, Any] = field(default_factory=dict)
    """JSON data, such as the settings. `info["strategy"]` is the default strategy."""
    subwords: Subwords | None = None
    """Those that a word's row of W is composed with. They also compose unseen words."""
    nodes: np.ndarray | None = None
    """Hierarchical softmax's output vectors, one for each inner node of `tree`."""
    links: np.ndarray | None = None
    """`Tree.links`, if continued training has kept a tree that no longer follows from `counts`."""
    generations: np.ndarray | None = None
    """After continued training, [words, 2]: the first and the last of the trainings whose corpus had each
    word. The training from scratch is number 0."""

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
        return cls(vectors.words, counts, vectors.matrix, None, vectors.tokenizer, {}, vectors.subwords)

    @classmethod
    def from_gensim(cls, model: Any) -> Model:
        """A copy of gensim's `Word2Vec`, `FastText` or `KeyedVectors`, with whatever tables that has."""
        return cls(**convert.fields_of_gensim(model))

    @cached_property
    def tree(self) -> Tree | None:
        """Hierarchical softmax's tree. Other models have none."""
        if self.nodes is None:
            return None
        return Tree.of(np.maximum(self.counts, 1)) if self.links is None else Tree(self.links)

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
        strategy = self.checked_strategy(strategy)
        matrix = combine(strategy, self.W, self.V)
        mean = mean_row(matrix) if center else None
        subwords = self.subwords and self.subwords.under(strategy, mean)
        keys = self.keys
        if self.subwords and not subwords:
            keys = keys.with_note("N-grams have no output vectors, so strategy V cannot compose it.")
        counts = self.counts if self.counts.any() else None
        return Vectors(keys, matrix if mean is None else matrix - mean, counts, subwords)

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
    def recommender(self) -> Recommender:
        return Recommender(
            self.W,
            self.V if self.nodes is None else self.nodes,
            self.tree,
            self.counts,
            self.generations,
            self.info.get("settings", {}),
        )

    def recommend(self, history: Any, topn: int = 10, *, last: int = LAST, keep_seen: bool = False) -> Any:
        """The likeliest next items after a history, oldest first, as (key, probability) pairs.

        A list of histories gives a list of answers. The `last` items predict, the later the more. None of the
        history is recommended, unless `keep_seen`. Unknown items are skipped, with a warning; a history with
        no known item gets the most popular ones.
        """
        if last < 1:
            raise SettingsError(f"last must be at least 1, not {last}.")
        given = [history] if isinstance(history, Key) else list(history)
        many = bool(given) and all(isinstance(own, Iterable) and not isinstance(own, str) for own in given)
        histories, recommender = self._known_rows(given if many else [given]), self.recommender
        popularity, answers = np.maximum(self.counts, 1) / np.maximum(self.counts, 1).sum(), []
        for piece in pieces(len(histories), len(self.words) * last, 1 << 24):
            known = [rows for rows in histories[piece] if len(rows)]
            found = iter(recommender.probabilities(known, last) if known else ())
            for rows in histories[piece]:
                chances, seen = (
                    next(found) if len(rows) else popularity,
                    set(() if keep_seen else rows.tolist()),
                )
                best = [row for row in best_rows(chances, topn + len(seen)) if row not in seen][
                    : max(topn, 0)
                ]
                answers.append([(self.words[row], float(chances[row])) for row in best])
        return answers if many else answers[0]

    def _known_rows(self, histories: list[Any]) -> list[np.ndarray]:
        found = [[(key, self.keys.find(key)) for key in history] for history in histories]
        known = [np.array([row for _, row in own if row is not None], np.intp) for own in found]
        if unknown := list(dict.fromkeys(str(key) for own in found for key, row in own if row is None)):
            empty = sum(not len(rows) for rows in known)
            rest = f" The most popular items answer {empty:,} with no known item." * bool(empty)
            warnings.warn(f"not in the vocabulary, and left out: {name_keys(unknown)}.{rest}", stacklevel=3)
        return known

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
        storage.write_model(Path(folder).expanduser(), {f.name: getattr(self, f.name) for f in fields(self)})


@fewer_arguments
def load(path: str | os.PathLike[str]) -> Model:
    """Open the model of a run folder, or a model folder. The tables are memory-mapped and read-only."""
    path = Path(path).expanduser()
    if path.is_file():
        with unpacked(path) as (stream, _):
            refuse_other_files(stream.peek(512))
    return Model(**storage.read_model(storage.find_model(path)))
