"""A random log and a random graph read back the same in every spelling."""

import datetime
import gzip
import io
import random
from collections import namedtuple
from itertools import chain, groupby, pairwise

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import Dataset
from scipy.io import mmwrite
from scipy.sparse import coo_array

from tests.corpus.streams import sequences

START = datetime.datetime(2024, 1, 31, 9)
GAP = 1000
TIMES = {
    "seconds": (lambda moment: int((moment - datetime.datetime(1970, 1, 1)).total_seconds()), None),
    "milliseconds": (
        lambda moment: int((moment - datetime.datetime(1970, 1, 1)).total_seconds()) * 1000,
        None,
    ),
    "ISO": (lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}.5+09:00", None),
    "year first": (
        lambda moment: f"{moment.year}/{moment.month}/{moment.day} {moment.hour}:{moment:%M}",
        None,
    ),
    "day first": (lambda moment: f"{moment:%d.%m.%Y %H:%M}", "%d.%m.%Y %H:%M"),
    "twelve hours": (lambda moment: f"{moment:%b %d, %Y %I:%M %p}", "%b %d, %Y %I:%M %p"),
    "digits": (lambda moment: int(f"{moment:%Y%m%d%H%M}"), "%Y%m%d%H%M"),
    "spreadsheet": (
        lambda moment: (moment - datetime.datetime(1899, 12, 30)) / datetime.timedelta(1),
        "days",
    ),
}
DELIMITERS = [",", ";", "\t", "|", "::", " "]
NAMES = ["whole milk", "007", "NA", 'the "x", y; z', "김치", "a|b", "two\nlines"]


def delimited(frame, delimiter, dice, tmp_path):
    """The frame as a file with random quoting, header, line ends, encoding and packing, and its options."""
    quotes_all = dice.random() < 0.3

    def cell(value):
        text = "" if pd.isna(value) else str(value)
        needs_quotes = not text or any(mark in text for mark in (delimiter, '"', "\n"))
        return '"' + text.replace('"', '""') + '"' if quotes_all or needs_quotes else text

    has_header = dice.random() < 0.6
    rows = [list(frame)] * has_header + frame.astype(object).values.tolist()
    text = dice.choice(["", "Export\n\n"]) * has_header + "".join(
        delimiter.join(map(cell, row)) + "\n" for row in rows
    )
    encoding = dice.choice(["utf-8", "utf-8-sig", "utf-16", "cp949"])
    content = text.replace("\n", dice.choice(["\n", "\r\n"])).encode(encoding)
    ending, content = dice.choice(
        [
            ("", content),
            ("", content),
            (".gz", gzip.compress(content)),
            (".zst", pa.compress(content, "zstd", asbytes=True)),
        ]
    )
    file = tmp_path / f"table{dice.choice(['.csv', '.txt', '.dat', ''])}{ending}"
    file.write_bytes(content)
    numbers = {} if has_header else {role: position for position, role in enumerate(frame)}
    return file, numbers | {"encoding": encoding}


def spellings(frame, dice, tmp_path):
    """The name, the data and the options of each way to hold a table whose titles are its roles."""
    for delimiter in DELIMITERS:
        yield (
            repr(delimiter),
            *delimited(frame[dice.sample(list(frame), frame.shape[1])], delimiter, dice, tmp_path),
        )
    frame.to_csv(tmp_path / "indexed.csv")
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=20)
    frame.to_json(tmp_path / "lines", orient="records", lines=True)
    frame.to_json(tmp_path / "array.json", orient="records")
    (tmp_path / "parts").mkdir()
    for start in range(0, len(frame), 25):
        frame[start : start + 25].to_csv(tmp_path / f"parts/{start:03}.csv", index=False)
    for name in ("indexed.csv", "table.parquet", "lines", "array.json", "parts"):
        yield name, tmp_path / name, {}
    table = pa.Table.from_pandas(frame)
    row = namedtuple("Row", list(frame)[::-1])
    in_memory = {
        "pandas": frame,
        "Arrow": table,
        "polars": pl.from_arrow(table).lazy(),
        "datasets": Dataset(table),
        "columns": frame.to_dict("list"),
        "dicts": frame.to_dict("records"),
        "tuples": frame.itertuples(index=False, name=None),
        "named tuples": [row(**fields) for fields in frame.to_dict("records")],
        "records": frame.to_records(index=False),
    }
    yield from ((name, data, {}) for name, data in in_memory.items())


@pytest.fixture(autouse=True)
def many_tasks_and_blocks(monkeypatch):
    monkeypatch.setattr("w2v.corpus.sources.columns.SHARD_BYTES", (700, 1 << 20))
    monkeypatch.setattr("w2v.corpus.sources.splitting.BLOCK", 500)


@pytest.mark.parametrize(("seed", "times"), enumerate(TIMES))
def test_a_log_gives_the_same_sessions(seed, times, tmp_path):
    dice = random.Random(seed)
    users, items = dice.choice([(range(5), range(20)), (["ann", "김", "u 7"], NAMES)])
    minutes = dice.sample(range(1500), 90)
    events = [(dice.choice([*users, None]), dice.choice(items), minute) for minute in minutes]
    expected = []
    known = sorted((event for event in events if event[0] is not None), key=lambda event: event[::2])
    for _, history in groupby(known, lambda event: event[0]):
        for before, (_, item, minute) in pairwise([None, *history]):
            expected += [[]] if before is None or 60 * (minute - before[2]) > GAP else []
            expected[-1].append(str(item))

    spell, time_format = TIMES[times]
    rows = [(user, item, spell(START + datetime.timedelta(minutes=minute))) for user, item, minute in events]
    for name, log, options in spellings(pd.DataFrame(rows, columns=["user", "item", "time"]), dice, tmp_path):
        assert sequences(log, gap=GAP, time_format=time_format, **options)[0] == sorted(expected), name


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_gives_the_same_edges(seed, tmp_path):
    dice = random.Random(seed)
    is_weighted, directed, is_numbered = (bool(seed >> bit & 1) for bit in range(3))
    names = range(1, 8) if is_numbered else NAMES
    graph = nx.DiGraph() if directed else nx.Graph()
    for pair in [*pairwise(names), *(dice.choices(names, k=2) for _ in range(12))]:
        graph.add_edge(*pair, **({"weight": dice.choice([0.5, 1.0, 2.25])} if is_weighted else {}))
    frame = nx.to_pandas_edgelist(graph)

    others = [("NetworkX", graph, {}), ("its edges", graph.edges(data=True), {})]
    if is_numbered:
        nx.write_edgelist(graph, tmp_path / "g.edgelist")
        matrix = coo_array(nx.to_numpy_array(graph, names))
        mmwrite(
            sink := io.BytesIO(),
            matrix,
            field=None if is_weighted else "pattern",
            symmetry="general" if directed else "symmetric",
        )
        (tmp_path / "g.mtx").write_bytes(sink.getvalue())
        others += [(name, tmp_path / name, {}) for name in ("g.edgelist", "g.mtx")]
        others.append(("NumPy", np.array(frame), {}))
    if is_numbered and not is_weighted:
        nx.write_adjlist(graph, tmp_path / "g.adjlist")
        others.append(("adjacency", tmp_path / "g.adjlist", {}))

    def walks(edges, **options):
        return sequences(edges, kind="graph", directed=directed, walks=60, length=4, **options)[0]

    expected = walks(frame)
    steps = {step for walk in expected for step in pairwise(walk)}
    assert steps == {(str(a), str(b)) for a, b in graph.to_directed().edges}
    for name, edges, options in chain(others, spellings(frame, dice, tmp_path)):
        assert walks(edges, **options) == expected, name
