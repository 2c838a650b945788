"""The two tables: W holds input vectors and V output vectors."""

from __future__ import annotations

import mmap

import torch
from torch import nn

from w2v.kernels.step import ROW_ALIGN


def padded_dim(dim: int) -> int:
    return -(-dim // ROW_ALIGN) * ROW_ALIGN


def zero_table(rows: int, dim: int, device: torch.device, pad: bool = True) -> torch.Tensor:
    """A [rows, dim] view of rows that start on cache lines, on huge pages where the system has them."""
    stride = padded_dim(dim) if pad else dim
    if device.type != "cpu" or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.zeros((rows, stride), device=device)[:, :dim]
    # Rows are visited at random, so with 4 KB pages nearly every visit would miss the TLB.
    memory = mmap.mmap(-1, rows * stride * 4, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=torch.float32).zero_().view(rows, stride)[:, :dim]


def initial_tables(
    words: int, outputs: int, dim: int, seed: int, device: torch.device, pad: bool = True
) -> tuple[torch.Tensor, torch.Tensor]:
    """W uniform in ±1/dim and V zero, as in gensim. Drawn on the CPU, so every device starts the same."""
    W = zero_table(words, dim, device, pad)
    generator = torch.Generator().manual_seed(seed)
    for rows in W.split(1 << 14):
        rows.copy_(torch.empty(rows.shape).uniform_(-1 / dim, 1 / dim, generator=generator))
    return W, zero_table(outputs, dim, device, pad)


def embedding(table: torch.Tensor, sparse: bool = True) -> nn.Embedding:
    """A module around `table`, without a copy. DDP reads sparsity from the module's type and flag."""
    return nn.Embedding.from_pretrained(table, freeze=False, sparse=sparse)
