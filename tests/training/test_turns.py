import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from w2v.parallel.change import STRIPE, owners
from w2v.parallel.turns import LEAST_TURNS, LONGEST_PERIOD, Turns, turn_periods

CPU = torch.device("cpu")


@given(st.integers(1, 3000), st.integers(1, 200), st.integers(1, 33), st.integers(0, 1000))
def test_each_row_is_merged_once_in_its_period(rows, rounds, workers, start):
    periods = turn_periods(10**6 // np.arange(1, rows + 1) ** 2, rounds)
    turns = Turns(periods, workers, CPU)
    due = [turns.due(start + index) for index in range(LONGEST_PERIOD)]
    assert all(
        list_.tolist() == sorted(list_.tolist(), key=lambda row: (row // STRIPE % workers, row))
        for list_ in due[:2]
    )
    merges = torch.cat(due).bincount()
    assert (merges.numpy() * periods == LONGEST_PERIOD).all()
    assert periods[0] == 1 and (np.diff(periods.astype(int)) >= 0).all()
    assert periods.max() <= max(1, rounds // LEAST_TURNS)


def test_a_round_takes_a_small_even_share_of_a_large_vocabulary():
    turns = Turns(turn_periods(10**12 // np.arange(1, 10**6), 200), 32, CPU)
    by_owner = torch.stack([owners(turns.due(index), 32).bincount() for index in range(20)])
    assert by_owner.max() < 1.03 * by_owner.min() and by_owner[0].sum() < 10**6 / 7


def test_a_few_equally_frequent_rows_are_merged_in_every_round():
    assert turn_periods(np.full(80, 10**6), 200).tolist() == [1] * 80
