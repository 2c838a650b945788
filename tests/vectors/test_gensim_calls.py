import copy
import pickle

import numpy as np
import pytest
from gensim.models import KeyedVectors, Word2Vec

import w2v
from w2v.errors import FormatError, SettingsError
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.vectors.formats import READABLE, write_vectors

SENTENCES = [["a", "b", "c"], ["b", "c", "d", "b"]] * 5


@pytest.fixture(scope="module")
def trained():
    return w2v.train(SENTENCES, min_count=1, dim=5, window=2, epochs=2, threads=1, device="cpu")


def test_a_model_has_gensims_names(model):
    model.info["strategy"] = "concat"
    assert model.wv is model.wv and model.vector_size == model.wv.vector_size == 12
    assert model.syn1neg is model.V
    np.testing.assert_array_equal(model.wv["king"], model.W[1])
    assert not hasattr(w2v.Model.from_vectors(model.wv), "syn1neg")


def test_calls_answer_as_gensims(vectors, tmp_path):
    (tmp_path / "pairs").write_text("king\tqueen\t9\nman\twoman\t7\nthe\tparis\t1\nufo\tking\t2\n")
    (tmp_path / "questions").write_text(": all\nman king woman queen\n")
    vectors.save_word2vec_format(tmp_path / "v.bin", binary=True)
    theirs = KeyedVectors.load_word2vec_format(tmp_path / "v.bin", binary=True)
    ours = w2v.Vectors.load_word2vec_format(tmp_path / "v.bin", binary=True)
    for keyed in (ours, theirs):
        keyed.fill_norms()
    np.testing.assert_allclose(ours.norms, theirs.norms)
    assert ours.get_vecattr("king", "count") == theirs.get_vecattr("king", "count")
    assert vectors.get_vecattr("king", "count") == vectors.counts[1]
    for name, file in (("evaluate_word_pairs", "pairs"), ("evaluate_word_analogies", "questions")):
        assert getattr(ours, name)(tmp_path / file) == getattr(theirs, name)(tmp_path / file)


def test_gensims_flags_choose_the_format(read):
    assert read(b"1 2\n3 4\n", no_header=True).words == ["1", "3"]
    assert read(b"1 1\na 1234", binary=True).matrix.tobytes() == b"1234"
    with pytest.raises(SettingsError, match="disagree"):
        read(b"", binary=True, no_header=True)


def test_every_other_name_of_gensims_says_where_to_go(model):
    for ours, theirs in ((model, Word2Vec(SENTENCES, epochs=1)), (model.wv, KeyedVectors(2))):
        for name in dir(theirs):
            if not hasattr(ours, name):
                with pytest.raises(AttributeError, match=r"to_gensim\(\)"):
                    getattr(ours, name)


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda model: model.train, AttributeError, r"w2v\.train.*w2v\.gensim\.Word2Vec"),
        (lambda model: model.most_similar, AttributeError, r"model\.wv\.most_similar"),
        (lambda model: model.wv.vocab, AttributeError, "key_to_index"),
        (lambda model: model["king"], TypeError, r"model\.wv"),
        (lambda model: model.wv.__setitem__("king", 0), TypeError, "read-only"),
        (lambda model: model.wv.most_similar("king", indexer=None), TypeError, "indexer.*to_gensim"),
        (lambda model: model.wv.save_word2vec_format("v", fvocab="c"), TypeError, "fvocab.*to_gensim"),
        (lambda model: w2v.Vectors.load("v.kv", mmap="r"), TypeError, "KeyedVectors.load"),
    ],
)
def test_advice(model, call, error, advice):
    with pytest.raises(error, match=advice):
        call(model)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copies_work(model, duplicate):
    expected = model.wv.most_similar("king")
    assert duplicate(model).wv.most_similar("king") == duplicate(model.wv).most_similar("king") == expected


@pytest.mark.parametrize("name", ["saved.model", "saved.model.gz"])
def test_a_gensim_pickle_says_what_to_do(vectors, tmp_path, name):
    vectors.to_gensim().save(str(tmp_path / name))
    with pytest.raises(FormatError, match=r"pickle.*KeyedVectors\.load.*save_word2vec_format"):
        w2v.load(tmp_path / name)


def test_a_model_trains_on_in_gensim(trained):
    theirs, before = trained.to_gensim(), trained.W.copy()
    assert theirs.wv.index_to_key == trained.words and theirs.wv.get_vecattr("b", "count") == 15
    for name in ("vector_size", "window", "epochs", "min_count", "negative", "sample", "sg"):
        assert getattr(theirs, name) == getattr(trained, name)
    np.testing.assert_array_equal([theirs.wv.vectors, theirs.syn1neg], [trained.W, trained.V])
    theirs.train(SENTENCES * 50, total_examples=500, epochs=2)
    assert (theirs.wv.vectors != before).any() and (before == trained.W).all()


def test_a_model_from_train_saves_exports_and_scores(trained, tmp_path):
    trained.save(tmp_path / "model")
    opened = w2v.Model.load(tmp_path / "model")
    np.testing.assert_array_equal([opened.W, opened.V], [trained.W, trained.V])
    for format in READABLE:
        write_vectors(trained.wv, tmp_path / format, format)
        np.testing.assert_array_equal(w2v.load_vectors(tmp_path / format).matrix, trained.W)
    write_vectors(trained.wv, tmp_path / "board", "projector")
    pairs = [Similarity("own", [("a", "b"), ("b", "c"), ("c", "d")], np.arange(3))]
    assert evaluate(trained, pairs).scores == evaluate(opened, pairs).scores


@pytest.mark.filterwarnings("error")
def test_a_list_of_texts_for_a_mean_vector_is_pointed_to_encode(trained):
    with pytest.warns(UserWarning, match="use encode"):
        trained.wv.get_mean_vector(["a b", "c d"])
    assert trained.wv.get_mean_vector(["a", "new york"]).any()
    assert not trained.wv.get_mean_vector(["zebra"]).any()
