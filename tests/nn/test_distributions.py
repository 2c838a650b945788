import numpy as np
from gensim.models import Word2Vec

from w2v.nn.distributions import keep_probability, noise_distribution


def test_subsampling_and_noise_are_gensims():
    counts = np.array([90_000, 7000, 2000, 900, 60, 7])
    peer = Word2Vec(vector_size=4, sample=1e-3, min_count=1)
    peer.build_vocab_from_freq({str(word): int(count) for word, count in enumerate(counts)})
    kept = [peer.wv.get_vecattr(str(word), "sample_int") / 2**32 for word in range(len(counts))]
    np.testing.assert_allclose(keep_probability(counts, 1e-3), kept, atol=1e-6)
    np.testing.assert_allclose(noise_distribution(counts, 0.75).cumsum(), peer.cum_table / 2**31, atol=1e-6)


def test_a_threshold_of_zero_keeps_everything():
    assert keep_probability(np.array([10**9, 1]), 0).tolist() == [1, 1]
