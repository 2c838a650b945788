"""Copies of the vectors as other libraries' objects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from w2v.vectors.table import KeyedTable

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors


def to_gensim(table: KeyedTable) -> KeyedVectors:
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(table.vector_size)
    keyed.index_to_key, keyed.key_to_index = list(table.words), dict(table.key_to_index)
    keyed.vectors, keyed.next_index = np.array(table.matrix), len(table)
    # Without counts gensim itself numbers the words downwards, which keeps their order.
    keyed.expandos["count"] = np.arange(len(table), 0, -1) if table.counts is None else table.counts.copy()
    return keyed


def to_torch(table: KeyedTable, freeze: bool = True) -> torch.nn.Embedding:
    """Row `table.key_to_index[word]` of the embedding is the word's vector."""
    import torch

    return torch.nn.Embedding.from_pretrained(torch.from_numpy(np.array(table.matrix)), freeze=freeze)
