"""Runs a function on every rank of a real gloo process group."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import cloudpickle
import pytest
import torch.distributed as dist

PRELOADED = ["torch._dynamo", "w2v.training.fit", "w2v.kernels.cpu.step"]


def on_ranks(workers, function):
    """Each rank's `function(rank)`."""
    if sys.platform == "win32":
        pytest.skip("Windows cannot fork the ranks from a server")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, context) as pool:
        calls = [
            pool.submit(_join, rank, workers, folder, cloudpickle.dumps(function)) for rank in range(workers)
        ]
        return [cloudpickle.loads(call.result(timeout=180)) for call in calls]


def _join(rank, workers, folder, function):
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), workers, rank)
    try:
        return cloudpickle.dumps(cloudpickle.loads(function)(rank))
    finally:
        dist.destroy_process_group()
