import re

import numpy as np
import pytest
import torch

from tests.training.shortcuts import fit, make_engine
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.memory import BYTES_PER_WORD, require_room_on_gpu, table_bytes

GPU = torch.device("cuda:0")
DIM_300 = Settings().changed({"model.dim": 300})


@pytest.fixture
def gpu_of_16_GiB(monkeypatch):
    """Of the 8 GiB that the driver counts as taken, torch holds 2 that it can hand out again."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8 << 30, 16 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 3 << 30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 1 << 30)


@pytest.mark.parametrize(
    ("changes", "passing_tables"),
    [
        ({}, 0),
        ({"model.tied": True}, 0),
        ({"loss.name": "softmax"}, 2),
        ({"train.optimizer": "adagrad"}, 0),
        ({"train.optimizer": "adam", "loss.name": "softmax"}, 2),
    ],
    ids=str,
)
def test_the_estimate_is_what_an_engine_holds(changes, passing_tables):
    """`passing_tables` exist only within a step."""
    settings, words = Settings().changed({"model.dim": 20, "train.epochs": 1} | changes), 50
    state = fit(settings, ArrayCorpus(np.arange(words, dtype=np.int32), np.full(words, 10**6))).state
    held = sum(4 * len(table) * table.stride(0) for table in state.values() if table.dim() == 2)
    assert table_bytes(settings, words, 1) == held + words * (passing_tables * 4 * 20 + BYTES_PER_WORD)


def test_refusal_gives_the_need_and_a_size_that_fits(gpu_of_16_GiB):
    with pytest.raises(SettingsError, match=r"need 46\.2 GiB.*10\.0 GiB free of 16\.0") as refusal:
        require_room_on_gpu(DIM_300, 20_000_000, 1, 0, GPU)
    fitting = int(re.findall(r"vocab\.max_size=(\d+)", str(refusal.value))[0])
    require_room_on_gpu(DIM_300, fitting, 1, 0, GPU)
    with pytest.raises(SettingsError):
        require_room_on_gpu(DIM_300, fitting + 1, 1, 0, GPU)


def test_offers_one_worker_where_that_fits(gpu_of_16_GiB):
    with pytest.raises(SettingsError, match=r"train\.workers=1"):
        require_room_on_gpu(DIM_300, 3_000_000, 4, 0, GPU)


@pytest.mark.parametrize("changes", [{"loss.name": "softmax"}, {"train.optimizer": "adam"}], ids=str)
def test_every_engine_is_refused_before_it_allocates(gpu_of_16_GiB, changes):
    """Two tables of this size would fit."""
    with pytest.raises(SettingsError, match="GiB on each GPU"):
        make_engine(DIM_300.changed(changes), np.ones(2_000_000, np.int64), Worker(GPU))
