"""Copies of the vectors as gensim's objects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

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


def to_gensim(table: KeyedTable) -> KeyedVectors:
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(table.vector_size)
    keyed.index_to_key, keyed.key_to_index = list(table.words), dict(table.key_to_index)
    keyed.vectors, keyed.next_index = np.array(table.matrix, order="C"), len(table)
    # Without counts gensim itself numbers the words downwards, which keeps their order.
    keyed.expandos["count"] = np.arange(len(table), 0, -1) if table.counts is None else table.counts.copy()
    return keyed


def gensim_settings(info: dict[str, Any]) -> dict[str, Any]:
    """The settings that a model's `info` records, under the names of gensim's `Word2Vec`."""
    settings = info.get("settings", {})
    found = {name: settings.get(group, {}).get(key) for name, (group, key) in _GENSIM_SETTINGS.items()}
    found["sg"] = {"skipgram": 1, "cbow": 0}.get(settings.get("model", {}).get("architecture"))
    found["seed"] = settings.get("seed")
    return {name: value for name, value in found.items() if value is not None}


def to_word2vec(table: KeyedTable, V: np.ndarray | None, settings: dict[str, Any]) -> Word2Vec:
    """A model that can train on, by negative sampling. Without V, its output vectors start at zero."""
    from gensim.models import Word2Vec

    keyed = to_gensim(table)
    model = Word2Vec(vector_size=table.vector_size, sorted_vocab=0, **(settings | {"min_count": 0}))
    model.build_vocab_from_freq(dict(zip(table.words, keyed.expandos["count"].tolist(), strict=True)))
    model.wv.vectors, model.min_count = keyed.vectors, settings.get("min_count", 5)
    if V is not None:
        model.syn1neg = np.array(V, np.float32, order="C")
    return model
