import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.shortcuts import plan_for
from w2v.config.settings import Settings
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.plan import Plan


@given(
    st.integers(1, 30_000), st.integers(1, 9), st.integers(300, 20_000), st.integers(0, 5), st.integers(1, 4)
)
def test_every_token_trains_once_an_epoch(length, workers, round_tokens, seed, growth):
    plan = Plan(length, 3, workers, round_tokens, seed, growth * round_tokens)
    ids, seen = np.arange(length, dtype=np.int32), np.zeros((3, length), int)
    for index in range(len(plan)):
        for rank in range(workers):
            tokens = plan.tokens(index, rank, ArrayCorpus(ids, None).read_into)
            assert (tokens >= 0).sum() <= round_tokens * (growth if plan[index].epoch else 1)
            np.add.at(seen[plan[index].epoch], tokens[tokens >= 0], 1)
    assert (seen == 1).all()


@pytest.mark.parametrize(
    ("changes", "workers", "rounds"),
    [({}, 2, [4, 4, 3, 2, 1]), ({"train.round_tokens": 10**6}, 2, [8, 7, 5, 4, 2]), ({}, 1, [8] * 5)],
)
def test_several_workers_exchange_less_often_as_the_rate_falls(changes, workers, rounds):
    plan = plan_for(
        Settings().changed({"train.epochs": 5} | changes), 16_000_000, 70_000, Worker(workers=workers)
    )
    assert np.bincount([round_.epoch for round_ in plan]).tolist() == rounds
    shares = np.array([round_.done for round_ in plan])
    assert (shares[0, 0], shares[-1, 1]) == (0, 1) and np.array_equal(shares[1:, 0], shares[:-1, 1])


def test_blocks_are_shuffled_by_epoch_and_seed():
    orders = [Plan(10**6, 2, 1, 10**6, seed).spans(epoch, 0) for seed in (0, 1) for epoch in (0, 1)]
    assert len({tuple(order) for order in orders}) == 4
    assert all(order != sorted(order) for order in orders)


def test_the_rate_falls_linearly_over_more_than_two_to_the_32_tokens():
    plan = Plan(3_000_000_005, 4, 8, 10**7, 0)
    rates = np.array([plan.lr_range(index, 0.025) for index in range(len(plan))])
    assert rates[0, 0] == 0.025 and 0 < rates[-1, 1] < 1e-5
    np.testing.assert_allclose(rates[1:, 0], rates[:-1, 1])
    np.testing.assert_allclose(rates[:, 0] - rates[:, 1], 0.025 / len(plan), rtol=1e-3)
    assert max(end for rank in range(8) for _, end in plan.spans(0, rank)) > 2**31


@pytest.mark.parametrize(("changes", "held"), [({}, 7), ({"train.engine": "autograd"}, 0)])
def test_the_fused_engine_holds_its_rate_at_first(changes, held):
    settings = Settings().changed({"train.epochs": 2, "train.round_tokens": 100} | changes)
    plan = plan_for(settings, 1000, 10, Worker())
    ends = [plan.lr_range(index, 1.0)[1] for index in range(20)]
    np.testing.assert_allclose(ends, np.interp(range(1, 21), [held, 20], [1, 1e-4]))
