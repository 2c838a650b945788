"""Whether a model fits on a card, asked before anything is allocated."""

from __future__ import annotations

import torch

from w2v.errors import SettingsError
from w2v.nn.tables import padded_dim

WORKING_BYTES = 1 << 29
"""Staged tokens, the draws of one launch, and the compiled kernels."""
BYTES_PER_WORD = 24
"""The subsampling threshold, the alias entry and for each table its updates and its turn."""
TABLES_ALONE, TABLES_SHARED = 2, 5
"""Several workers keep a second copy of both tables, and less than one more in the exchange's buffers."""


def bytes_needed(words: int, dim: int, workers: int) -> int:
    row = 4 * padded_dim(dim)
    tables = TABLES_ALONE if workers == 1 else TABLES_SHARED
    return words * (tables * row + BYTES_PER_WORD) + WORKING_BYTES


def require_room(words: int, dim: int, workers: int, device: torch.device) -> None:
    """Raise `SettingsError` if training would not fit in the card's free memory. Other devices pass."""
    if device.type != "cuda":
        return
    free, total = torch.cuda.mem_get_info(device)
    free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    needed = bytes_needed(words, dim, workers)
    if needed <= free:
        return
    fitting = (free - WORKING_BYTES) // (bytes_needed(1, dim, workers) - WORKING_BYTES)
    remedies = [f"vocab.max_size={fitting}", "a smaller model.dim"] if fitting > 0 else []
    if workers > 1 and bytes_needed(words, dim, 1) <= free:
        remedies.append("train.workers=1")
    advice = " or ".join([*remedies, "train.device=cpu"])
    raise SettingsError(
        f"{words:,} words of {dim} dimensions need {needed / 2**30:,.1f} GiB on each GPU, but {device} has "
        f"{free / 2**30:,.1f} GiB free of {total / 2**30:,.1f}. Use {advice}."
    )
