import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from w2v.kernels.cpu.draws import alias_table, draw_noise, share_noise
from w2v.nn.distributions import noise_distribution


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=60))
@example([3_000_000_000, 5])
def test_the_alias_table_holds_the_distribution(counts):
    wanted = noise_distribution(np.array(counts), 0.75)
    table = alias_table(wanted)
    unaliased = (table % 2**32 + 1.0) / 2**32
    drawn = (unaliased + np.bincount((table >> 32).astype(int), 1 - unaliased, len(counts))) / len(counts)
    np.testing.assert_allclose(drawn, wanted, atol=1e-9)
    assert drawn.min() > 0


def test_draws_follow_the_table():
    wanted = noise_distribution(np.array([1000, 300, 20, 20, 1]), 0.75)
    noise = np.empty(400_000, np.int32)
    draw_noise(alias_table(wanted), np.uint64(7), noise)
    np.testing.assert_allclose(np.bincount(noise) / len(noise), wanted, atol=0.003)


@given(st.integers(1, 20), st.integers(1, 5))
def test_a_noise_word_serves_several_windows_but_meets_a_context_word_once(negatives, uses):
    new_noise, width, gap, windows = -(-negatives // uses), 1 + negatives, 11, 300
    outputs = np.zeros((windows, width), np.int32)
    share_noise(
        np.arange(1, 1 + windows * new_noise + width * gap, dtype=np.int32),
        new_noise,
        gap,
        width,
        outputs.ravel(),
    )
    noise = outputs[:, 1:]
    assert noise.all() and np.bincount(noise.ravel()).max() == -(-negatives // new_noise) <= uses
    assert all(len(np.unique(noise[i : i + gap])) == gap * negatives for i in range(windows - gap))
