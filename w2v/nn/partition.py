"""The softmax denominator, in chunks, so that a batch's scores are never all in memory."""

from __future__ import annotations

from typing import Any

import torch

CHUNK_CELLS = {"cpu": 1 << 21, "cuda": 1 << 26}
"""The number of scores in a chunk, by the type of device."""
LEAST_ROWS = 16
"""The fewest hidden vectors in a chunk, however large the vocabulary is."""


class WeightedLogPartition(torch.autograd.Function):
    """The weighted sum Σ_i weight_i · log Σ_w exp(table_w · hidden_i).

    The forward pass also computes the gradients, while each chunk's scores are still in memory.
    """

    @staticmethod
    def forward(ctx: Any, hidden: torch.Tensor, table: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        total = hidden.new_zeros(())
        d_hidden, d_table = torch.empty_like(hidden), torch.zeros_like(table)
        rows = max(LEAST_ROWS, CHUNK_CELLS[hidden.device.type] // len(table))
        for h, weight, d_h in zip(hidden.split(rows), weights.split(rows), d_hidden.split(rows), strict=True):
            scores = h @ table.T
            top = scores.amax(1, keepdim=True)
            # The floor keeps the exponentials clear of denormal floats, which are many times slower.
            exponentials = scores.sub_(top).clamp_(min=-50).exp_()
            partition = exponentials.sum(1, keepdim=True)
            total += weight @ (partition.log() + top)[:, 0]
            scale = weight[:, None] / partition
            d_h.copy_(exponentials @ table * scale)
            d_table.addmm_(exponentials.T, h * scale)
        ctx.save_for_backward(d_hidden, d_table)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:  # type: ignore[override]
        d_hidden, d_table = ctx.saved_tensors
        return d_hidden * upstream, d_table * upstream, None
