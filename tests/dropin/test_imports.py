"""`w2v.gensim` in place of `gensim`, in every form of import."""

import pickle
import pkgutil
from importlib import import_module
from unittest import mock

import gensim
import pytest
from gensim.test.utils import common_texts, datapath

import w2v.gensim
from w2v.gensim import FastText, Word2Vec

THEIRS = gensim.models.Word2Vec, gensim.models.FastText


@pytest.mark.parametrize(
    ("statement", "expression", "expected"),
    [
        ("from w2v.gensim import word2vec", "word2vec.Word2Vec", Word2Vec),
        ("from w2v.gensim.word2vec import Word2Vec", "Word2Vec", Word2Vec),
        ("from w2v.gensim.models import word2vec", "word2vec.Word2Vec", Word2Vec),
        ("from w2v.gensim.models.fasttext import FastText", "FastText", FastText),
        ("from w2v.gensim.models import *", "FastText, LdaModel", (FastText, gensim.models.LdaModel)),
        ("from w2v.gensim import *", "models.Word2Vec, Word2Vec", (Word2Vec, Word2Vec)),
        ("import w2v.gensim as gensim", "gensim.models.doc2vec.Word2Vec", Word2Vec),
        ("import w2v.gensim as gensim", "gensim.__version__", gensim.__version__),
        ("import w2v.gensim.models.fasttext as ft", "ft.gensim.models.FastText", FastText),
        (
            "from w2v.gensim import Phrases, Doc2Vec",
            "Phrases, Doc2Vec",
            (gensim.models.Phrases, gensim.models.Doc2Vec),
        ),
        (
            "from w2v.gensim import KeyedVectors, utils",
            "KeyedVectors, utils",
            (gensim.models.KeyedVectors, gensim.utils),
        ),
        ("from w2v.gensim.test.utils import datapath", "datapath", datapath),
        ("import w2v.gensim.downloader as api", "api.info", import_module("gensim.downloader").info),
    ],
)
def test_each_form_of_import(statement, expression, expected):
    names = {}
    exec(statement, names)
    assert eval(expression, names) == expected


def test_every_module_has_our_classes_and_gensims_other_values_and_gensim_is_unchanged():
    compared = 0
    for found in pkgutil.walk_packages(gensim.__path__, "gensim."):
        if found.name.startswith("gensim.test."):
            continue
        try:
            theirs = import_module(found.name)
        except ImportError:  # it needs a package that is not installed
            continue
        ours = import_module(f"w2v.{found.name}")
        for name, value in vars(theirs).items():
            assert "w2v" not in str(getattr(value, "__module__", None)) and "View" not in str(type(value))
            is_replaced = any(value is kind for kind in THEIRS) or name in ("load", "load_facebook_model")
            if not (name.startswith("__") or is_replaced or isinstance(value, type(gensim))):
                assert getattr(ours, name) is value
            assert not any(getattr(ours, name) is kind for kind in THEIRS)
        compared += 1
    assert compared > 70


def test_what_gensim_lacks_is_an_import_error():
    for statement in ("import w2v.gensim.nothing", "from w2v.gensim.models import nothing"):
        with pytest.raises(ImportError, match="nothing"):
            exec(statement)


def test_a_changed_value_reaches_gensim_and_a_patch_leaves_no_trace():
    with mock.patch("w2v.gensim.models.word2vec.MAX_WORDS_IN_BATCH", 7):
        assert gensim.models.word2vec.MAX_WORDS_IN_BATCH == 7
    with mock.patch("w2v.gensim.models.Word2Vec"):
        pass
    assert gensim.models.Word2Vec is THEIRS[0] and w2v.gensim.models.Word2Vec is Word2Vec


@pytest.mark.filterwarnings("ignore:Call to deprecated")
def test_loaders_return_our_classes(tmp_path, monkeypatch):
    load = pickle.loads(pickle.dumps(w2v.gensim.models.fasttext.load_facebook_model))
    for loader in (load, FastText.load_fasttext_format):
        assert type(loader(datapath("toy-model.bin"))) is FastText
    gensim.models.FastText(common_texts, min_count=1, bucket=10).save(str(tmp_path / "model"))
    assert type(Word2Vec.load(str(tmp_path / "model"))) is FastText

    # The downloader runs the `load_data` of a model's folder. With its catalogue replaced, it fetches
    # nothing.
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text("from gensim.models import Word2Vec as load_data")
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.multiple("gensim.downloader", BASE_DIR=str(tmp_path), _get_filename=lambda name: "file"):
        assert type(w2v.gensim.downloader.load("mine")) is Word2Vec


def test_the_classes_are_related_as_in_gensim_and_pickle_by_their_public_names():
    assert issubclass(FastText, Word2Vec) and issubclass(FastText, gensim.models.FastText)
    for kind in (Word2Vec, FastText):
        assert pickle.dumps(kind, 0).startswith(f"cw2v.gensim\n{kind.__name__}\n".encode())


def test_isinstance_answers_as_for_gensims_classes():
    class Mine(Word2Vec):
        pass

    theirs = gensim.models.Doc2Vec(), gensim.models.Word2Vec(), gensim.models.FastText()
    for model in (*theirs, Word2Vec(), FastText(), Mine(), theirs[0].wv):
        assert [isinstance(model, kind) for kind in (Word2Vec, FastText)] == [
            isinstance(model, kind) for kind in THEIRS
        ]
        assert isinstance(model, Mine) == (type(model) is Mine)
