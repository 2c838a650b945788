"""Hardware that is counted but cannot be used. No card is needed: torch's answers are imitated."""

import os
import warnings
from unittest import mock

import pytest
import torch

from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.kernels.gpu import support
from w2v.training import layout
from w2v.training.layout import fit_layout, this_machine, usable_cores


@pytest.fixture
def card(monkeypatch, tmp_path):
    """An A100 on which everything works."""
    answers = {"is_available": True, "device_count": 1, "get_device_capability": (8, 0)}
    answers |= {"get_arch_list": ["sm_75", "sm_90a", "sm_120"], "get_device_name": "A card"}
    answers["get_device_properties"] = mock.Mock(total_memory=40 << 30)
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=answer))
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/dev/nvidiactl" or exists(path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("CC", "sh")
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(support, "sysconfig", mock.Mock(get_path=lambda _: str(tmp_path)))
    monkeypatch.setattr(support, "find_spec", lambda _: True)


def fitted(**changes):
    settings = Settings().changed({f"train.{key}": value for key, value in changes.items()})
    return fit_layout(settings, [this_machine(settings)])


def old_driver():
    warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1)
    return False


@pytest.mark.parametrize(
    ("fault", "reason", "autograd_can"),
    [
        (lambda patch, _: patch.setattr(torch.cuda, "is_available", old_driver), "driver .* too old", False),
        (lambda patch, _: patch.setattr(torch.backends.cuda, "is_built", bool), "not a CUDA build", False),
        (
            lambda patch, _: patch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1)),
            "torch needs 7.5",
            False,
        ),
        (
            lambda patch, _: patch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5)),
            "kernel needs 8.0",
            True,
        ),
        (
            lambda patch, _: patch.setattr(support, "find_spec", lambda _: None),
            "Triton is not installed",
            True,
        ),
        (lambda patch, _: patch.setenv("CC", "no-such-compiler"), "C compiler", True),
        (lambda _, include: (include / "Python.h").unlink(), "Python's headers", True),
    ],
)
def test_auto_takes_cpus_and_says_why_where_gpu_refuses(
    fault, reason, autograd_can, card, monkeypatch, tmp_path
):
    assert fitted().gpu and fitted().notice is None
    fault(monkeypatch, tmp_path)
    with pytest.raises(SettingsError, match=reason) as refusal:
        fitted(device="gpu")
    assert not fitted().gpu and fitted().notice.removeprefix("Training on CPUs, since ") in str(refusal.value)
    assert fitted(engine="autograd").gpu == autograd_can and fitted(device="cpu").notice is None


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
