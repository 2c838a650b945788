"""Text vectors: the poolings, `encode`, and the command."""

import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from tests.planted import planted_texts
from w2v.cli import main
from w2v.corpus.tokenizers import Tokenizer
from w2v.vectors import bags
from w2v.vectors.strategies import POOLINGS, unit

WORDS = ["the", "of", "new", "york", "new_york", "king", "서울", "cat", "dog", "ox"]
pytestmark = pytest.mark.filterwarnings("ignore:.*(no known word|collapsed)")


@pytest.fixture(scope="module")
def model():
    W, V = np.random.default_rng(0).normal(1, 1, (2, len(WORDS), 4)).astype(np.float32)
    counts = np.array([90_000, 9000, 500, 200, 100, 50, 20, 9, 5, 5])
    return w2v.Model(WORDS, counts, W, V, Tokenizer(phrases=[[("new", "york")]]))


def test_each_pooling_is_its_formula(model):
    X, p = model.W.astype(float), model.counts / model.counts.sum()
    weighted = X * (0.001 / (0.001 + p))[:, None]
    axis = unit(p @ weighted)
    mean, covariance = np.average(X, 0, p**0.5), np.cov(X.T, aweights=p**0.5, bias=True)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance + 0.001 * covariance.trace() / 4 * np.eye(4)))
    tables = {
        "mean": unit(X),
        "sif": weighted - np.outer(weighted @ axis, axis),
        "whitened": unit((X - mean) @ whitening) * -np.log(np.minimum(100 * p, 0.9))[:, None],
    }
    counts = np.array([[2, 0, 0, 0, 0, 1, 0, 1, 0, 0], [0, 1, 1, 0, 1, 0, 1, 0, 0, 0], [0] * 9 + [1]])
    for pooling, table in tables.items():
        found, expected = (
            model.encode(["The king, the CAT!", "New New York of 서울", "ox unknown"], pooling),
            unit(counts @ table),
        )
        assert found.dtype == np.float32
        np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


@given(
    st.lists(
        st.lists(st.sampled_from([*WORDS[:4], "King", "서울", "zebra", "\n", "\r\n", ","]), max_size=6),
        max_size=9,
    ),
    st.integers(1, 4),
)
def test_a_text_gets_the_same_vector_in_any_batch(model, lists, batch):
    texts = list(map(" ".join, lists))
    lines = [[token for line in text.splitlines() for token in model.wv.tokens(line)] for text in texts]
    expected = [model.wv.get_mean_vector(tokens or ["zebra"], post_normalize=True) for tokens in lines]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bags, "BATCH_TEXTS", batch)
        np.testing.assert_allclose(
            model.encode(iter(texts), "mean"), np.reshape(expected, (-1, 4)), atol=1e-5
        )


def test_texts_come_in_many_forms(model):
    texts = ["new york cat", None, "King"]
    expected = model.encode(texts)
    lists = [["new", "york", "cat"], [], ("King", None)]
    for form in (
        lists,
        pd.Series(texts),
        pd.DataFrame({"a": texts}),
        pd.DataFrame({"a": texts}).to_numpy(),
        pa.chunked_array([texts]),
        [lists[0], np.nan, "king"],
    ):
        np.testing.assert_allclose(model.encode(form), expected, atol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).encode("King"), expected[2], atol=1e-6)
    assert model.encode(texts, strategy="concat").shape == (3, 8) and model.encode([]).shape == (0, 4)
    for wrong in (pd.DataFrame({"a": texts, "b": texts}), [b"king"], 7):
        with pytest.raises(w2v.W2VError, match="text"):
            model.encode(wrong)
    with pytest.raises(w2v.W2VError, match="mean, sif, whitened"):
        model.encode(texts, "max")


def test_the_defaults_encode_as_they_are_scored(model):
    chosen = replace(model, info={})
    chosen.set_default("sum centred", "sif")
    assert chosen.text_scorer == "mean sif"
    np.testing.assert_allclose(chosen.encode(WORDS), model.encode(WORDS, "sif", "mean"), atol=1e-4)


def test_texts_without_a_known_word_are_zero_and_counted(model):
    with pytest.warns(match="2 of 3 texts have no known word") as caught:
        vectors = model.encode(["", "cat", "zebra!"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([0, 1, 0]) and caught[0].filename == __file__


def test_another_tools_vectors_take_counts_from_rank_and_find_capitalized_words(model, tmp_path):
    model.wv.save_word2vec_format(tmp_path / "v.txt")
    vectors = w2v.load_vectors(tmp_path / "v.txt")
    ranked = w2v.Vectors(WORDS, model.W, 1e6 / (np.arange(10) + 2.7))
    np.testing.assert_allclose(
        vectors.encode(["The King, new_york."]), ranked.encode([["the", "king", "new_york"]]), atol=1e-5
    )


@pytest.mark.parametrize("strategy", ["W", "mean"])
def test_unseen_words_are_composed_and_are_not_all_alike(strategy):
    model = w2v.train(planted_texts()[0], dim=32, max_n=4, buckets=50_000, threads=1)
    unseen = [f"t{topic}w{number}xyz" for topic in range(4) for number in (70, 80)]
    for pooling in POOLINGS[1:]:
        cosines = (vectors := model.encode(unseen, pooling, strategy)) @ vectors.T
        assert (
            cosines[0, 1] > cosines[:2, 2:].max() and cosines[np.triu_indices(len(unseen), 1)].mean() < 0.25
        )
    np.testing.assert_allclose(
        model.encode(unseen[0], "mean", strategy),
        model.vectors(strategy).get_vector(unseen[0], True),
        atol=1e-5,
    )


def test_memory_does_not_grow_with_a_stream(model):
    def peak(count):
        tracemalloc.start()
        rows = sum(map(len, model.wv.encode_batches(f"the king {number} " * 9 for number in range(count))))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert rows == count
        return found

    assert peak(50_000) * 1.5 > peak(200_000)


def test_encoding_imports_neither_torch_nor_ray(model, tmp_path):
    model.save(tmp_path / "model")
    (tmp_path / "a.txt").write_text("the cat\n")
    script = """if True:
        import sys, w2v, w2v.cli, w2v.sklearn
        w2v.sklearn.TextEmbedder("model").fit_transform(["the cat", ["dog"]])
        assert w2v.cli.main(["encode", "model", "a.txt", "a.npy"]) == 0
        assert not {"torch", "ray"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@pytest.mark.parametrize("name", ["out.npy", "out.parquet"])
def test_the_command_writes_a_vector_for_each_row(name, model, tmp_path, capsys):
    replace(model, info={"pooling": "sif"}).save(tmp_path / "model")
    texts = ["the king", None, "서울\nof cat"] * 4000
    pd.DataFrame({"id": 1, "body": texts}).to_csv(tmp_path / "a.csv", encoding="cp949")
    arguments = [
        "encode",
        *(str(tmp_path / file) for file in ("model", "a.csv", name)),
        "corpus.encoding=cp949",
        "--column",
        "body",
    ]
    assert main(arguments) == main([*arguments, "--force", "corpus.header=true"]) == 0
    found = (
        np.load(tmp_path / name) if "npy" in name else np.stack(pd.read_parquet(tmp_path / name)["vector"])
    )
    np.testing.assert_allclose(found, model.encode(texts, "sif"), atol=1e-6)
    assert "Encoding: " in capsys.readouterr().err
    (tmp_path / name).write_text("mine")
    assert main(arguments) == 2 and (tmp_path / name).read_text() == "mine"


def test_to_torch_offers_padding_and_unknown_rows(model):
    embedding = model.wv.to_torch(padding=True, unknown=True)
    assert embedding.padding_idx == 11 and model.wv.to_torch(padding=True).padding_idx == 10
    np.testing.assert_allclose(embedding.weight, [*model.W, model.W.mean(0), [0] * 4], atol=1e-6)
