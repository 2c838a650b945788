"""`Model`, which holds a trained vocabulary and its tables, and `load`, which opens a saved one.

Every logged MLflow model imports `w2v.vectors.model.load`, so that name must stay. Opening a model and
querying it must import neither torch, Ray nor pydantic, which would take longer than the query.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import unpacked
from w2v.nn.huffman import Tree
from w2v.vectors import convert, storage
from w2v.vectors.chunks import chunks
from w2v.vectors.files.reading import refuse_other_files
from w2v.vectors.generations import Generations
from w2v.vectors.gensim_calls import TO_GENSIM, fewer_arguments, no_attribute
from w2v.vectors.keys import Key, Keys, warn_left_out
from w2v.vectors.queries import Neighbours, Vectors, best_rows
from w2v.vectors.recommender import LAST, Recommender, default_cosine_weight
from w2v.vectors.strategies import (
    DEFAULT_POOLING,
    STRATEGIES,
    centred,
    combine,
    mean_row,
    pooled,
    strategy_and_centring,
)
from w2v.vectors.subwords import Subwords

if TYPE_CHECKING:
    from gensim.models import Word2Vec

_RECOMMEND_CELLS = 1 << 24
"""`recommend` computes about this many scores at once."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. `vectors` and `wv` give its words' vectors, which answer queries by cosine."""

    words: list[str]
    """The vocabulary in the order of the rows: by falling count, unless continued training kept the order."""
    counts: np.ndarray
    """How often each word occurs in the corpus, as int64. All are zero if the counts are not known."""
    W: np.ndarray
    """The input vectors, [words, dim]."""
    V: np.ndarray | None
    """The output vectors, [words, dim]. Hierarchical softmax, tied models and vector files have none."""
    tokenizer: Tokenizer
    info: dict[str, Any] = field(default_factory=dict)
    """JSON data, such as the settings. `info["strategy"]` and any `info["pooling"]` are the defaults."""
    subwords: Subwords | None = None
    """The n-gram vectors, which give a vector to an unseen word. The rows of W already include them."""
    nodes: np.ndarray | None = None
    """Hierarchical softmax's output vectors, one for each inner node of `tree`."""
    links: np.ndarray | None = None
    """`Tree.links`, if the tree does not follow from `counts`: it is gensim's, or an earlier model's."""
    generations: Generations | None = None
    """Which keys have been trained against which. It is None for a model that was never continued."""
    sources: tuple[Path, ...] = ()
    """The files that the model came from. If one is private, so is all that is saved or exported from it."""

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
        return cls(
            vectors.words,
            counts,
            vectors.matrix,
            None,
            vectors.tokenizer,
            {"pooling": vectors.pooling} if vectors.pooling else {},
            subwords=vectors.subwords,
            sources=vectors.sources,
        )

    @classmethod
    def from_gensim(cls, model: Any) -> Model:
        """A copy of gensim's `Word2Vec`, `FastText` or `KeyedVectors`, with whatever tables that has."""
        return cls(**convert.fields_of_gensim(model))

    @cached_property
    def tree(self) -> Tree | None:
        """Hierarchical softmax's tree. Other models have none."""
        if self.nodes is None:
            return None
        if self.links is not None:
            return Tree(self.links)
        return Tree.of(np.maximum(self.counts, 1))

    @property
    def dim(self) -> int:
        return int(self.W.shape[1])

    @property
    def strategies(self) -> tuple[str, ...]:
        """The names of the strategies that this model's tables allow."""
        return ("W",) if self.V is None else STRATEGIES

    @property
    def default_strategy(self) -> str:
        """The strategy that the run exported, or else W."""
        return str(self.info.get("strategy") or "W")

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.words, self.tokenizer)

    def set_default(self, scorer: str, pooling: str | None = None) -> None:
        """Record a strategy, which may be `centred`, and any pooling, as the defaults of this model."""
        self.info["strategy"], self.info["center"] = strategy_and_centring(scorer)
        if pooling:
            self.info["pooling"] = pooling

    @property
    def text_scorer(self) -> str:
        """The defaults of `encode` as an evaluation names them."""
        return pooled(self.default_scorer, self.info.get("pooling", DEFAULT_POOLING))

    @property
    def default_scorer(self) -> str:
        """The default strategy as an evaluation names it, which tells whether it is centred."""
        return centred(self.default_strategy) if self.info.get("center") else self.default_strategy

    def checked_strategy(self, strategy: str | None) -> str:
        """The strategy's name as `STRATEGIES` spells it. None stands for the default strategy.

        Case is ignored. Raises SettingsError if this model does not have the strategy.
        """
        asked = strategy or self.default_strategy
        for name in self.strategies:
            if name.lower() == asked.lower():
                return name
        reason = " (it has no output vector for each word)" if self.V is None else ""
        raise SettingsError(f"No strategy {asked!r}: this model has {', '.join(self.strategies)}{reason}.")

    def vectors(self, strategy: str | None = None, center: bool | None = None) -> Vectors:
        """The strategy's vector for each word, ready for queries. `center` subtracts their mean from each.

        With neither argument, these are the vectors that the run chose, which `best` may have centred.
        """
        if center is None:
            center = strategy is None and bool(self.info.get("center"))
        strategy = self.checked_strategy(strategy)
        matrix = combine(strategy, self.W, self.V)
        mean = None
        if center:
            mean = mean_row(matrix)
            matrix = matrix - mean
        keys = self.keys
        subwords = None
        if self.subwords and strategy == "V":
            keys = keys.with_note("N-grams have no output vectors, so strategy V cannot compose it.")
        elif self.subwords:
            subwords = self.subwords.for_strategy(strategy, mean)
        counts = self.counts if self.counts.any() else None
        vectors = Vectors(keys, matrix, counts, subwords, self.sources, self.info.get("pooling"))
        vectors.subtracted = mean
        return vectors

    def encode(self, texts: Any, pooling: str | None = None, strategy: str | None = None) -> np.ndarray:
        """A unit vector for each text, as `Vectors.encode` gives. By default the run's choices are used."""
        chosen = strategy and self.checked_strategy(strategy), self.default_scorer, self.info.get("pooling")
        vectors = self._last_encoded.get(chosen)
        if vectors is None:
            self._last_encoded.clear()
            vectors = self._last_encoded[chosen] = self.vectors(strategy)
        return vectors.encode(texts, pooling)

    @cached_property
    def _last_encoded(self) -> dict[tuple, Vectors]:
        """The vectors that `encode` used last. Building them for each call would take longer than a text."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, without the tables that are derived from them."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def predict_output_word(self, context_words_list: Key | Iterable[Key], topn: int = 10) -> Neighbours:
        """The likeliest words near the given ones: softmax(V·h), where h is the mean of their W rows.

        Unknown words are left out with a warning, unless all are unknown. Negative sampling learns the log
        of a word's probability over its noise probability, so there the ranking favours words typical of the
        context.
        """
        if self.V is None:
            raise SettingsError("Context words need output vectors V, which this model does not have.")
        asked = [context_words_list] if isinstance(context_words_list, Key) else list(context_words_list)
        if not asked:
            raise SettingsError("Give at least one word.")
        rows = [row for row in map(self.keys.find, asked) if row is not None]
        if not rows:
            raise self.keys.unknown(asked[0])
        warn_left_out([word for word in asked if self.keys.find(word) is None])
        hidden = self.W[rows].mean(axis=0)
        if not hidden.any():
            raise SettingsError("The mean of these words is a zero vector, which predicts all words alike.")
        logits = (self.V @ hidden).astype(np.float64)
        weights = np.exp(logits - logits.max())
        probabilities = weights / weights.sum()
        return [(self.words[row], float(probabilities[row])) for row in best_rows(probabilities, topn)]

    @cached_property
    def recommender(self) -> Recommender:
        """The predictor behind `recommend`. Raises SettingsError if the model has no output vectors."""
        return Recommender(
            self.W,
            self.V if self.nodes is None else self.nodes,
            self.tree,
            self.counts,
            self.generations,
            self.info.get("settings", {}),
        )

    @property
    def cosine_weight(self) -> float:
        """How much the cosine counts in `recommend`: as fitted on held-out users, or else by default."""
        return float(self.info.get("cosine_weight", default_cosine_weight(len(self.words))))

    def recommend(
        self,
        history: Any,
        topn: int = 10,
        *,
        last: int = LAST,
        keep_seen: bool = False,
        cosine_weight: float | None = None,
    ) -> Any:
        """The likeliest next items after a history, as (key, probability) pairs.

        A history lists its items oldest first. A list of histories gives a list of answers. Only the `last`
        items predict, and a later one counts for more. No item of the history is recommended, unless
        `keep_seen`. Unknown items are skipped with a warning, and a history with no known item gets the most
        popular ones.

        `cosine_weight` replaces the model's own. With 0 the ranking is worse for rare items, but the
        probabilities are calibrated.
        """
        cosine_weight = self.cosine_weight if cosine_weight is None else cosine_weight
        if not 0 <= cosine_weight <= 1000:
            raise SettingsError(f"cosine_weight must be from 0 to 1,000, not {cosine_weight}.")
        if last < 1:
            raise SettingsError(f"last must be at least 1, not {last}.")
        entries = [history] if isinstance(history, Key) else list(history)
        many = bool(entries) and all(map(_is_history, entries))
        histories = self._known_rows(entries if many else [entries])
        answers = []
        for rows, probabilities in zip(
            histories, self._next_items(histories, cosine_weight, last), strict=True
        ):
            seen = set() if keep_seen else set(rows.tolist())
            best = [row for row in best_rows(probabilities, topn + len(seen)) if row not in seen]
            answers.append([(self.words[row], float(probabilities[row])) for row in best[: max(topn, 0)]])
        return answers if many else answers[0]

    def _next_items(
        self, histories: list[np.ndarray], cosine_weight: float, last: int
    ) -> Iterator[np.ndarray]:
        """Yield each history's probabilities for the next item. Popularity answers an empty history."""
        recommender = self.recommender
        counts = np.maximum(self.counts, 1)
        popularity = counts / counts.sum()
        for chunk in chunks(len(histories), len(self.words) * last, _RECOMMEND_CELLS):
            not_empty = [rows for rows in histories[chunk] if len(rows)]
            predictions = iter(recommender.probabilities(not_empty, cosine_weight, last) if not_empty else ())
            for rows in histories[chunk]:
                yield next(predictions) if len(rows) else popularity

    def _known_rows(self, histories: list[Any]) -> list[np.ndarray]:
        """Each history as the rows of its known items. One warning names the unknown ones."""
        known = []
        unknown = []
        for history in histories:
            rows = []
            for key in history:
                row = self.keys.find(key)
                if row is None:
                    unknown.append(str(key))
                else:
                    rows.append(row)
            known.append(np.array(rows, np.intp))
        empty = sum(len(rows) == 0 for rows in known)
        note = f"Histories with no known item get the most popular ones: {empty:,} in all." if empty else ""
        warn_left_out(unknown, note, stacklevel=4)
        return known

    @cached_property
    def wv(self) -> Vectors:
        """The input vectors, as in gensim, whatever the default strategy is."""
        return self.vectors("W")

    def to_gensim(self) -> Word2Vec:
        """A copy as gensim's `Word2Vec`, with W, V, the counts and the settings.

        The copy trains by negative sampling, whatever the loss was. It has no n-grams and no tree, and its
        output vectors are zero if this model has no V.
        """
        return convert.to_word2vec(self.wv, self.V, convert.gensim_settings(self.info))

    if not TYPE_CHECKING:  # or the type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            """Look up a table or a setting by gensim's name for it."""
            if "info" in vars(self):  # pickle and copy ask before there are any fields
                known = {"vector_size": self.dim, "syn1neg": self.V, **convert.gensim_settings(self.info)}
                known["corpus_total_words"] = self.info.get("tokens")
                if known.get(name) is not None:
                    return known[name]
            advice = f"Use model.wv.{name}." if hasattr(Vectors, name) else ""
            raise no_attribute(self, name, advice)

        def __getitem__(self, key: object) -> Any:
            raise TypeError(f"As in gensim 4, words are looked up in model.wv. {TO_GENSIM}")

    @staticmethod
    @fewer_arguments
    def load(path: str | os.PathLike[str]) -> Model:
        """Open a saved model. This is `w2v.load` under gensim's name."""
        return load(path)

    @fewer_arguments
    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model folder, replacing an earlier model there only once the new one is whole.

        Another tool's files under the names of a model's raise FormatError, unless `force` replaces them.
        """
        by_name = {part.name: getattr(self, part.name) for part in fields(self)}
        storage.write_model(Path(folder).expanduser(), by_name, force)


@fewer_arguments
def load(path: str | os.PathLike[str]) -> Model:
    """Open the model of a run folder, or a model folder. The tables are memory-mapped and read-only."""
    path = Path(path).expanduser()
    if path.is_file():  # no file is a model, but a pickle, say, gets advice of its own
        with unpacked(path) as (stream, _):
            refuse_other_files(stream.peek(512))
    return Model(**storage.read_model(storage.find_model(path)))


def as_model(source: Any) -> Model:
    """A model, or vectors, of w2v or of gensim, as a `Model`."""
    if isinstance(source, Model):
        return source
    return Model.from_vectors(source) if isinstance(source, Vectors) else Model.from_gensim(source)


def _is_history(entry: object) -> bool:
    return isinstance(entry, Iterable) and not isinstance(entry, str)
