import re

import pytest
import torch

from w2v.errors import SettingsError
from w2v.kernels.gpu.memory import WORKING_BYTES, bytes_needed, require_room

CARD = torch.device("cuda:0")


@pytest.fixture
def card_of_16_GiB(monkeypatch):
    """Of the 8 GiB that the driver counts as taken, torch holds 2 that it can hand out again."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8 << 30, 16 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 3 << 30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 1 << 30)


def test_counts_padded_rows_and_the_copies_of_several_workers():
    alone, shared = (bytes_needed(10**6, 100, workers) - WORKING_BYTES for workers in (1, 8))
    assert alone == pytest.approx(2 * 112 * 4e6, rel=0.03)
    assert shared - alone == 3 * 112 * 4e6


def test_refusal_gives_the_need_and_a_size_that_fits(card_of_16_GiB):
    with pytest.raises(SettingsError, match=r"need 46\.2 GiB.*10\.0 GiB free of 16\.0") as refusal:
        require_room(20_000_000, 300, 1, CARD)
    fitting = int(re.findall(r"vocab\.max_size=(\d+)", str(refusal.value))[0])
    require_room(fitting, 300, 1, CARD)
    with pytest.raises(SettingsError):
        require_room(fitting + 1, 300, 1, CARD)


def test_offers_one_worker_where_that_fits(card_of_16_GiB):
    with pytest.raises(SettingsError, match=r"train\.workers=1"):
        require_room(3_000_000, 300, 4, CARD)
