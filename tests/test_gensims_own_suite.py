"""gensim's `test_word2vec.py`, from its installed package, with our class in place of its own."""

import pytest
from gensim.models import word2vec
from gensim.test import test_word2vec

from w2v.gensim import Word2Vec

pytestmark = pytest.mark.filterwarnings("ignore:Training on gensim's own")


@pytest.fixture(autouse=True)
def on_our_kernel(monkeypatch):
    """gensim's own code may train only a model with an option that our kernel is documented to lack."""

    def guarded(train_epoch):
        def epoch(model, *arguments, **options):
            locked = (model.wv.vectors_lockf != 1).any()
            summing_cbow = not (model.sg or model.cbow_mean)
            assert locked or summing_cbow or not model.shrink_windows, "gensim's code trained this model"
            return train_epoch(model, *arguments, **options)

        return epoch

    for name in ("_train_epoch", "_train_epoch_corpusfile"):
        monkeypatch.setattr(word2vec.Word2Vec, name, guarded(getattr(word2vec.Word2Vec, name)))


@pytest.fixture(autouse=True)
def our_class(monkeypatch, tmp_path):
    """Only the tests' view of the module changes: gensim's code finds its own class by that name."""
    monkeypatch.chdir(tmp_path)  # one of them writes there
    view = type(word2vec)(word2vec.__name__)
    vars(view).update(vars(word2vec), Word2Vec=Word2Vec)
    monkeypatch.setattr(test_word2vec, "word2vec", view)


globals().update({name: case for name, case in vars(test_word2vec).items() if name.startswith("Test")})
