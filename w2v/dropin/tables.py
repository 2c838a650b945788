"""The arrays of a gensim model, as our kernel needs to know them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from w2v.errors import SettingsError
from w2v.nn.huffman import gensim_leaves
from w2v.tables.ngrams import WORDS_AT_ONCE, Composition
from w2v.vectors.chunks import chunks_of

NEGATIVE_SAMPLING, HIERARCHICAL_SOFTMAX = "negative_sampling", "hierarchical_softmax"


@dataclass(frozen=True)
class GensimTables:
    """Views of the arrays that a model trains. Each `locks` has factors on the learning rate of the rows."""

    inputs: np.ndarray
    """The words' input vectors. In a `FastText` these are their own rows, without their n-grams."""
    input_locks: np.ndarray
    outputs: dict[str, np.ndarray]
    """The output vectors of each of the model's losses."""
    ngrams: np.ndarray | None = None
    ngram_locks: np.ndarray | None = None

    @classmethod
    def of(cls, model: Any) -> GensimTables:
        wv = model.wv
        is_fasttext = hasattr(wv, "vectors_vocab")
        inputs = wv.vectors_vocab if is_fasttext else wv.vectors
        locks = wv.vectors_vocab_lockf if is_fasttext else wv.vectors_lockf
        words = gensim_leaves(wv) if model.hs else len(wv)
        outputs = {}
        if model.hs:
            outputs[HIERARCHICAL_SOFTMAX] = model.syn1[: words - 1]
        if model.negative:
            outputs[NEGATIVE_SAMPLING] = model.syn1neg[:words]
        if has_ngrams(model):
            return cls(inputs[:words], locks, outputs, wv.vectors_ngrams, wv.vectors_ngrams_lockf)
        return cls(inputs[:words], locks, outputs)

    @property
    def words(self) -> int:
        return len(self.inputs)

    @property
    def of_words(self) -> list[np.ndarray]:
        """Every table but that of the n-grams."""
        return [self.inputs, *self.outputs.values()]


def has_ngrams(model: Any) -> bool:
    return bool(getattr(model.wv, "bucket", 0))


def make_trainable(model: Any) -> None:
    """Put a model's arrays into the form that both kernels assume. gensim's would misread them, or crash.

    Scripts assign arrays of their own, often of float64, and `add_vectors` grows only the input vectors.
    """
    wv = model.wv
    inputs = ["vectors_vocab" if hasattr(wv, "vectors_vocab") else "vectors"]
    if has_ngrams(model):
        inputs.append("vectors_ngrams")
    outputs = [name for name, is_used in (("syn1", model.hs), ("syn1neg", model.negative)) if is_used]
    words = len(wv)
    if hasattr(wv, "vectors_vocab") and len(wv.vectors_vocab) < len(wv.vectors):
        raise SettingsError(
            "A FastText cannot train after add_vectors. Add words with build_vocab(update=True) instead."
        )
    for name in inputs:
        _require_table(wv, name, wv.bucket if name == "vectors_ngrams" else words, wv.vector_size)
        setattr(wv, f"{name}_lockf", np.require(getattr(wv, f"{name}_lockf"), np.float32, "C"))
    for name in outputs:
        setattr(model, name, _grown(getattr(model, name), words, 0))
        _require_table(model, name, words, wv.vector_size)
    if model.hs:  # an added key has an empty path in the tree
        for key in wv.index_to_key[gensim_leaves(wv) :]:
            wv.set_vecattr(key, "code", np.zeros(0, np.uint8))
            wv.set_vecattr(key, "point", np.zeros(0, np.uint32))
    if model.negative:
        model.cum_table = np.require(model.cum_table, np.uint32, "C")
    if model.sample:  # an added key is never dropped
        wv.expandos["sample_int"] = _grown(wv.expandos["sample_int"], words, 2**32 - 1)


def _grown(array: np.ndarray, rows: int, value: int) -> np.ndarray:
    """The array itself, or a copy in which the rows that it lacks are filled with a value."""
    if len(array) >= rows:
        return array
    return np.concatenate([array, np.full((rows - len(array), *array.shape[1:]), value, array.dtype)])


def _require_table(owner: Any, name: str, rows: int, dim: int) -> None:
    table = np.require(getattr(owner, name), np.float32, "C")
    if not table.flags.writeable:
        raise SettingsError(f"{name} is read-only, so the model cannot train. Load it without mmap='r'.")
    if len(table) < rows or table.shape[1:] != (dim,):
        raise SettingsError(f"{name} has the shape {table.shape}, but the model needs ({rows}, {dim}).")
    setattr(owner, name, table)


def keep_chances(model: Any, words: int) -> np.ndarray:
    """The chance that subsampling keeps each word."""
    return (model.wv.expandos["sample_int"][:words] + 1.0) / 2**32 if model.sample else np.ones(words)


def noise_weights(model: Any, words: int) -> np.ndarray:
    """Each word's weight as noise. It is read from `cum_table`, which some scripts replace."""
    if not model.negative:
        return np.ones(words)
    weights = np.diff(model.cum_table[:words].astype(np.float64), prepend=0)
    return np.pad(weights, (0, words - len(weights)))


def factors(locks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The factors of these rows. gensim repeats an array of locks that is shorter than its table."""
    return locks.ravel()[rows % len(locks)]


def composition_of(buckets_of_words: list[np.ndarray]) -> Composition:
    """The composition of words, each of which is given as the buckets of its n-grams."""
    sizes = np.fromiter(map(len, buckets_of_words), np.int64)
    return Composition.of(np.concatenate(buckets_of_words), sizes)


def composed_vectors(wv: Any) -> np.ndarray:
    """The words' vectors as gensim's `adjust_vectors` makes them, bit for bit, without its loop in Python."""
    vectors = np.empty_like(wv.vectors_vocab, subok=False)
    for chunk in chunks_of(len(vectors), WORDS_AT_ONCE // 4):
        composition = composition_of(wv.buckets_word[chunk])
        rows = np.concatenate([wv.vectors_vocab[chunk], wv.vectors_ngrams[composition.buckets]])
        vectors[chunk] = composition.composed(rows)
    return vectors
