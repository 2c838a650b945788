import json
from pathlib import Path

import numpy as np
import pytest

import w2v
from w2v.cli import main
from w2v.corpus.tokenizers import Tokenizer
from w2v.vectors.model import Model

ROWS = {
    "man": [1, 0, 0, 0.1],
    "woman": [0, 1, 0, 0.1],
    "king": [1, 0, 1, 0],
    "queen": [0, 1, 1.1, 0],
    "서울": [0, 0, 0, 1],
    "[bold]x[/red]": [-1, 0, 0, 1],
    "new york\x1b[2J": [0, -1, 0, 1],
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    W = np.array(list(ROWS.values()), np.float32)
    model = Model(list(ROWS), np.arange(7, 0, -1), W, W[::-1], Tokenizer(), {"train": {"epochs": 3}})
    model.save("run/model")
    Path("pairs.csv").write_text("word1,word2,score\nman,king,9\nking,queen,5\nman,woman,1\nman,ufo,2\n")
    Path("zero.txt").write_text("2 2\npad 0 0\nking 1 0\n")
    Path("royal.txt").write_text("man king woman queen\n")
    return model


@pytest.fixture
def text(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def data(text):
    return lambda *arguments: json.loads(text(*arguments, "--json"))


def words(records):
    return [record["word"] for record in records]


def test_similar(text, data, model):
    assert text("similar", "run", "King", "-n", "1") == "king\n  0.704  man\n"
    found = data("similar", "run", "king", "서울", "--strategy", "concat", "--center")
    for word, records in found.items():
        expected = model.vectors("concat", center=True).most_similar(word)
        assert {r["word"]: r["cosine"] for r in records} == pytest.approx(dict(expected), abs=1e-6)
    assert list(found) == ["king", "서울"]


def test_similar_within_a_set(data):
    Path("keys.txt").write_bytes("\ufeffQueen\r\n\r\n".encode())
    found = data("similar", "run", "king", "--among", "서울", "--among-file", "keys.txt")
    assert words(found["king"]) == ["queen", "서울"]
    assert words(data("similar", "run", "king", "--restrict-vocab", "2")["king"]) == ["man", "woman"]


def test_texts_use_their_mean_vector(data, capsys):
    assert data("vector", "run", "Man, king!") == {"Man, king!": pytest.approx([1, 0, 0.5, 0.05])}
    assert main(["similar", "run", "the queen", "--text", "-n", "1"]) == 0
    printed = capsys.readouterr()
    assert printed.out.endswith("1.000  queen\n") and "left out: 'the'" in printed.err


@pytest.mark.parametrize("method", ["add", "mul"])
def test_analogy(data, method):
    assert words(data("analogy", "run", "man", "king", "woman", "--method", method))[0] == "queen"


def test_other_queries(text, data, model):
    assert text("similarity", "run", "man", "king") == "0.7036\n"
    assert text("odd", "run", "king", "서울", "queen") == "서울\n"
    assert words(data("context", "run", "man")) == [word for word, _ in model.predict_output_word("man")]


def test_keys_stay_text_in_the_terminal(text):
    printed = text("similar", "run", "서울") + text("info", "run")
    assert "[bold]x[/red]" in printed and "new york\\x1b[2J" in printed and "\x1b" not in printed


def test_info(text, data):
    facts = data("info", "run", "--strategy", "concat")
    assert (facts["words"], facts["dim"], facts["tokens"], facts["tokenizer"]) == (7, 8, 28, "words")
    assert "train.epochs  3" in text("info", "run")


def test_export_says_what_it_leaves_out(data, model, capsys):
    assert main(["export", "run", "v.bin"]) == 2
    assert "'new york" in capsys.readouterr().err and not Path("v.bin").exists()
    assert (
        data("export", "run", "v.bin", "--skip-unwritable", "--strategy", "V")["skipped"] == model.words[6:]
    )
    data("export", "v.bin", "v.out.gz", "--format", "glove")
    np.testing.assert_array_equal(w2v.load_vectors("v.out.gz").matrix, model.V[:6])
    assert data("info", "v.out.gz", "--limit", "2")["words"] == 2


def test_evaluate_side_by_side(text, data):
    data("export", "run", "[other].parquet")
    arguments = ["evaluate", "run", "[other].parquet", "--similarity", "pairs.csv", "--analogy", "royal.txt"]
    results = data(*arguments, "--no-builtin", "--strategy", "V")
    assert list(results["run"]["strategies"]) == ["W", "V"]
    assert results["[other].parquet"]["strategies"] == {"W": {"pairs": pytest.approx(1), "royal": 1}}
    assert results["run"]["coverage"] == {"pairs": 0.75, "royal": 1}
    printed = text(*arguments, "--shared")
    assert all(part in printed for part in ("[other].parquet − run", "75%", "1.000"))
    assert "wordsim353" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("similar run qeen", "Close spellings: 'queen'"),
        ("similar nowhere king", "nowhere does not exist"),
        ("similar . king", "Runs inside it: run"),
        ("similar pairs.csv king", "neither a word2vec header"),
        ("similar run king --strategy best", "W, V, concat, mean, sum"),
        ("similar run king --among ufo", "None of the keys"),
        ("similar run king --among-file nowhere", "nowhere"),
        ("vector run ufo", "not in the vocabulary"),
        ("similar zero.txt pad", "is a zero vector"),
        ("odd run king queen ufo", "'ufo' is not"),
        ("evaluate run --similarity royal.txt", "royal.txt, line 1"),
        ("evaluate run --no-builtin", "nothing to score"),
        ("evaluate run --strategy best", "No strategy"),
        ("export run v.xyz", "gives no format"),
        ("export run pairs.csv/v.parquet", "pairs.csv"),
        ("export pairs.csv pairs.csv --format text", "is the source"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_2(arguments, message, capsys):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1 and message in printed.err


@pytest.fixture
def shop():
    items = ["whole milk", "yogurt", "whole", "milk", "whole milk powder", "tea"]
    W, V = np.random.default_rng(0).standard_normal((2, len(items), 4), np.float32)
    shop = Model(items, np.arange(6, 0, -1), W, V, Tokenizer("keys"))
    shop.save("shop")
    return shop


@pytest.mark.parametrize(
    ("name", "line", "history"),
    [
        ("h.txt", "whole milk", ["whole milk"]),
        (
            "h.txt",
            "tea whole  milk powder whole milk milk",
            ["tea", "whole milk powder", "whole milk", "milk"],
        ),
        ("h.txt", "whole\tmilk\twhole milk\t", ["whole", "milk", "whole milk"]),
        ("h.jsonl", '["whole", "milk"]', ["whole", "milk"]),
    ],
)
def test_histories_find_keys_with_spaces(shop, data, name, line, history):
    Path(name).write_text(line + "\n")
    (answer,) = data("recommend", "shop", "--histories", name)
    assert {record["word"]: record["probability"] for record in answer} == dict(shop.recommend(history))


def test_popular_items_are_never_passed_off_as_an_answer(shop, text, data, capsys):
    Path("h.txt").write_text("tea\nrye bread\n")
    known, unknown = data("recommend", "shop", "--histories", "h.txt")
    assert "popular" not in known[0] and unknown[0]["popular"]
    assert text("recommend", "shop", "--histories", "h.txt").count("no known item") == 1
    Path("h.txt").write_text("tea,yogurt\n")
    assert main(["recommend", "shop", "--histories", "h.txt"]) == 2
    assert "None of the items" in capsys.readouterr().err


def test_json_escapes_what_a_terminal_would_act_on(text):
    keys = ["서울", "a\x9b2J", "b\u202e", "c\x1b\x7f", "d\ud800"]
    Model(keys, np.ones(5, np.int64), np.ones((5, 2), np.float32), None, Tokenizer("keys")).save("odd")
    printed = text("similar", "odd", "서울", "--json")
    assert printed.strip().isprintable() and "서울" in printed
    assert words(json.loads(printed)["서울"]) == keys[1:]


def test_a_wrong_argument_is_escaped(capsys):
    with pytest.raises(SystemExit):
        main(["info", "run", "\x1b[2J"])
    assert "\\x1b[2J" in capsys.readouterr().err
