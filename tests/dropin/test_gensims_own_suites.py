"""gensim's `test_word2vec.py` and `test_fasttext.py`, from its installed package, through `w2v.gensim`."""

import pytest
from gensim.test import test_fasttext, test_word2vec

from w2v.dropin.mirror import mirrored

pytestmark = pytest.mark.usefixtures("on_our_kernel")
SUITES = test_word2vec, test_fasttext


@pytest.fixture(autouse=True)
def our_classes(monkeypatch, tmp_path):
    """Each name that the tests have imported from gensim becomes what `w2v.gensim` has under it."""
    monkeypatch.chdir(tmp_path)  # one of them writes there
    for suite in SUITES:
        for name, value in vars(suite).items():
            if mirrored(value) is not value:
                monkeypatch.setattr(suite, name, mirrored(value))


for suite in SUITES:
    for name, case in vars(suite).items():
        is_test = name.startswith("test_") or hasattr(case, "countTestCases")
        if is_test and getattr(case, "__module__", None) == suite.__name__:
            globals()[name] = case
del case
