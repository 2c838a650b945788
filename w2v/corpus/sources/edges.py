"""Reads the edges of a graph. Several tasks each store those of a share of the files."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.sources.cells import as_numbers, is_text, trimmed
from w2v.corpus.sources.roles import Head
from w2v.corpus.sources.table_source import TableShard
from w2v.errors import CorpusError
from w2v.io.folder import Folder

_SCHEMA = pa.schema({"source": pa.large_string(), "target": pa.large_string(), "weight": pa.float64()})


class StoredEdges(NamedTuple):
    """What one task has stored. A row with only one node stands for that node, and is no edge."""

    file: str
    have_weights: set[bool]
    """Whether each of its tables has a column of weights."""
    is_bipartite: bool
    doubtful_row: list[str] | None
    """The first row of its first table, if that may be a header."""


def store_edges(scratch: Folder, numbered: tuple[int, TableShard]) -> StoredEdges:
    """Write the edges of a shard, which comes with its index, into one table."""
    index, shard = numbered
    batches, heads, have_weights = [], [], set()
    for head, batch in shard.batches():
        heads.append(head)
        have_weights.add("weight" in batch)
        edges = pa.record_batch(batch)
        has_source, has_target = edges["source"].is_valid(), edges["target"].is_valid()
        is_half = pc.xor(has_source, has_target)
        if is_half.true_count and not head.lists_nodes:
            node = pc.coalesce(edges["source"], edges["target"]).filter(is_half)[0].as_py()
            raise CorpusError(
                f"Some edges of {head.where} lack one of their nodes, such as the row {[node[:60]]}. If each "
                "line is a node and all its neighbours, set corpus.format=adjlist."
            )
        whole = edges.filter(pc.and_(has_source, has_target))
        weights = _weights(whole["weight"], head) if "weight" in batch else np.ones(len(whole))
        lone = edges.filter(is_half)
        batches.append(pa.record_batch([whole["source"], whole["target"], weights], _SCHEMA))
        batches.append(pa.record_batch([lone["source"], lone["target"], np.zeros(len(lone))], _SCHEMA))
    file = f"edges-{index:05}.arrow"
    scratch.write_table(file, pa.Table.from_batches(batches, _SCHEMA))
    doubtful_row = heads[0].doubtful_row if heads else None
    return StoredEdges(file, have_weights, any(head.is_bipartite for head in heads), doubtful_row)


def _weights(column: pa.Array, head: Head) -> np.ndarray:
    """A column of weights as float64. They must be finite and not negative."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text(column.type):
        column = _parsed_weights(trimmed(column), head)
    if column.null_count:
        raise CorpusError(
            f"Some edges of {head.where} have no weight. Set corpus.weight=none, or corpus.format=adjlist if "
            "each line is a node and all its neighbours."
        )
    try:
        weights = column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise CorpusError(f"The weights of {head.where} are {column.type}. Set corpus.weight=none.") from None
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        bad = weights[~is_valid][0]
        raise CorpusError(
            f"A weight in {head.where} is {bad}, not a number from 0 up. Or set corpus.weight=none."
        )
    return weights


def _parsed_weights(texts: pa.Array, head: Head) -> pa.Array:
    is_percent = pc.ends_with(texts, "%")
    digits = pc.ascii_rtrim(texts, "% ") if is_percent.true_count else texts
    numbers = as_numbers(digits, head.decimal_comma)
    if numbers is not None:
        return pc.divide(numbers.cast(pa.float64(), safe=False), pc.if_else(is_percent, 100.0, 1.0))
    bad = texts.filter(pc.invert(pc.match_substring_regex(digits, r"^(\d*\.?\d+|\d+,\d\d?)$")))
    raise CorpusError(
        f"The weight {(bad or texts)[0].as_py()[:60]!r} in {head.where} is no number. If that column holds "
        "nodes, set corpus.source and corpus.target. Otherwise write weights as 1234.5, or set "
        "corpus.weight=none."
    )
