"""Comparisons of the GPU kernels that the self-test leaves out. Each returns relative errors by name."""

import tempfile
from dataclasses import replace

import numpy as np
import torch

from benchmarks.gpu.simulation import SimulatedStep
from w2v.config import losses
from w2v.config.limits import MAX_GPU_DIM
from w2v.kernels.gpu.draws import SKIP
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tile import train_windows
from w2v.kernels.gpu.tuning import Tuning
from w2v.kernels.step import update_counts
from w2v.training.reference import RATE, Case, relative_error

LOSSES = [name for name, loss in losses.LOSSES.items() if not loss.scores_all_words]
"""The losses that the Triton kernels train."""


def against_simulation(case: Case, device: torch.device, tuning: Tuning, calls: int) -> dict[str, float]:
    """Calls of changing length, queued without a wait. At rate 0 their losses depend on no order."""
    step = GpuStep(*case.tables(device), case.spec, True, tuning)
    simulated = SimulatedStep(*case.tables(torch.device("cpu")), case.spec, tuning)
    texts = [replace(case, length=case.length >> (-call % 3)).tokens(call) for call in range(1, calls + 1)]
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        found = torch.stack([step(tokens, (0.0, 0.0), seed) for seed, tokens in enumerate(texts)])
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    expected = torch.stack([simulated(tokens, (0.0, 0.0), seed) for seed, tokens in enumerate(texts)])
    return {
        "loss": relative_error(found[:, 0], expected[:, 0]),
        "predictions": relative_error(found[:, 1], expected[:, 1]),
    }


def far_rows(device: torch.device, tuning: Tuning) -> dict[str, float]:
    """The same step on rows past cell 2³¹ of a table, and on a small table."""
    case = Case(dim=MAX_GPU_DIM, length=12)
    totals = torch.zeros(2, dtype=torch.float64, device=device)
    windows = case.windows(device, totals, update_counts(*case.tables(device), track=False))

    def changes(first_row: int) -> torch.Tensor:
        """W, V and their targets overlap in one allocation, each shifted by the rows in use."""
        memory = _unwritten(first_row + 4 * case.words, case.dim, device)
        memory[first_row:] = torch.cat([*case.tables(device), memory.new_zeros((2 * case.words, case.dim))])
        W, V, dW, dV = (memory[part * case.words :] for part in range(4))
        outputs = torch.where(windows.outputs == SKIP.value, windows.outputs, windows.outputs + first_row)
        moved = windows._replace(words=windows.words + first_row, outputs=outputs)
        train_windows((W, V), (dW, dV), moved, (RATE, RATE), totals, case.spec, tuning, 1)
        return dW[first_row:].clone()

    return {"changes": relative_error(changes((1 << 31) // case.dim + 1), changes(0))}


def _unwritten(rows: int, dim: int, device: torch.device) -> torch.Tensor:
    if device.type != "cpu":
        return torch.empty((rows, dim), device=device)
    with tempfile.TemporaryFile() as file:  # sparse: only the pages in use take memory or disk
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=(rows, dim)))
