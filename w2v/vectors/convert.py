"""Conversions between w2v's models and gensim's. Each makes a copy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.config.dotted import nested
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import SettingsError
from w2v.nn.huffman import Tree, gensim_leaves
from w2v.tables.ngrams import Ngrams
from w2v.vectors.subwords import Subwords
from w2v.vectors.table import KeyedTable

if TYPE_CHECKING:
    from gensim.models import KeyedVectors, Word2Vec

_GENSIM_SETTINGS = {
    "window": ("model", "window"),
    "sample": ("model", "sample"),
    "min_count": ("vocab", "min_count"),
    "negative": ("loss", "negatives"),
    "ns_exponent": ("loss", "exponent"),
    "epochs": ("train", "epochs"),
    "alpha": ("train", "lr"),
}
"""For each argument of gensim's `Word2Vec`, the group and the name of our setting."""


def to_gensim(table: KeyedTable) -> KeyedVectors:
    """A copy of the table as gensim's `KeyedVectors`."""
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(table.vector_size)
    keyed.index_to_key = list(table.words)
    keyed.key_to_index = dict(table.key_to_index)
    keyed.vectors = np.array(table.matrix, order="C")
    keyed.next_index = len(table)
    # Without counts gensim itself numbers the words downwards, which keeps their order.
    keyed.expandos["count"] = np.arange(len(table), 0, -1) if table.counts is None else table.counts.copy()
    return keyed


def gensim_settings(info: dict[str, Any]) -> dict[str, Any]:
    """The settings that a model's `info` records, under the names of gensim's `Word2Vec`."""
    settings = info.get("settings", {})
    recorded = {name: settings.get(group, {}).get(key) for name, (group, key) in _GENSIM_SETTINGS.items()}
    recorded["sg"] = {"skipgram": 1, "cbow": 0}.get(settings.get("model", {}).get("architecture"))
    recorded["seed"] = settings.get("seed")
    return {name: value for name, value in recorded.items() if value is not None}


def to_word2vec(table: KeyedTable, V: np.ndarray | None, settings: dict[str, Any]) -> Word2Vec:
    """A gensim model that can train on, by negative sampling. Without V, its output vectors start at zero.

    `table` holds the input vectors, and `settings` are arguments of `Word2Vec`, from `gensim_settings`.
    """
    from gensim.models import Word2Vec

    keyed = to_gensim(table)
    model = Word2Vec(vector_size=table.vector_size, sorted_vocab=0, **(settings | {"min_count": 0}))
    model.build_vocab_from_freq(dict(zip(table.words, keyed.expandos["count"].tolist(), strict=True)))
    model.wv.vectors = keyed.vectors
    model.min_count = settings.get("min_count", 5)  # it was 0 only so that no word would be dropped
    if V is not None:
        model.syn1neg = np.array(V, np.float32, order="C")
    return model


def fields_of_gensim(model: Any) -> dict[str, Any]:
    """The fields of a `Model`, from gensim's `Word2Vec`, `FastText` or `KeyedVectors`."""
    keyed = getattr(model, "wv", model)
    if not hasattr(keyed, "index_to_key"):
        raise SettingsError(
            f"Expected a path, or a model or vectors of w2v or gensim, not {type(model).__name__}."
        )
    words = list(map(str, keyed.index_to_key))
    if not words or len(keyed.vectors) < len(words):
        raise SettingsError("This gensim model has no vectors yet. Build its vocabulary and train it first.")
    is_trainable = keyed is not model
    counts = np.array(keyed.expandos.get("count", np.zeros(0))[: len(words)], np.int64)
    if is_trainable:
        counts = np.maximum(_with_rows(counts, len(words)), 1)
    elif len(counts) < len(words) or (np.diff(counts) == -1).all():
        # For a file without counts, gensim numbers the words downwards. Such numbers are not counts.
        counts = np.zeros(len(words), np.int64)
    subwords = None
    if getattr(keyed, "bucket", 0) and keyed.max_n >= keyed.min_n:
        subwords = Subwords(Ngrams(keyed.min_n, keyed.max_n, keyed.bucket), np.array(keyed.vectors_ngrams))
    return {
        "words": words,
        "counts": counts,
        "W": np.array(keyed.vectors[: len(words)], np.float32),
        "tokenizer": Tokenizer("keys"),
        "info": {"settings": _settings_of_gensim(model, int(counts.sum()))} if is_trainable else {},
        "subwords": subwords,
        **_outputs_of_gensim(model, counts),
    }


def _outputs_of_gensim(model: Any, counts: np.ndarray) -> dict[str, Any]:
    """The fields for a model's output vectors: those of negative sampling, or else those of its tree."""
    words = len(counts)
    if getattr(model, "negative", 0) and hasattr(model, "syn1neg"):
        return {"V": _with_rows(np.asarray(model.syn1neg, np.float32), words)}
    if not (getattr(model, "hs", 0) and hasattr(model, "syn1")) or gensim_leaves(model.wv) < 2:
        return {"V": None}
    tree = Tree.of_gensim(model.wv)
    grown, node_rows = tree.grafted(np.arange(tree.words), counts)
    nodes = np.zeros((words - 1, model.wv.vector_size), np.float32)
    nodes[node_rows] = _with_rows(model.syn1, tree.words - 1)[::-1]
    return {"V": None, "nodes": nodes, "links": grown.links}


def _with_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """A copy with this many rows. Keys from `add_vectors` have only an input vector, and get zeros."""
    copy = np.zeros((rows, *array.shape[1:]), array.dtype)
    copy[: len(array)] = array[:rows]
    return copy


def _settings_of_gensim(model: Word2Vec, tokens: int) -> dict[str, Any]:
    """A gensim model's settings as `Model.info` records them. This is the inverse of `gensim_settings`."""
    settings = {f"{group}.{key}": getattr(model, name) for name, (group, key) in _GENSIM_SETTINGS.items()}
    settings["model.architecture"] = "skipgram" if model.sg else "cbow"
    settings["loss.name"] = "negative_sampling" if model.negative else "hierarchical_softmax"
    if not model.negative:
        del settings["loss.negatives"]
    if model.sample >= 1:  # gensim then reads it as a count
        settings["model.sample"] = min(1.0, model.sample / tokens)
    return nested({key: np.asarray(value).item() for key, value in settings.items()})
