import os
import sys
from unittest import mock

import pytest

from w2v.io.machine import usable_cores


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, 16),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8"}, 4),
        ({"SLURM_CPUS_ON_NODE": "64"}, 16),
    ],
)
def test_a_slurm_allocation_bounds_the_cores(variables, cores, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    with mock.patch.dict(os.environ, variables, clear=True):
        assert usable_cores() == cores


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux binds a process to cores in this way")
def test_cores_are_those_that_the_process_is_bound_to():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, before)
