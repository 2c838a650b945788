"""Tests that take `device` run on the GPU where there is one, and otherwise under Triton's interpreter.

Triton chooses between the two when it is first imported, so they run in a process of their own.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch


def _choose_triton_mode() -> None:
    os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def kernel_process():
    pytest.importorskip("triton")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _choose_triton_mode) as process:
        yield process


@pytest.fixture
def device(kernel_process):
    return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def pytest_pyfunc_call(pyfuncitem):
    if "kernel_process" not in pyfuncitem.funcargs:
        return None
    test = pyfuncitem.obj
    names = test.__code__.co_varnames[: test.__code__.co_argcount]
    arguments = {name: pyfuncitem.funcargs[name] for name in names}
    pyfuncitem.funcargs["kernel_process"].submit(test, **arguments).result()
    return True
