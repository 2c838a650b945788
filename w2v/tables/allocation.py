"""Allocating and initializing the two tables: W holds the input vectors, and V the output vectors."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from w2v.config.groups import LossSettings
from w2v.config.limits import padded_dim


def table_rows(loss: LossSettings, words: int, tied: bool = False) -> tuple[int, ...]:
    """The number of rows of W, and of V unless the model is tied."""
    if tied:
        return (words,)
    if loss.kind.has_tree:  # V has a row for each inner node
        return words, words - 1
    return words, words


def zero_table(rows: int, dim: int, device: torch.device, pad: bool = True) -> torch.Tensor:
    """Allocate zeros of [rows, dim], on huge pages where the system has them.

    With `pad`, the result is a view of longer rows, each of which starts on a cache line.
    """
    stride = padded_dim(dim) if pad else dim
    if device.type != "cpu" or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.zeros((rows, stride), dtype=torch.float32, device=device)[:, :dim]
    # Rows are visited at random, so with 4 KB pages nearly every visit would miss the TLB.
    memory = mmap.mmap(-1, rows * stride * 4, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # the kernel has no transparent huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=torch.float32).zero_().view(rows, stride)[:, :dim]


def initial_tables(
    rows: Sequence[int], dim: int, seed: int, device: torch.device, pad: bool = True
) -> tuple[torch.Tensor, ...]:
    """Allocate W, uniform in ±1/dim, and V, all zero, as gensim does.

    `rows` has the number of rows of each table, so a tied model gets only W. `pad` is as in `zero_table`.
    W is drawn on the CPU, so that every device starts from the same values.
    """
    W = zero_table(rows[0], dim, device, pad)
    generator = torch.Generator().manual_seed(seed)
    for block in W.split(1 << 14):
        drawn = torch.empty(block.shape, dtype=torch.float32)
        block.copy_(drawn.uniform_(-1 / dim, 1 / dim, generator=generator))
    return W, *(zero_table(size, dim, device, pad) for size in rows[1:])


def padded(table: torch.Tensor) -> np.ndarray:
    """A NumPy view of a CPU table that includes each row's padding."""
    return table.detach().as_strided((len(table), table.stride(0)), (table.stride(0), 1)).numpy()


def embedding(table: torch.Tensor, sparse: bool = True) -> nn.Embedding:
    """Wrap `table` in a module, without a copy. DDP learns from the module that the gradient is sparse."""
    return nn.Embedding.from_pretrained(table, freeze=False, sparse=sparse)
