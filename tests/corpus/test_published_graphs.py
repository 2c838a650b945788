"""Graphs in the shapes in which they are published, and as NetworkX holds them."""

from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

import w2v
from tests.corpus.streams import advice_on, sequences
from w2v.corpus.sources import walks as walking
from w2v.errors import CorpusError

WEIGHTED = [(1, 2, 0.5), (2, 3, 4.0), (3, 1, 1.0), (3, 4, 2.5)]
PLAIN = [edge[:2] for edge in WEIGHTED]
MATRIX = "%%MatrixMarket matrix coordinate {}\n% a comment\n  4 4 4\n"


def walks(edges, **options):
    return sequences(edges, **{"kind": "graph", "walks": 8, "length": 6} | options)[0]


def nodes(edges, **options):
    return {node for walk in walks(edges, **options) for node in walk}


def written(line, top=""):
    return top + "".join(line.format(*edge) + "\n" for edge in WEIGHTED)


@pytest.mark.parametrize(
    ("name", "content", "edges"),
    [
        ("g.csv", written("{},{}.0"), PLAIN),
        ("g.edgelist", written("{} {} {{'weight': np.float64({}), 'on': '2024 01'}}"), WEIGHTED),
        ("g.txt", written('"{}" "{}"'), PLAIN),
        ("g.txt", written('"9{0}{1}" "{0}" "{1}" {2}', '"from" "to" "weight"\n'), WEIGHTED),
        ("out.konect", written("{}\t{} {} 1200000000", "% sym posweighted\n% 4 4 4\n"), WEIGHTED),
        ("g.mtx", written("{} {} {}", MATRIX.format("real general")), WEIGHTED),
        ("g.txt", MATRIX.format("real symmetric") + "2 1 0.5\n3 2 4\n3 1 1\n4 3 2.5\n", WEIGHTED),
        ("g.mtx", written("{} {}", MATRIX.format("pattern symmetric")[1:]), PLAIN),
        ("g.adjlist", "#write.py\n# GMT today\n# \n1 2 3\n2 3\n3 4\n4\n", PLAIN),
        ("g.txt", "#write.py\n# GMT today\n# \n1 2 3\n2 1 3\n3 1 2 4\n4 3\n", PLAIN),
        ("g.csv", written("{};{};{}", "from;to;weight\n").replace(".", ","), WEIGHTED),
        ("g.csv", "a,b,weight\n1,2,50%\n2,3,400%\n3,1,100%\n3,4,250%\n", WEIGHTED),
        ("g.csv", written("9{0}{1},{0},{1},{2}", ",0,1,2\n"), WEIGHTED),
        ("g.tsv", written("{}\tknows\t{}", "head\trelation\ttail\n"), PLAIN),
        ("g.txt", written("{}|{}"), PLAIN),
    ],
    ids=[
        "pandas floats",
        "NumPy weights",
        "R",
        "R with row names",
        "KONECT",
        "general matrix",
        "symmetric matrix",
        "pattern",
        "adjacency by ending",
        "adjacency by banner",
        "decimal commas",
        "percent",
        "pandas numbers",
        "triples",
        "bars",
    ],
)
def test_published_shapes(name, content, edges, saved_as):
    assert walks(saved_as(name, content)) == walks(edges)


@pytest.mark.parametrize("node", ["fe80::{}", "sp|P{}|X", "{{AB-{}}}", "#tag{}"])
def test_nodes_may_hold_the_marks_of_other_formats(node, saved_as):
    content = "".join(f"{node.format(a)} {node.format(b)}\n" for a, b in PLAIN)
    assert nodes(saved_as("g.txt", content)) == set(map(node.format, "1234"))


def test_a_frame_with_other_titles_gives_its_first_two_columns(tmp_path):
    frame = pd.DataFrame(WEIGHTED, columns=["follower", "followed", "weight"])
    frame.to_parquet(tmp_path / "g.parquet")
    assert walks(frame) == walks(tmp_path / "g.parquet") == walks(pd.DataFrame(WEIGHTED)) == walks(WEIGHTED)


def test_networkx_graphs_and_their_edges():
    graph = nx.Graph()
    graph.add_weighted_edges_from(WEIGHTED)
    del graph.edges[3, 1]["weight"]
    multigraph = nx.MultiGraph(graph)
    for edges in (graph, graph.edges(data=True), multigraph.edges, multigraph.edges(keys=True, data=True)):
        assert walks(edges) == walks(WEIGHTED)
    assert walks(nx.MultiGraph(PLAIN).edges) == walks(graph.edges) == walks(PLAIN)
    assert nodes(nx.grid_2d_graph(1, 2)) == {"(0, 0)", "(0, 1)"}


@pytest.mark.filterwarnings("ignore")
def test_a_networkx_graph_brings_its_kind_and_direction():
    path = [(1, 2), (2, 3)]
    assert w2v.train(nx.DiGraph(path), dim=4, epochs=1).info["tokens"] == 10 * (3 + 2 + 1)
    assert w2v.train(nx.Graph(path), dim=4, epochs=1).info["tokens"] == 10 * 3 * 80


def test_weights_under_another_attribute_are_asked_for(saved_as):
    file = saved_as("g.edgelist", written("{} {} {{'value': {}}}"))
    for edges in (file, [(a, b, {"value": weight}) for a, b, weight in WEIGHTED]):
        with pytest.raises(CorpusError, match=r"'value'.*corpus\.weight"):
            walks(edges)
        assert walks(edges, weight="value") == walks(WEIGHTED)
        assert walks(edges, weight="none") == walks(PLAIN)


def test_nodes_without_edges_get_a_vector_and_a_notice(saved_as):
    graph = nx.Graph(PLAIN)
    graph.add_node(5)
    matrix = saved_as("g.mtx", written("{} {}", MATRIX.format("pattern general").replace("4 4 4", "5 5 4")))
    for edges in (graph, matrix, saved_as("g.adjlist", "\n".join(nx.generate_adjlist(graph)))):
        assert nodes(edges, warn=(said := []).append) == set("12345")
        assert len(said) == 1 and "no edge" in said[0] and "'5'" in said[0]


def test_the_sides_of_a_bipartite_graph_are_kept_apart(saved_as):
    apart = {"source:1", "source:2", "target:1", "target:2"}
    declared = saved_as("out.g", "% bip unweighted\n% 3 2 2\n1 1 \n1 2 \n2 2 \n")
    assert nodes(declared, warn=(said := []).append) == apart and "source:ID" in said[0]
    assert nodes([(1, 1), (1, 2), (2, 2)], bipartite=True) == apart
    assert nodes(declared, bipartite=False) == {"1", "2"}
    wide = saved_as("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 3\n1 1\n2 2\n2 3\n")
    assert nodes(wide) == apart | {"target:3"}


@pytest.mark.parametrize(
    ("content", "message", "more"),
    [
        (written("{} {} 10820409{:02.0f}"), "look like times", {}),
        ("1 2 3\n2 3\n3 4\n4\n", "corpus.format=adjlist", {}),
        ("2 3\n1 2 3\n3 4\n", "corpus.format=adjlist", {}),
        (
            written("9{0}{1},{0},{1}", "id,start,end\n"),
            "'id'.*may number its rows",
            {"source": "start", "target": "end"},
        ),
    ],
    ids=["times", "short adjacency", "long adjacency", "row numbers"],
)
def test_a_doubtful_edge_list_gets_advice_that_works(content, message, more, saved_as):
    file = saved_as("g.txt", content)
    advice = advice_on(file, message, kind="graph")
    first = {key: advice[key] for key in ("format", "weight") if key in advice}
    assert walks(file, **dict(list(first.items())[:1]), **more) == walks(PLAIN)


def test_a_first_row_0_1_may_be_a_header(saved_as):
    assert nodes(saved_as("a.csv", "0,1\nann,bo\nbo,cy\n")) == {"ann", "bo", "cy"}
    numbers = saved_as("b.csv", "0,1\n5,6\n6,7\n")
    assert nodes(numbers, **advice_on(numbers, "'0', '1'", kind="graph")) == set("567")
    assert nodes(saved_as("c.csv", "0,1\n1,2\n"), warn=(said := []).append) == set("012")
    assert "corpus.header" in said[0]
    assert nodes(saved_as("d.txt", "0 1\n2 3\n"), warn=said.append) == set("0123") and len(said) == 1


def test_a_comma_that_may_count_thousands_is_no_decimal_mark(saved_as):
    with pytest.raises(CorpusError, match=r"'1,250'.*no number"):
        walks(saved_as("g.tsv", "1\t2\t1,250\n2\t3\t800\n"))


@pytest.mark.parametrize(("p", "q"), [(0.01, 100), (100, 0.01), (2, 30), (0.2, 1)])
def test_steps_from_a_hub_follow_the_formula(p, q):
    weights = {str(leaf): 1 + leaf % 3 for leaf in range(80)}
    edges = [("hub", leaf, weight) for leaf, weight in weights.items()] + [("0", "1", 1), ("0", "2", 1)]
    found = walks(edges, p=p, q=q, walks=2500, length=3)
    seen = Counter(
        last if last in ("0", "1", "2") else "far"
        for first, hub, last in found
        if (first, hub) == ("0", "hub")
    )
    chances = {"0": 1 / p, "1": 2, "2": 3, "far": (sum(weights.values()) - 6) / q}
    expected = np.array(list(chances.values())) * seen.total() / sum(chances.values())
    assert chisquare([seen[node] for node in chances], expected).pvalue > 1e-3


def test_a_step_at_a_hub_takes_few_draws():
    leaves, length = 20_000, 200
    starts = np.append(0, leaves + np.arange(leaves + 1))
    neighbours = np.append(np.arange(1, leaves + 1), np.zeros(leaves)).astype(np.int32)
    sums = walking.running_sums(starts, np.ones(2 * leaves))
    random, out = np.random.default_rng(0), np.zeros(length + 1, np.int32)
    walking.walk(
        starts, neighbours, sums, np.array([1]), length, 100.0, 0.01, walking.HUB_DEGREE, random, out
    )
    assert all((a == 0) != (b == 0) for a, b in pairwise(out[:length]))
    assert random.random() in np.random.default_rng(0).random(10 * length)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3 4 5\n2 1 3\n3 1 2\n4 1 5\n5 1 4\n", "format=adjlist"),
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", "matrix"),
        ("0,1,2,3,4,5,6,7\n1,2,3,4,5,6,7,0\n", "Transpose"),
        ("date,home,away\n2020-01-01,a,b\n2020-01-02,b,c\n", "'date'.*hold times"),
        ("1353303380\t1000\t1001\n1353303400\t1001\t1002\n", "column 0.*hold times"),
        ("\n".join(nx.generate_gml(nx.Graph(PLAIN))), "GML"),
        ("#a.py\n# GMT today\n# \n" + "\n".join(nx.generate_multiline_adjlist(nx.Graph(PLAIN))), "multiline"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_what_is_no_edge_list_is_not_read_as_one(content, message, saved_as):
    with pytest.raises(CorpusError, match=message):
        walks(saved_as("g.txt", content))


def test_both_ends_of_an_edge_are_spelled_alike(saved_as):
    assert nodes(saved_as("a.csv", "source,target\n1.0,1.1\n1.0,2.0\n2.0,2.1\n")) == {
        "1.0",
        "1.1",
        "2.0",
        "2.1",
    }
    assert nodes(saved_as("b.txt", "1e+05 7\n7 100000\n")) == {"100000", "7"}
    assert nodes(saved_as("c.adj", "a\nb: c\nc: d\n")) == set("abcd")
