"""The self-test, on the stand-in for a GPU, and on a copy of w2v whose kernel the tests can break."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import w2v
from w2v import gpus
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.gpus import Gpu, visible_gpus
from w2v.training.layout import fit_layout, this_machine
from w2v.training.self_test import check_training
from w2v.vectors.neighbors import nearest

pytest.importorskip("triton")

SMALL = Settings().changed({"model.dim": 20, "model.window": 2, "loss.negatives": 2})
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
int cuInit(unsigned flags) { return atoi(getenv("INIT_STATUS")); }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Model %d", device); return 0; }
"""
START = """
from pathlib import Path
with Path(__file__).with_name("starts").open("a") as starts:
    starts.write(".")
from benchmarks.gpu import stand_in
stand_in.install()
"""


class Machine:
    """A machine with a stand-in GPU. Its self-tests import the copy of w2v in `folder`."""

    def __init__(self, folder):
        self.folder = folder

    def edit(self, file, old, new):
        path = self.folder / "w2v" / file
        assert old in path.read_text(encoding="utf-8")
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    def layout(self, **train):
        settings = SMALL.changed({f"train.{key}": value for key, value in train.items()})
        return fit_layout(settings, [this_machine(settings)])

    @property
    def self_tests_run(self):
        return len((self.folder / "starts").read_text())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    shutil.copytree(Path(w2v.__file__).parent, tmp_path / "w2v")
    (tmp_path / "sitecustomize.py").write_text(START)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(gpus, "__file__", str(tmp_path / "w2v/gpus.py"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for user in ("w2v.training.layout", "w2v.vectors.neighbors"):
        monkeypatch.setattr(f"{user}.visible_gpus", lambda: [Gpu("standin:0", "Stand-in", 1)])
    return Machine(tmp_path)


def test_a_pass_is_remembered_until_the_kernel_is_wrong(machine):
    assert machine.layout().gpu and machine.layout(device="gpu").gpu
    assert machine.self_tests_run == 1

    machine.edit("kernels/gpu/tile.py", "to_inputs = to_outputs\n", "to_inputs = 1.05 * to_outputs\n")
    layout = machine.layout()
    assert not layout.gpu and "Training on CPUs" in layout.notice
    assert "(Stand-in) failed its self-test: with loss=negative_sampling, its W is 5.0% off" in layout.notice


def test_a_crash_is_survived_and_device_gpu_stops(machine):
    machine.edit(
        "kernels/gpu/tile.py",
        "    constants = kernel_c",
        "    __import__('os').abort()\n    constants = kernel_c",
    )
    with pytest.raises(SettingsError, match=r"crashed with status -6.*train\.device=cpu"):
        machine.layout(device="gpu")
    assert machine.layout(device="cpu").notice is None and machine.self_tests_run == 1


def test_neighbours_come_from_the_cpus_if_the_gpus_are_wrong(machine):
    machine.edit("vectors/neighbors.py", "@ table.T\n", "@ table.T / 2\n")
    with pytest.warns(UserWarning, match="Using the CPUs, since .* cosines are wrong"):
        ((_, cosines),) = nearest(np.float32([[1, 0], [2, 0]]), 1)
    assert cosines.tolist() == [[1], [1]]


def test_python_trains_on_cpus_where_torch_cannot_use_the_gpu(monkeypatch):
    """Like a GPU that is newer than the build of torch, this one is found wanting only by running code."""
    monkeypatch.setattr("w2v.training.layout.visible_gpus", lambda: [Gpu("cuda:0", "A new model", 1)])
    with pytest.warns(
        UserWarning,
        match=r"Training on CPUs, since cuda:0 \(A new model\) failed its self-test: .*(CUDA|cuda)",
    ):
        assert w2v.train([["a", "b"]] * 9, dim=16, epochs=1).words == ["a", "b"]


def test_the_gpu_under_test_is_made_the_current_one(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "set_device", events.append)
    monkeypatch.setattr("w2v.training.self_test.check_training", lambda case, _device: events.append(case))
    gpus._main("w2v.training.self_test:check_training", "cuda:7", '["a case"]')
    assert events == ["cuda:7", "a case"]


def test_a_dim_past_the_kernels_limit_trains_on_cpus(machine):
    settings = Settings().changed({"model.dim": 2000})
    assert "past the GPU kernel's 1,024" in fit_layout(settings, [this_machine(settings)]).notice


@pytest.mark.parametrize(
    "fields",
    [
        {"loss": "hierarchical_softmax", "architecture": "cbow", "window": 10_000},
        {"loss": "nce", "tied": True, "dim": 1},
        {"loss": "softmax"},
        {"subwords": True},
        {"loss": "softmax", "architecture": "cbow", "tied": True},
    ],
    ids=str,
)
def test_sound_code_passes(stand_in, fields):
    check_training(fields | {"length": 30}, torch.device(stand_in))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ArithmeticError, match="off the formula"):
        patch.setattr("w2v.training.self_test.TOLERANCE", 0)
        check_training(fields | {"length": 30}, torch.device(stand_in))


def test_the_autograd_engine_is_tested_too(monkeypatch):
    fields = {"engine": "autograd", "optimizer": "adam", "loss": "sampled_softmax"}
    check_training(fields, torch.device("cpu"))
    monkeypatch.setattr(torch.optim.SparseAdam, "step", lambda _: None)
    with pytest.raises(ArithmeticError, match="training changes nothing"):
        check_training(fields, torch.device("cpu"))


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (0, [Gpu("cuda:0", "Model 0", 13000), Gpu("cuda:1", "Model 1", 13000)]),
        (100, []),
        (803, [Gpu("cuda:0", "driver error 803", 0)]),
    ],
)
def test_gpus_are_counted_by_the_drivers_library(status, expected, tmp_path, monkeypatch):
    library = tmp_path / "driver.so"
    monkeypatch.setattr(gpus, "DRIVER_LIBRARY", str(library))
    assert visible_gpus() == []
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=DRIVER.encode(), check=True)
    monkeypatch.setenv("INIT_STATUS", str(status))
    assert visible_gpus() == expected
