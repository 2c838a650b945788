"""From an edge list to node2vec walks. One task builds the graph, and many walk it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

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
TASK_TOKENS = 1 << 22
"""The least that a task walks, and the most at once. It first reads the whole graph."""


class GraphSource(TableSource):
    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> list["_Walks"]:
        ((nodes, edges, doubt),) = mapper("graph", partial(_build, scratch), [self._shards])
        if doubt:
            warn(
                f"The first row of {self.name}, {doubt}, is read as an edge. If it is a header, "
                "set corpus.source and corpus.target."
            )
        walks = range(nodes * self.settings.walks)
        each = max(1, max(TASK_TOKENS, 2 * edges) // self.settings.length)
        return [
            _Walks(scratch, walks[start : start + each], self.settings, seed, 0 if start else edges)
            for start in walks[::each]
        ]


def _build(scratch: Folder, shards: list[TableShard]) -> tuple[int, int, list[str] | None]:
    """Each node's neighbours, rising, with their weights. Returns the numbers of nodes and edges, and the
    first edge if it looks like a header: a pair of words that occur nowhere else."""
    from scipy.sparse import coo_array

    sources, targets, weights, settings = [], [], [], shards[0].settings
    for shard in shards:
        for columns in shard.batches():
            sources.append(as_keys(columns[0], "source", shard))
            targets.append(as_keys(columns[1], "target", shard))
            if sources[-1].null_count or targets[-1].null_count:
                raise CorpusError(f"Some edges of {shard} lack one of their nodes.")
            weights += [_weights(column, shard) for column in columns[2:]]
    if not sum(map(len, sources)):
        raise CorpusError(f"{settings.path} holds no edges.")
    if 0 < len(weights) < len(sources):
        raise CorpusError(f"Only some files of {settings.path} have weights. Set corpus.weight=none.")
    nodes = pa.concat_arrays([*sources, *targets]).dictionary_encode()
    order = pc.sort_indices(nodes.dictionary).to_numpy()  # so that the order of the rows changes nothing
    names, ends = nodes.dictionary.take(order), np.argsort(order)[nodes.indices.to_numpy()].reshape(2, -1)
    first = names.take(ends[:, 0]).to_pylist()
    lone = np.isin(ends, ends[:, 0]).sum() == 2 and not any(name.isdigit() for name in first)
    weight = np.concatenate(weights) if weights else np.ones(ends.shape[1])
    edges = len(weight)
    if not settings.directed:
        back = ends[0] != ends[1]
        ends, weight = np.hstack([ends, ends[::-1, back]]), np.append(weight, weight[back])
    graph = coo_array((weight, tuple(ends)), (len(names),) * 2).tocsr()
    graph.eliminate_zeros()
    graph.sort_indices()
    arrays = graph.indices.astype(np.int32), graph.data if weights else np.ones(graph.nnz)
    lists = [pa.LargeListArray.from_arrays(graph.indptr.astype(np.int64), column) for column in arrays]
    scratch.write_table(_GRAPH, pa.table([names, *lists], ["node", "neighbours", "weights"]))
    return len(names), edges, first if lone and edges > 1 and not settings.source else None


def _weights(column: pa.Array, where: TableShard) -> np.ndarray:
    try:
        column = pc.ascii_trim_whitespace(column) if pa.types.is_large_string(column.type) else column
        weights = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise CorpusError(
            f"A weight in {where} is no number ({error}). To ignore them, set corpus.weight=none."
        ) from None
    if len(bad := weights[~((weights >= 0) & (weights < np.inf))]):
        raise CorpusError(
            f"A weight in {where} is {bad[0]}, not a number from 0 up. Or set corpus.weight=none."
        )
    return weights


@dataclass(frozen=True)
class _Walks:
    scratch: Folder
    numbers: range
    settings: CorpusSettings
    seed: int
    rows: int

    def lines(self) -> Iterator[Lines]:
        from w2v.corpus.sources.walks import running_sums, walk

        names, neighbours, weights = (
            c.combine_chunks() for c in self.scratch.read_table(_GRAPH).columns
        )
        starts, settings = neighbours.offsets.to_numpy(), self.settings
        graph = starts, neighbours.values.to_numpy(), running_sums(starts, weights.values.to_numpy())
        turns = np.random.default_rng(self.seed).permutation(len(names))
        random, each = (
            np.random.default_rng([self.seed, 1, self.numbers.start]),
            max(1, TASK_TOKENS // settings.length),
        )
        for at in range(0, len(self.numbers), each):
            origins = turns[np.array(self.numbers[at : at + each]) % len(names)]
            held = random.random(len(origins)) < settings.holdout
            for is_held, chosen in ((False, origins[~held]), (True, origins[held])):
                ids = np.full(len(chosen) * (settings.length + 1), BREAK, np.int32)
                size = walk(*graph, chosen, settings.length, 1 / settings.p, 1 / settings.q, random, ids)
                advance()
                if size:
                    tokens = Tokens(names.cast(pa.string()), ids[:size]).compacted()
                    yield Lines(tokens, is_held, 0 if at or is_held else self.rows)
