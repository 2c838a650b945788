import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import w2v
from tests.corpus.streams import sequences
from tests.planted import model_purity, planted_edges
from w2v.config.options import settings_from
from w2v.corpus.encoding import corpus_key
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import CorpusError

EDGES = [
    (1, 2, 1),
    (2, 1, 2),
    (2, 3, 3),
    (1, 3, 0.5),
    (3, 1, 1),
    (3, 4, 2),
    (2, 4, 1),
    (4, 2, 1),
    (4, 5, 0.2),
    (3, 3, 1),
    (1, 4, 0),
]


def walks(edges, **options):
    return sequences(edges, **{"kind": "graph", "walks": 3, "length": 6} | options)[0]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (0.01, 1), (50, 60)])
def test_steps_follow_node2vecs_formula(directed, p, q):
    weights = defaultdict(Counter)
    for source, target, weight in ((str(a), str(b), weight) for a, b, weight in EDGES if weight):
        weights[source][target] += weight
        if not directed and source != target:
            weights[target][source] += weight
    found, steps = walks(EDGES, directed=directed, p=p, q=q, walks=3000, length=8), defaultdict(Counter)
    assert Counter(walk[0] for walk in found) == dict.fromkeys("12345", 3000)
    assert all(len(walk) == 8 or (directed and walk[-1] == "5") for walk in found)
    for walk in found:
        for before, node, after in zip([None, *walk], walk, walk[1:], strict=False):
            steps[before, node][after] += 1
    statistic = freedom = 0
    for (before, node), seen in steps.items():
        bias = {
            x: 1 if before is None else 1 / p if x == before else 1 if x in weights[before] else 1 / q
            for x in weights[node]
        }
        expected = np.array([weights[node][x] * bias[x] for x in bias], float)
        expected *= seen.total() / expected.sum()
        assert seen.keys() <= bias.keys()
        statistic += ((np.array([seen[x] for x in bias]) - expected) ** 2 / expected).sum()
        freedom += len(bias) - 1
    assert chi2.sf(statistic, freedom) > 1e-3


def text(line, top=""):
    return top + "".join(line.format(*edge) + "\n" for edge in EDGES)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("g.txt", text("{} {} {}", "# Directed graph\n# From\tTo\n\n"), {}),
        ("g.edgelist", text("{} {} {{'weight': {}, 'x': 1}}"), {}),
        ("g.tsv", text("{}\t{}\t{}", "% konect\n"), {}),
        ("g.csv", text("{2};{1};{0}", "\ufeffWeight;Target;Source\r\n"), {}),
        ("g.csv", text("9,{},{},{}", ",follower,followed,weight\n"), {}),
        ("g.csv", text('"{2}", {0}, {1}', "n,a,b\n"), {"source": "a", "target": "b", "weight": "n"}),
        ("g.jsonl", text('{{"src": {}, "dst": "{}", "weight": {}}}'), {}),
        ("g.csv", text("{},{},{}", "Nodes,Nodes,Values\nfrom,to,weight\n"), {}),
        ("g.jsonl", text("[{}, {}, {}]"), {}),
    ],
)
def test_edge_lists_as_people_save_them(name, content, options, tmp_path):
    (tmp_path / name).write_text(content)
    assert walks(tmp_path / name, directed=True, **options) == walks(EDGES[::-1], directed=True)


def test_without_weights_an_edge_counts_once(tmp_path):
    pd.DataFrame(EDGES, columns=["source", "target", "weight"]).to_parquet(tmp_path / "g.parquet")
    once = np.array(sorted({tuple(sorted(edge[:2])) for edge in EDGES}))
    assert walks(tmp_path / "g.parquet", weight="none") == walks(once) != walks(once, seed=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 1\n2 3 -1\n", "is -1.0"),
        ("a b 1\nb c heavy\n", "no number"),
        ("1 2\n3\n", "the row \\['3'\\]"),
        ("# nothing\n", "no edges"),
        ("1,2\n3,\n", "lack one"),
    ],
)
def test_bad_edge_lists_are_refused(content, message, tmp_path):
    (tmp_path / "g.txt").write_text(content)
    with pytest.raises(CorpusError, match=message):
        walks(tmp_path / "g.txt")


def test_a_first_row_that_may_be_a_header_is_mentioned(tmp_path):
    (file := tmp_path / "g.csv").write_text("follower,followed\nann,bo\nbo,cy\n")
    walks(file, warn=(said := []).append)
    assert "'follower', 'followed'" in said[0]


def test_each_seed_has_its_own_walks_in_the_cache():
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "g.txt")).write_text("1 2\n")
        both = [settings_from({"p": 2, "seed": seed}, str(file)) for seed in (0, 1)]
        assert len({corpus_key(open_source(own.corpus), Tokenizer(), own) for own in both}) == 2


def test_communities_are_found_and_classified(tmp_path):
    (tmp_path / "classes.csv").write_text("node,class\n" + "".join(f"{n},c{n % 8}\n" for n in range(80)))
    model = w2v.train(planted_edges(), q=2, dim=16, epochs=1, classes=tmp_path / "classes.csv")
    assert model_purity(model) > 0.9 and model.info["scores"]["W"] == {
        "class_accuracy": pytest.approx(1, abs=0.1)
    }
