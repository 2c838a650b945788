"""`w2v plot`."""

import json

import numpy as np
import pytest

import w2v
from tests.evaluation.studies import trained
from w2v.cli import main
from w2v.report.labels import label_places


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained(epochs=10, lr=0.025).save("model")


def test_each_word_lies_among_its_own_neighbours(capsys):
    assert main(["plot", "model", "map.html", "W1", "w2", "w3", "-n", "5", "--json"]) == 0
    points = json.loads(capsys.readouterr().out)["points"]
    assert len(points) == 18 and [point["word"] for point in points[:3]] == ["w1", "w2", "w3"]
    places = np.array([[point["x"], point["y"]] for point in points])
    nearest_chosen = np.linalg.norm(places[:, None] - places[:3], axis=2).argmin(1)
    assert [points[place]["word"] for place in nearest_chosen] == [point["near"] for point in points]


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", b"<!"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF"), ("a.PNG", b"\x89PNG")]
)
def test_a_map_replaces_only_a_map(name, start, tmp_path):
    (tmp_path / name).write_text("mine")
    assert main(["plot", "model", name, "w1"]) == 2 and (tmp_path / name).read_text() == "mine"
    assert (
        main(["plot", "model", name, "w1", "--force"]) == main(["plot", "model", name, "w2", "-n", "0"]) == 0
    )
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("name", ["a.html", "a.svg"])
def test_words_stay_text(name, tmp_path):
    words = ["</script><b>x", r"$\frac$", "서울"]
    w2v.Vectors(words, np.eye(3, dtype=np.float32) + 1).save_word2vec_format("odd.txt")
    assert main(["plot", "odd.txt", name, *words]) == 0
    text = (tmp_path / name).read_text()
    assert "<b>x" not in text and "frac$" in text


@pytest.mark.parametrize("spread", [0, 10, 100])
def test_no_label_covers_another_or_a_dot(spread):
    random = np.random.default_rng(spread)
    dots, sizes = random.normal(0, spread, (60, 2)), random.uniform([15, 10], [80, 14], (60, 2))
    places = label_places(dots, sizes)
    between_labels = np.abs(places[:, None] - places) < (sizes[:, None] + sizes) / 2
    assert between_labels.all(axis=2).sum() == len(places)
    assert not (np.abs(places[:, None] - dots) < sizes[:, None] / 2).all(axis=2).any()


def test_an_unknown_word_or_ending_is_refused(capsys):
    assert main(["plot", "model", "a.html", "nothing"]) == main(["plot", "model", "a.gif", "w1"]) == 2
    errors = capsys.readouterr().err
    assert "'nothing' is not in the vocabulary" in errors and ".svg" in errors
