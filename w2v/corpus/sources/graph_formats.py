"""Graphs that are not saved as a list of edges: Matrix Market, adjacency lists, and NetworkX's objects."""

import io
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.delimited import DelimitedTable
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.kinds import EDGES
from w2v.corpus.sources.roles import Head
from w2v.corpus.sources.splitting import Rewrite

_ADJACENCY = replace(
    EDGES,
    fits=lambda fields: EDGES.fits(fields) or " " not in fields[0],  # a node may have no neighbours
    rewrites=(Rewrite("#", r"^#.*"),),
)


class AdjacencyTable:
    """A `Table` of edges, from lines that each hold a node and its neighbours, if it has any."""

    def __init__(self, file: CorpusFile, settings: CorpusSettings) -> None:
        self.settings = settings
        self._lines = DelimitedTable(file, settings.model_copy(update={"header": False}), _ADJACENCY)
        nodes = [node for column in self._lines.head.columns for node in column]
        if any(node.startswith(("{}", "{'")) for node in nodes):
            raise ValueError(
                "it is a multiline adjacency list. Open it with NetworkX, and give w2v.train the graph."
            )
        self.head = Head(str(file), ["source", "target"], [nodes, nodes], lists_nodes=True)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for rows in self._lines.rows():
            nodes = pc.utf8_rtrim(rows.column(0), ":")  # as in `1: 2 3`
            neighbours = pc.list_slice(rows.fields, 1)
            edges = nodes.take(pc.list_parent_indices(neighbours)), neighbours.flatten()
            for columns in (edges, (nodes, pa.nulls(len(nodes), nodes.type))):
                yield [columns[position] for position in positions]


class MatrixMarketTable:
    """A `Table` with an edge for each entry of a matrix. The nodes are numbered from 1, as in the file."""

    def __init__(self, file: CorpusFile, settings: CorpusSettings) -> None:
        from scipy.io import mminfo

        self._file, self.settings = file, settings
        try:
            rows, columns, _, _, entry, self._symmetry = mminfo(io.StringIO(self._text(1 << 20)))
        except ValueError as error:
            raise ValueError(f"{error} If this is a plain edge list, set corpus.format=csv.") from None
        if max(rows, columns) > limits.MAX_VOCABULARY or entry == "complex":
            raise ValueError(f"a {entry} matrix of {rows:,} × {columns:,} is no graph that w2v can walk.")
        titles = ["source", "target"] if entry == "pattern" else ["source", "target", "weight"]
        self.head = Head(
            str(file), titles, [[] for _ in titles], is_bipartite=rows != columns, lists_nodes=True
        )

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        from scipy.io import mmread
        from scipy.sparse import coo_array, tril

        matrix = coo_array(mmread(io.StringIO(self._text()), spmatrix=False))
        if self._symmetry != "general" and not self.settings.directed:
            matrix = tril(matrix)  # SciPy has mirrored the entries, which would then count twice
        sources, targets = (np.arange(1, size + 1) for size in matrix.shape)
        for columns in (
            (matrix.row + 1, matrix.col + 1, matrix.data),
            (sources, pa.nulls(len(sources), pa.int64()), np.zeros(len(sources))),
            (pa.nulls(len(targets), pa.int64()), targets, np.zeros(len(targets))),
        ):
            yield [pa.array(columns[position]) for position in positions]

    def _text(self, size: int = -1) -> str:
        with self._file.open_text(self.settings) as text:
            return text.read(size)


def networkx_edges(data: Any, directed: bool) -> Any:
    """A NetworkX graph, or edges that end in their attributes, as a dict of columns. Other data is returned.

    A graph's nodes follow its edges, each in a row of its own.
    """
    nodes = []
    if hasattr(data, "is_directed"):
        nodes = list(data.nodes)
        edges = list((data.to_directed(as_view=True) if directed else data).edges(data=True))
    elif isinstance(data, list | Iterator) or type(data).__module__.startswith("networkx"):
        edges = list(data)
        if hasattr(data, "keys") and edges and len(edges[0]) == 3:  # a multigraph's keys are no weights
            edges = list(data.data())
        if not edges or not all(map(_has_attributes, edges)):
            return edges
    else:
        return data
    columns: dict[str, list[Any]] = {
        "source": [_name(edge[0]) for edge in edges] + list(map(_name, nodes)),
        "target": [_name(edge[1]) for edge in edges] + [None] * len(nodes),
    }
    for key in dict.fromkeys(key for edge in edges for key in edge[-1]):
        if any(role.titled([str(key)]) for role in EDGES.roles[:2]):
            continue  # an attribute such as `from` is no end of the edge
        # As in NetworkX, an edge without a weight has 1. Other attributes are left empty where they lack.
        is_number = any(isinstance(edge[-1].get(key), numbers.Real) for edge in edges)
        columns[key] = [edge[-1].get(key, 1 if is_number else None) for edge in edges] + [None] * len(nodes)
    return columns


def _has_attributes(edge: Any) -> bool:
    return isinstance(edge, tuple) and len(edge) > 2 and isinstance(edge[-1], Mapping)


def _name(node: Any) -> Any:
    """A node as an id. NetworkX takes any object for a node, such as a grid's (row, column)."""
    return node if isinstance(node, numbers.Real) and node % 1 == 0 else str(node)
