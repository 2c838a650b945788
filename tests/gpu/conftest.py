"""Tests that take `device` or `stand_in` run in a process of their own.

`device` is the GPU where there is one, and otherwise the CPU under Triton's interpreter. Triton chooses
between the two when it is first imported. `stand_in` is always the stand-in for a GPU.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from benchmarks.gpu import stand_in as stand_in_module


def _use_any_gpu(visible):
    del os.environ["CUDA_VISIBLE_DEVICES"]
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    on_gpu = torch.cuda.is_available()
    os.environ["TRITON_INTERPRET"] = "0" if on_gpu else "1"
    return torch.device("cuda:0" if on_gpu else "cpu")


def _start_process():
    pytest.importorskip("triton")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,))


@pytest.fixture(scope="session")
def kernel_process():
    with _start_process() as process:
        yield process


@pytest.fixture(scope="session")
def device(kernel_process, hidden_gpus):
    return kernel_process.submit(_use_any_gpu, hidden_gpus).result()


@pytest.fixture(scope="module")
def stand_in_process():
    with _start_process() as process:
        yield process


@pytest.fixture(scope="module")
def stand_in(stand_in_process):
    """Its name, since this process knows no such device."""
    return stand_in_process.submit(_install_stand_in).result()


def _install_stand_in():
    return str(stand_in_module.install())


def _outcome(test, arguments):
    """pytest's own exceptions cannot be pickled, so they return as the call that raises them again."""
    try:
        test(**arguments)
    except pytest.skip.Exception as skipped:
        return "skip", skipped.msg
    except pytest.fail.Exception as failed:
        return "fail", failed.msg
    return None


def pytest_pyfunc_call(pyfuncitem):
    fixtures, test = pyfuncitem.funcargs, pyfuncitem.obj
    process = fixtures.get("kernel_process") or fixtures.get("stand_in_process")
    if process is None:
        return None
    names = test.__code__.co_varnames[: test.__code__.co_argcount]
    if outcome := process.submit(_outcome, test, {name: fixtures[name] for name in names}).result():
        action, message = outcome
        getattr(pytest, action)(message)
    return True
