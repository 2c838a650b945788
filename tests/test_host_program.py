"""`w2v.train` inside a program that has threads, forks and settings of its own."""

import mmap
import os
import subprocess
import sys
import threading

import pytest
import torch

import w2v
from tests.planted import model_purity, planted_text

TEXTS = planted_text().splitlines()
SMALL = {"dim": 16, "sample": 0, "epochs": 2, "threads": 1}
FORKING = """
import multiprocessing, sys, torch, w2v
from tests.planted import planted_text
def train():
    w2v.train(planted_text().splitlines(), loss="softmax", dim=128, sample=0, epochs=1, threads=2)
if sys.argv[1] == "trained":
    train()
else:
    torch.set_num_threads(2)
    torch.ones(1 << 22).exp()
child = multiprocessing.get_context("fork").Process(target=train, daemon=True)
child.start()
child.join(60)
print(child.exitcode)
"""


def test_another_threads_changes_to_the_environment_stay(monkeypatch):
    for name in ("W2V_TEST_CHANGED", "W2V_TEST_ADDED"):
        monkeypatch.setenv(name, "before")
    del os.environ["W2V_TEST_ADDED"]

    def texts():
        other = threading.Thread(
            target=os.environ.update, args=[{"W2V_TEST_CHANGED": "1", "W2V_TEST_ADDED": "2"}]
        )
        other.start()
        other.join()
        yield from TEXTS

    w2v.train(texts(), **SMALL)
    assert (os.environ["W2V_TEST_CHANGED"], os.environ["W2V_TEST_ADDED"]) == ("1", "2")


@pytest.mark.skipif(sys.platform != "linux" or (os.cpu_count() or 1) < 2, reason="needs fork and two cores")
@pytest.mark.parametrize("parent", ["trained", "used torch"])
def test_a_forked_child_trains_whatever_its_parent_did(parent):
    done = subprocess.run(
        [sys.executable, "-c", FORKING, parent], capture_output=True, text=True, timeout=200
    )
    assert done.stdout == "0\n", done.stderr


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_autograd_engine_trains_where_the_caller_has_switched_gradients_off(mode):
    with mode():
        model = w2v.train(TEXTS, engine="autograd", **SMALL)
        assert not torch.is_grad_enabled()
    assert model_purity(model) > 0.95


@pytest.mark.parametrize("options", [{}, {"engine": "autograd"}, {"loss": "softmax"}], ids=str)
def test_the_hosts_default_dtype_changes_nothing(options):
    expected = w2v.train(TEXTS, **SMALL, **options).W
    torch.set_default_dtype(torch.float64)
    try:
        assert (expected == w2v.train(TEXTS, **SMALL, **options).W).all()
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.skipif(not hasattr(mmap, "MADV_HUGEPAGE"), reason="only Linux has transparent huge pages")
def test_a_kernel_without_transparent_huge_pages_trains(monkeypatch):
    monkeypatch.setattr(mmap, "MADV_HUGEPAGE", 12345)  # such a kernel refuses the real advice just so
    assert model_purity(w2v.train(TEXTS, **SMALL)) > 0.95
