import json
import mmap
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import w2v
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.vectors.examples import example_words
from w2v.vectors.model import Model


def test_strategies_follow_their_formulas(model):
    W, V = model.W, model.V
    expected = {"W": W, "V": V, "concat": np.hstack([W, V]), "mean": (W + V) / 2, "sum": W + V}
    assert model.strategies == tuple(expected)
    for name, matrix in expected.items():
        np.testing.assert_array_equal(model.vectors(name).matrix, matrix)
        centred = model.vectors(name, center=True).matrix
        np.testing.assert_allclose(centred, matrix - matrix.mean(axis=0), atol=1e-5)


def test_the_runs_strategy_is_the_default(model):
    np.testing.assert_array_equal(model.vectors().matrix, model.W)
    np.testing.assert_array_equal(replace(model, info={"strategy": "V"}).vectors().matrix, model.V)


def test_a_model_without_V_has_one_strategy(model, tmp_path):
    replace(model, V=None).save(tmp_path / "model")
    opened = w2v.load(tmp_path)
    assert opened.V is None and opened.strategies == ("W",)
    with pytest.raises(SettingsError, match="this model has W"):
        opened.vectors("concat")
    with pytest.raises(SettingsError, match="output vectors"):
        opened.predict_output_word(["king"])


def test_any_key_and_64_bit_counts_survive_saving(tmp_path):
    words = ["new york", "a\nb", "", "\0", "\ud800", "\u2028", '"\\', "\r", "가" * 33, "\ufeffa"]
    counts = np.array([2**62, 3_000_000_000, *range(8, 0, -1)])
    W = np.random.default_rng(0).standard_normal((10, 16), np.float32)[:, :5]  # padded rows, as in training
    Model(words, counts, W, -W, Tokenizer("keys"), {"corpus": {"path": "말뭉치.txt"}}).save(
        tmp_path / "model"
    )
    for path in (tmp_path, str(tmp_path / "model")):
        opened = w2v.load(path)
        assert opened.words == words and opened.info == {"corpus": {"path": "말뭉치.txt"}}
        assert opened.counts.dtype == np.int64 and opened.counts.tolist() == counts.tolist()
        np.testing.assert_array_equal(opened.vectors("V")["a\nb"], -W[1])
    np.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / "model/tables.safetensors")["W"], W)


def test_tables_are_mapped_and_not_copied(model, tmp_path):
    model.save(tmp_path / "model")
    owner = w2v.load(tmp_path).vectors("V").matrix
    assert not owner.flags.writeable
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)


def test_format_1_keeps_opening():
    model = w2v.load(Path(__file__).parent / "format_1")
    assert model.words == ["cat", "dog", "새", "a\nb"]
    assert model.counts.tolist() == [5_000_000_000, 7, 3, 1]
    assert model.W.tolist() == [[1, 0], [2, 0.5], [0, 1], [-1, 0]]
    assert model.vectors()["Dog"].tolist() == [3, 1.5]
    assert model.vectors("W").most_similar("cat", topn=1)[0][0] == "dog"


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    model.save(tmp_path / "model")
    (tmp_path / "model/model.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(FormatError, match=r"format version 4.*Upgrade"):
        w2v.load(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "vocabulary.json", "tables.safetensors"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"[]"])
def test_a_damaged_model_is_a_format_error(model, tmp_path, name, damage):
    model.save(tmp_path / "model")
    file = tmp_path / "model" / name
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(FormatError, match="damaged"):
        w2v.load(tmp_path)


def test_parts_of_different_models_do_not_open(model, tmp_path):
    model.save(tmp_path / "model")
    (tmp_path / "model/vocabulary.json").write_text('{"words": ["a"], "counts": [1]}')
    with pytest.raises(FormatError, match="do not fit"):
        w2v.load(tmp_path)


def test_a_wrong_path_says_what_is_there(model, tmp_path):
    model.save(tmp_path / "first" / "model")
    with pytest.raises(FormatError, match=r"Runs inside it: .*first"):
        w2v.load(tmp_path)
    with pytest.raises(FormatError, match="does not exist"):
        w2v.load(tmp_path / "second")
    with pytest.raises(FormatError, match="load_vectors"):
        w2v.load(tmp_path / "first/model/model.json")


def test_a_failed_save_leaves_the_old_model(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    model.save(tmp_path / "model")
    newer = replace(model, info={"seed": 1})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(safetensors.numpy, "save_file", full_disk)
        newer.save(tmp_path / "model")
    assert w2v.load(tmp_path).info == {"seed": 0}
    newer.save(tmp_path / "model")
    assert w2v.load(tmp_path).info == {"seed": 1}
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_saving_does_not_replace_other_files(model, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FormatError, match="not replaced"):
        model.save(tmp_path)
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(FormatError, match=r"thesis\.txt"):
        model.save(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_huggingface_tokenizer_travels_with_the_model(tmp_path):
    pytest.importorskip("tokenizers")
    words = ["Ġking", "Ġqueen"]
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "Ġ"},
        "model": {
            "type": "WordLevel",
            "vocab": {w: i for i, w in enumerate([*words, "?"])},
            "unk_token": "?",
        },
    }
    tokenizer = Tokenizer("huggingface", json.dumps(definition))
    Model(words, np.array([2, 1]), np.eye(2, dtype="f"), None, tokenizer, {}).save(tmp_path / "model")
    opened = w2v.load(tmp_path)
    assert opened.tokenizer == tokenizer
    assert opened.vectors().get_index("queen") == 1


def test_context_words_are_the_softmax_of_V_times_the_mean_of_W(model):
    weights = np.exp(model.V.astype(float) @ model.W[[1, 3]].mean(axis=0))
    with pytest.warns(match="left out: 'unheardof'"):
        found = model.predict_output_word(["king", "MAN", "unheardof"], topn=3)
    assert [word for word, _ in found] == [model.words[row] for row in np.argsort(-weights)[:3]]
    assert found[0][1] == pytest.approx(weights.max() / weights.sum(), rel=1e-4)
    with pytest.raises(KeyError):
        model.predict_output_word("unheardof")


def test_example_words_come_from_different_clusters():
    random = np.random.default_rng(0)
    words = [f"{cluster}{letter}" for letter in "가나다라마바사아" for cluster in "산강별"] + ["1999", "a"]
    W = np.eye(8, dtype="f")[np.arange(26) % 3] + random.normal(0, 0.05, (26, 8)).astype("f")
    model = Model(words, np.ones(26, np.int64), W, None, Tokenizer(), {})
    assert sorted(word[0] for word in example_words(model, 3)) == sorted("산강별")
    assert sorted(example_words(model, 100)) == sorted(words)


def test_a_query_imports_nothing_heavy(model, tmp_path):
    model.save(tmp_path / "model")
    script = (
        "import sys, w2v; assert 'numpy' not in sys.modules; from w2v.cli import main;"
        f"assert main(['similar', {str(tmp_path)!r}, 'King']) == 0;"
        "print(*{'ray', 'torch', 'pandas', 'scipy', 'gensim', 'mlflow', 'numba'} & set(sys.modules), end='|')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "|"
