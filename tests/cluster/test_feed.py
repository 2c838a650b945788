import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.cluster.feed import recut


@given(st.lists(st.integers(0, 9), max_size=8), st.lists(st.integers(0, 72), max_size=8))
def test_rounds_are_the_same_wherever_blocks_are_cut(lengths, cuts):
    tokens = np.arange(sum(lengths), dtype=np.int32)
    rounds = list(recut(iter(np.split(tokens, sorted(cuts))), lengths))
    assert list(map(len, rounds)) == lengths
    assert [token for round_ in rounds for token in round_] == tokens.tolist()


@pytest.mark.parametrize("length", [2, 4])
def test_a_feed_that_differs_from_the_plan_is_an_error(length):
    with pytest.raises(RuntimeError):
        list(recut(iter([np.zeros(3, np.int32)]), [length]))
