"""gensim's `test_word2vec.py`, from its installed package, with our class in place of its own."""

import pytest
from gensim.models import word2vec
from gensim.test import test_word2vec

from w2v.gensim import Word2Vec

pytestmark = pytest.mark.filterwarnings("ignore:Training on gensim's own")


@pytest.fixture(autouse=True)
def our_class(monkeypatch, tmp_path):
    """Only the tests' view of the module changes: gensim's code finds its own class by that name."""
    monkeypatch.chdir(tmp_path)  # one of them writes there
    view = type(word2vec)(word2vec.__name__)
    vars(view).update(vars(word2vec), Word2Vec=Word2Vec)
    monkeypatch.setattr(test_word2vec, "word2vec", view)


globals().update({name: case for name, case in vars(test_word2vec).items() if name.startswith("Test")})
