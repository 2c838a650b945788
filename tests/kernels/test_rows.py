"""The compiled passes over rows, against the same arithmetic in torch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from w2v.parallel.change import Change, by_owner, owners
from w2v.parallel.merge import Merge
from w2v.parallel.passes import Threads
from w2v.parallel.rows import apply_rows, merge_rows, take_rows
from w2v.tables.allocation import zero_table

WIRES = [torch.int8, torch.bfloat16, torch.float32]
ONE, THREE = Threads(1), Threads(3)


def changed_tables(seed, rows, dim):
    """The agreed and the working table, and the updates. About half of the rows have changed."""
    generator = torch.Generator().manual_seed(seed)
    agreed = torch.randn(rows, dim, generator=generator)
    updates = (torch.rand(rows, generator=generator) - 0.5).clamp(min=0)
    working = zero_table(rows, dim, agreed.device).normal_(generator=generator)
    working.mul_(updates[:, None]).add_(agreed)
    return agreed, working, updates


def curvature(dim):
    directions = torch.linalg.qr(torch.randn(dim, dim, generator=torch.Generator().manual_seed(0)))[0]
    return Merge(steepness=torch.logspace(3, -3, dim), directions=directions)


@pytest.mark.parametrize("wire", WIRES, ids=str)
@settings(max_examples=10, deadline=None)
@given(seed=st.integers(0, 1000), rows=st.integers(1, 4000), dim=st.integers(1, 70))
def test_taking_and_applying_are_torchs(wire, seed, rows, dim):
    agreed, working, updates = changed_tables(seed, rows, dim)
    due = torch.arange(0, rows, dtype=torch.int32)[seed % 2 :]
    due = due[by_owner(due, 3)]
    changed = due[updates[due] > 0]
    expected = Change.encode(changed, (agreed - working)[changed], updates[changed], wire)
    taken = take_rows(agreed, working, updates, due, wire, THREE)
    assert all(map(torch.equal, taken, expected)) and not updates[due].any()

    updates[::3] = 1  # these were trained during the exchange
    merged = Change.encode(due, agreed[due] / 7, updates[due], wire)
    new_agreed = agreed.index_add(0, due, -merged.gradient())
    trained_on = working.index_add(0, changed, taken.gradient()).index_add(0, due, -merged.gradient())
    apply_rows(agreed, working, updates, taken, merged, 3, THREE)
    assert torch.equal(agreed, new_agreed)
    assert torch.equal(working, torch.where(updates[:, None] > 0, trained_on, new_agreed))


@pytest.mark.parametrize("wire", WIRES, ids=str)
@pytest.mark.parametrize("dim", [1, 21, 64])
def test_an_owners_merge_is_torchs_on_any_number_of_threads(wire, dim, monkeypatch):
    monkeypatch.setattr("w2v.parallel.merge.NEGLIGIBLE", 0.0)
    owned = (owners(torch.arange(9000), 4) == 2).nonzero()[:, 0].int()
    sent = [take_rows(*changed_tables(seed, 9000, dim), owned, wire, ONE) for seed in range(4)]
    received = Change.joined(sent)
    total = torch.zeros(9000, dim).index_add(0, received.rows, received.gradient())
    moments = torch.zeros(2, 9000).index_add(1, received.rows, received.updates ** torch.tensor([[1], [2]]))
    for merge in (curvature(dim), Merge(0.25)):
        merged, on_three = (merge_rows(received, merge, 4, threads) for threads in (ONE, THREE))
        assert all(map(torch.equal, merged, on_three))
        assert merged.rows.tolist() == moments[0].nonzero()[:, 0].tolist()
        expected = merge(total.clone(), moments)[merged.rows]
        tolerance = 1e-3 if wire == torch.float32 else 5e-3
        assert (
            (merged.gradient() - expected).norm(dim=1) <= tolerance * total[merged.rows].abs().sum(1)
        ).all()


def test_only_directions_whose_factor_is_near_1_are_passed_over():
    merge, gradient = curvature(64), torch.ones(1, 64)
    for updates in np.logspace(-5, 1, 13, dtype=np.float32):
        one = Change.encode(
            torch.zeros(1), gradient @ merge.directions, torch.tensor([updates]), torch.float32
        )
        found = merge_rows(Change.joined([one] * 8), merge, 1, ONE).gradient()
        exact = merge(8 * one.gradient(), torch.tensor([[8 * updates], [8 * updates**2]]))
        assert ((found - exact) @ merge.directions.T).abs().max() <= 8 * 0.1


def test_8_bits_keep_each_row_to_a_hundredth_and_let_no_nan_vanish():
    agreed, working, _ = changed_tables(0, 8, 100)
    working.copy_(agreed * (1 - 10.0 ** -torch.arange(8)[:, None] / 3))
    working[6], working[7, 50] = agreed[6], torch.nan
    taken = take_rows(agreed, working, torch.ones(8), torch.arange(8, dtype=torch.int32), torch.int8, ONE)
    exact, found = agreed - working, merge_rows(taken, Merge(), 1, ONE).gradient()
    assert ((found - exact).abs().amax(1) <= exact.abs().amax(1) / 100)[:7].all()
    assert found[7].isnan().any()
