import os
from unittest import mock

import pytest

from w2v.training import layout
from w2v.training.layout import usable_cores


@pytest.mark.parametrize(
    ("quota", "variables", "cores"),
    [
        ("max 100000", {}, 16),
        ("250000 100000", {}, 3),
        ("max 100000", {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8"}, 4),
        ("max 100000", {"SLURM_CPUS_ON_NODE": "64"}, 16),
    ],
)
def test_cores_are_those_that_the_process_may_use(quota, variables, cores, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(layout, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    with mock.patch.dict(os.environ, variables, clear=True):
        assert usable_cores() == cores
