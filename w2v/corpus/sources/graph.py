"""Turns an edge list into node2vec walks. One task builds the graph, and many walk it."""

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
from w2v.corpus.sources.tables import TableShard, TableSource, as_keys
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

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
        (graph,) = mapper("graph", partial(_build, scratch), [self._shards])
        if graph.possible_header:
            warn(
                f"The first row of {self.name}, {graph.possible_header}, is read as an edge. If it is a "
                "header, set corpus.source and corpus.target."
            )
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
    possible_header: list[str] | None
    """The first edge, if it looks like a header: a pair of words that occur nowhere else."""


def _build(scratch: Folder, shards: list[TableShard]) -> _GraphSummary:
    """Read all the edges, and store the graph in `scratch`."""
    from scipy.sparse import coo_array

    settings = shards[0].settings
    names, ends, given_weights = _read_edges(shards)
    edges = ends.shape[1]
    possible_header = None
    if edges > 1 and not settings.source:
        first_edge = names.take(ends[:, 0]).to_pylist()
        occurs_once = np.isin(ends, ends[:, 0]).sum() == 2
        if occurs_once and not any(name.isdigit() for name in first_edge):
            possible_header = first_edge

    weights = np.ones(edges) if given_weights is None else given_weights
    if given_weights is not None and not settings.directed:
        is_no_loop = ends[0] != ends[1]
        ends = np.hstack([ends, ends[::-1, is_no_loop]])
        weights = np.append(weights, weights[is_no_loop])
    matrix = coo_array((weights, tuple(ends)), shape=(len(names), len(names))).tocsr()  # this sums repeats
    if given_weights is None and not settings.directed:
        matrix = matrix.maximum(matrix.T).tocsr()  # a file may list each edge in both directions
    matrix.eliminate_zeros()
    matrix.sort_indices()
    counts_once = given_weights is None and (settings.weight == "none" or not settings.reads_all)
    weights = np.ones(matrix.nnz) if counts_once else matrix.data
    starts = matrix.indptr.astype(np.int64)
    columns = {
        "node": names,
        "neighbours": pa.LargeListArray.from_arrays(starts, matrix.indices.astype(np.int32)),
        "weights": pa.LargeListArray.from_arrays(starts, weights),
    }
    scratch.write_table(_GRAPH, pa.table(columns))
    return _GraphSummary(len(names), edges, possible_header)


def _read_edges(shards: list[TableShard]) -> tuple[pa.Array, np.ndarray, np.ndarray | None]:
    """The nodes' names, the edges' ends as [2, edges] places in those names, and the weights, if any."""
    sources, targets, weights = [], [], []
    for shard in shards:
        for columns in shard.batches():
            sources.append(as_keys(columns[0], "source", shard))
            targets.append(as_keys(columns[1], "target", shard))
            if sources[-1].null_count or targets[-1].null_count:
                raise CorpusError(f"Some edges of {shard} lack one of their nodes.")
            if len(columns) > 2:
                weights.append(_weights(columns[2], shard))
    path = shards[0].settings.path
    if not sum(map(len, sources)):
        raise CorpusError(f"{path} holds no edges.")
    if 0 < len(weights) < len(sources):
        raise CorpusError(f"Only some files of {path} have weights. Set corpus.weight=none.")
    nodes = pa.concat_arrays([*sources, *targets]).dictionary_encode()
    # Nodes are numbered by name, so that the order of the rows changes nothing.
    order = pc.sort_indices(nodes.dictionary).to_numpy()
    ends = np.argsort(order)[nodes.indices.to_numpy()].reshape(2, -1)
    return nodes.dictionary.take(order), ends, np.concatenate(weights) if weights else None


def _weights(column: pa.Array, where: TableShard) -> np.ndarray:
    """A column of weights as float64. They must be finite and not negative."""
    try:
        if pa.types.is_large_string(column.type):
            column = pc.ascii_trim_whitespace(column)
        weights = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise CorpusError(
            f"A weight in {where} is no number ({error}). Write them as 1234.5, or set corpus.weight=none."
        ) from None
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        bad = weights[~is_valid][0]
        raise CorpusError(f"A weight in {where} is {bad}, not a number from 0 up. Or set corpus.weight=none.")
    return weights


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
        from w2v.corpus.sources.walks import running_sums, walk

        settings = self.settings
        table = self.scratch.read_table(_GRAPH)
        names, neighbours, weights = (column.combine_chunks() for column in table.columns)
        starts = neighbours.offsets.to_numpy()
        graph = starts, neighbours.values.to_numpy(), running_sums(starts, weights.values.to_numpy())
        shuffled_nodes = np.random.default_rng(self.seed).permutation(len(names))
        random = np.random.default_rng([self.seed, 1, self.walks.start])
        batch_size = max(1, TASK_TOKENS // settings.length)
        for offset in range(0, len(self.walks), batch_size):
            walks = np.array(self.walks[offset : offset + batch_size])
            origins = shuffled_nodes[walks % len(names)]
            in_holdout = random.random(len(origins)) < heldout_share
            for heldout, chosen in ((False, origins[~in_holdout]), (True, origins[in_holdout])):
                ids = np.full(len(chosen) * (settings.length + 1), BREAK, np.int32)
                size = walk(*graph, chosen, settings.length, 1 / settings.p, 1 / settings.q, random, ids)
                advance()
                if size:
                    tokens = Tokens(names.cast(pa.string()), ids[:size]).compacted()
                    rows = self.rows if offset == 0 and not heldout else 0
                    yield Lines(tokens, heldout, rows)
