"""The kernels through Triton's compiler and NVIDIA's assembler, which need no GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

triton = pytest.importorskip("triton")
if triton.knobs.runtime.interpret:
    pytest.skip("TRITON_INTERPRET is set", allow_module_level=True)

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.runtime.jit import JITFunction  # noqa: E402

from benchmarks.gpu.comparisons import LOSSES  # noqa: E402
from benchmarks.gpu.compile import report, training_resources  # noqa: E402
from w2v.kernels.gpu import tuning as gpu_tuning  # noqa: E402
from w2v.kernels.gpu.step import GpuStep  # noqa: E402
from w2v.kernels.gpu.tuning import Tuning  # noqa: E402
from w2v.training.reference import Case  # noqa: E402

SHARED_BYTES = 99 << 10
"""The least that any GPU from sm_80 on gives a program."""


@pytest.mark.parametrize("sm", [80, 90])
def test_the_reference_shape_compiles_without_spills(sm):
    rows = {row["kernel"]: row for row in report(["128,5,5"], [sm])}
    assert rows.keys() == {"skipgram", "cbow", "count", "pack", "context", "outputs"}
    assert all(row["registers"] > 0 and row["spill_bytes"] == 0 for row in rows.values())
    for name in ("skipgram", "cbow"):
        assert rows[name]["tensor_cores"] and rows[name]["vector_atomics"] == (sm == 90)


@pytest.mark.parametrize("cbow", [False, True])
def test_the_largest_shape_fits_a_gpu(cbow):
    case = Case("cbow" if cbow else "skipgram", "classic", 1024, 10_000, 1000)
    assert training_resources(case, 80, Tuning())["shared_bytes"] <= SHARED_BYTES


@pytest.mark.parametrize("loss", LOSSES[1:])
def test_the_other_losses_compile_with_few_spills(loss):
    assert all(row["spill_bytes"] <= 64 and row["registers"] for row in report(["128,5,15"], [90], loss))


def test_no_call_compiles_again_after_the_constructor(monkeypatch):
    """Launches go through Triton's own typing of arguments, as on a GPU, and stop short of running."""
    driver = SimpleNamespace(
        get_current_device=lambda: "imitation",
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    built, run = set(), JITFunction.run

    def build_only(kernel, *arguments, warmup, **options):
        built.add(run(kernel, *arguments, warmup=True, **options).hash)

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(JITFunction, "run", build_only)
    monkeypatch.setattr(gpu_tuning, "MOST_LAUNCH_TOKENS", 2049)
    case = Case()
    step = GpuStep(*case.tables(torch.device("cpu")), case.spec, track=True)
    assert len(built) == 5
    for seed, length in enumerate([1, 16, 333, 5000]):
        step(np.zeros(length, np.int32), (1, 0), seed << 62)
    assert len(built) == 5
