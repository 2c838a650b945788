"""Turns an edge list into node2vec walks. One task builds the graph from its edges, and many walk it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import CorpusSettings
from w2v.config.limits import BREAK
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.sources.columns import Lines
from w2v.corpus.sources.edges import StoredEdges, store_edges
from w2v.corpus.sources.header import is_numbering
from w2v.corpus.sources.roles import listed
from w2v.corpus.sources.table_source import TableSource
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder
from w2v.io.text import name_keys

_GRAPH = "graph.arrow"
"""The stored graph: a row for each node, with its name, its neighbours in rising order, and their weights."""
TASK_TOKENS = 1 << 22
"""The fewest tokens that a task walks, since it first reads the whole graph, and the most that it holds."""


class GraphSource(TableSource):
    """An edge list whose rows are two nodes and perhaps a weight."""

    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> list["_WalkShard"]:
        """Build the graph in `scratch`, and return the shards that walk it."""
        stored = mapper("read", partial(store_edges, scratch), list(enumerate(self.table_shards())))
        (graph,) = mapper("graph", partial(_build, scratch, self.settings, self.name), [stored])
        for notice in graph.notices:
            warn(notice)
        walks = range(graph.nodes * self.settings.walks)
        walks_a_task = max(1, max(TASK_TOKENS, 2 * graph.edges) // self.settings.length)
        shards = []
        for start in walks[::walks_a_task]:
            rows = graph.edges if start == 0 else 0
            shards.append(_WalkShard(scratch, walks[start : start + walks_a_task], self.settings, seed, rows))
        return shards


class _GraphSummary(NamedTuple):
    nodes: int
    edges: int
    notices: list[str]


def _build(scratch: Folder, settings: CorpusSettings, name: str, stored: list[StoredEdges]) -> _GraphSummary:
    """Join the stored edges into a graph, and store that in `scratch`. `name` is the corpus's."""
    from scipy.sparse import coo_array

    rows = pa.concat_tables(scratch.read_table(part.file) for part in stored)
    have_weights = set().union(*(part.have_weights for part in stored))
    if len(have_weights) > 1:
        raise CorpusError(f"Only some files of {name} have weights. Set corpus.weight=none.")
    notices = []
    sources, targets = rows["source"], rows["target"]
    is_declared = settings.bipartite == "auto" and any(part.is_bipartite for part in stored)
    if is_declared and pc.any(pc.is_in(sources.drop_null(), targets.unique())).as_py():
        notices.append(f"{name} is bipartite, so its nodes are named source:ID and target:ID.")
    if settings.bipartite is True or notices:
        sources, targets = _prefixed("source:", sources), _prefixed("target:", targets)

    names, ends = _numbered(sources, targets)
    is_edge = (ends >= 0).all(axis=0)
    ends, weights = ends[:, is_edge], rows["weight"].to_numpy()[is_edge]
    edges = len(weights)
    if not edges:
        raise CorpusError(f"{name} holds no edges.")
    if row := stored[0].doubtful_row:
        notices += _on_doubtful_row(row, ends, name)

    is_weighted = True in have_weights
    if is_weighted and not settings.directed:
        is_no_loop = ends[0] != ends[1]
        ends = np.hstack([ends, ends[::-1, is_no_loop]])
        weights = np.append(weights, weights[is_no_loop])
    matrix = coo_array((weights, tuple(ends)), shape=(len(names), len(names))).tocsr()  # this sums repeats
    if not is_weighted and not settings.directed:
        matrix = matrix.maximum(matrix.T).tocsr()  # a file may list each edge in both directions
    matrix.eliminate_zeros()
    matrix.sort_indices()
    is_alone = np.diff(matrix.indptr) + np.bincount(matrix.indices, minlength=len(names)) == 0
    if is_alone.any():
        alone = name_keys(names.filter(is_alone).to_pylist())
        notices.append(f"Some nodes of {name} have no edge, so their vectors stay random: {alone}.")

    counts_once = not is_weighted and (settings.weight == "none" or not settings.reads_all)
    weights = np.ones(matrix.nnz) if counts_once else matrix.data
    starts = matrix.indptr.astype(np.int64)
    columns = {
        "node": names,
        "neighbours": pa.LargeListArray.from_arrays(starts, matrix.indices.astype(np.int32)),
        "weights": pa.LargeListArray.from_arrays(starts, weights),
    }
    scratch.write_table(_GRAPH, pa.table(columns))
    return _GraphSummary(len(names), edges, notices)


def _prefixed(prefix: str, nodes: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_replace_slice(nodes, 0, 0, prefix)


def _numbered(sources: pa.ChunkedArray, targets: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The nodes' names, and the rows' ends as [2, rows] places in those names, or −1 for a missing one."""
    nodes = (
        pa.chunked_array(sources.chunks + targets.chunks, sources.type).combine_chunks().dictionary_encode()
    )
    # Nodes are numbered by name, so that the order of the rows changes nothing.
    order = pc.sort_indices(nodes.dictionary).to_numpy()
    places = np.append(np.argsort(order), -1)
    return nodes.dictionary.take(order), places[nodes.indices.fill_null(-1).to_numpy()].reshape(2, -1)


def _on_doubtful_row(row: list[str], ends: np.ndarray, name: str) -> list[str]:
    """A notice if the first row, which is read as an edge, may be a header after all."""
    are_strangers = ends.shape[1] > 1 and np.isin(ends, ends[:, 0]).sum() == 2
    advice = "Set corpus.header=true if it is a header, or corpus.header=false if it is an edge."
    if is_numbering(row) and are_strangers:
        raise CorpusError(
            f"The first row of {name} is {listed(row)}, and no other row has those nodes. {advice}"
        )
    if is_numbering(row) or are_strangers:
        return [f"The first row of {name}, {listed(row)}, is read as an edge. {advice}"]
    return []


@dataclass(frozen=True)
class _WalkShard:
    """One shard: a range of the walks. The walks' origins cycle through one shuffled order of the nodes."""

    scratch: Folder
    walks: range
    settings: CorpusSettings
    seed: int
    rows: int
    """The number of input rows to report. The first shard reports all the edges, and the others none."""

    def lines(self, heldout_share: float) -> Iterator[Lines]:
        """A line for each walk."""
        from w2v.corpus.sources.walks import HUB_DEGREE, running_sums, walk

        settings = self.settings
        table = self.scratch.read_table(_GRAPH)
        names, neighbours, weights = (column.combine_chunks() for column in table.columns)
        starts = neighbours.offsets.to_numpy()
        graph = starts, neighbours.values.to_numpy(), running_sums(starts, weights.values.to_numpy())
        shuffled_nodes = np.random.default_rng(self.seed).permutation(len(names))
        random = np.random.default_rng([self.seed, 1, self.walks.start])
        back, away = 1 / settings.p, 1 / settings.q
        # A run that began under earlier rules must draw the same walks again, if its cache is gone.
        hub_degree = HUB_DEGREE if settings.reads_all else len(names)
        batch_size = max(1, TASK_TOKENS // settings.length)
        for offset in range(0, len(self.walks), batch_size):
            walks = np.array(self.walks[offset : offset + batch_size])
            origins = shuffled_nodes[walks % len(names)]
            in_holdout = random.random(len(origins)) < heldout_share
            for heldout, chosen in ((False, origins[~in_holdout]), (True, origins[in_holdout])):
                ids = np.full(len(chosen) * (settings.length + 1), BREAK, np.int32)
                size = walk(*graph, chosen, settings.length, back, away, hub_degree, random, ids)
                advance()
                if size:
                    tokens = Tokens(names.cast(pa.string()), ids[:size]).compacted()
                    rows = self.rows if offset == 0 and not heldout else 0
                    yield Lines(tokens, heldout, rows)
