import numpy as np
import pytest

from w2v import load_vectors
from w2v.corpus.tokenizers import Tokenizer
from w2v.vectors.model import Model

WORDS = ["the", "king", "queen", "man", "woman", "paris", "france", "café", "한국어", "new", "york"]


@pytest.fixture
def model() -> Model:
    words = WORDS + [f"w{i}" for i in range(60)]
    W, V = np.random.default_rng(0).standard_normal((2, len(words), 12), np.float32) + np.float32(0.3)
    return Model(words, np.arange(len(words), 0, -1) * 5, W, V, Tokenizer("words"), {"seed": 0})


@pytest.fixture
def vectors(model):
    return model.vectors("W")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "vectors").write_bytes(content)
        return load_vectors(tmp_path / "vectors", **options)

    return read
