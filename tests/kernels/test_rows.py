import pytest
import torch

from w2v.parallel.rows import add_rows, descend_rows, row_differences
from w2v.tables.allocation import zero_table


@pytest.mark.parametrize("wire", [torch.bfloat16, torch.float32])
def test_row_moves_are_torchs(wire):
    generator, rows = torch.Generator().manual_seed(0), torch.tensor([0, 3, 4, 299])
    agreed = torch.randn(300, 1001, generator=generator)
    working = zero_table(300, 1001, agreed.device).normal_(generator=generator)
    steps = row_differences(agreed, working, rows, wire)
    assert torch.equal(steps, (agreed - working)[rows].to(wire))

    total = agreed.clone()
    add_rows(total, rows, steps)
    assert torch.equal(total, agreed.index_add(0, rows, steps.float()))

    expected, trained_on = agreed.index_add(0, rows, -steps.float()), working[3] - steps[1]
    descend_rows(agreed, working, (torch.arange(300) == 3).float(), rows, steps)
    assert torch.equal(agreed, expected) and torch.equal(working[[0, 4, 299]], expected[[0, 4, 299]])
    assert torch.equal(working[3], trained_on)
