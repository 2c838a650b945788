import unicodedata

import numpy as np
import torch
from gensim.models.fasttext import ft_ngram_hashes
from hypothesis import given
from hypothesis import strategies as st

from w2v.nn.subwords import Composer, row_shares
from w2v.tables.allocation import embedding
from w2v.tables.ngrams import Composition, Ngrams

WORDS = st.lists(st.text(st.sampled_from("ab<é한국😀"), max_size=8), min_size=1, max_size=6)


@given(WORDS, st.integers(1, 4), st.integers(0, 3), st.integers(1, 3_000_000))
def test_buckets_are_fasttexts(words, min_n, more, buckets):
    hashed, sizes = Ngrams(min_n, min_n + more, buckets).hashed(words)
    ours = [word_buckets.tolist() for word_buckets in np.split(hashed, sizes.cumsum()[:-1])]
    assert ours == [ft_ngram_hashes(word, min_n, min_n + more, buckets) for word in words]


def test_jamo_takes_only_hangul_apart():
    apart = Ngrams(3, 6, 1000).hashed(["é" + unicodedata.normalize("NFD", "한국")])[0]
    assert Ngrams(3, 6, 1000, jamo=True).hashed(["é한국"])[0].tolist() == apart.tolist()


@given(WORDS)
def test_words_can_be_set_to_any_vectors(words):
    composition = Composition.of(*Ngrams(2, 3, 7).hashed(words))
    random = np.random.default_rng(0)
    table, wanted = random.random((len(words) + len(composition.buckets), 3)), random.random((len(words), 3))
    composition.set_words(table, np.arange(len(words)), wanted)
    np.testing.assert_allclose(composition.composed(table), wanted, atol=1e-6)


def test_a_word_is_the_mean_of_its_rows_and_each_takes_its_whole_gradient():
    composition = Composition.of(*Ngrams(3, 3, 10_000).hashed(["cat", "cats", "x"]))
    table = torch.randn(3 + len(composition.buckets), 4)
    W, composer = embedding(table), Composer(composition, row_shares(composition, np.ones(3), 3))
    vectors = composer(W, torch.tensor([[1, 2]]))
    np.testing.assert_allclose(vectors.detach()[0], composition.composed(table.numpy())[1:], atol=1e-6)
    vectors[0, 0].sum().backward()
    assert W.weight.grad.to_dense()[:, 0].tolist() == composition.matrix().toarray()[1].tolist()


def test_an_ngram_of_many_words_takes_less():
    composition = Composition.of(*Ngrams(3, 3, 10**6).hashed([f"{chr(0x4E00 + i)}ing" for i in range(300)]))
    shares = row_shares(composition, np.ones(300), 3)
    assert sorted(shares)[:3] == [np.float32(0.01), np.float32(0.01), 1]
