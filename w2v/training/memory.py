"""How much memory a worker needs, on a node or on a GPU. It is asked before anything is allocated."""

from __future__ import annotations

from typing import TYPE_CHECKING

from w2v.config.limits import padded_dim
from w2v.config.settings import Settings
from w2v.errors import SettingsError

if TYPE_CHECKING:
    import torch

BYTES_PER_WORD = 24
"""The subsampling threshold, the alias entry, and for each table a row's updates and its turn."""
NGRAMS_PER_WORD = 8
"""The buckets that each word is assumed to add to those in use, until the words have been hashed."""
GPU_WORKING_BYTES = 1 << 29
"""Staged tokens, the draws of one launch or one batch, and the compiled kernels."""
SCORE_BYTES = 3 << 28
"""What full softmax holds at once of its scores and their gradients."""
_OPTIMIZER_COPIES = {"sgd": 0, "adagrad": 1, "adam": 2}


def table_bytes(settings: Settings, words: int, workers: int, ngram_rows: int | None = None) -> int:
    """Estimate the bytes of one worker's tables, with their copies, optimizer state and dense gradients.

    `workers` is the number of workers in the run, since an exchange needs more copies. `ngram_rows` is the
    number of buckets in use. If it is None, it is estimated from the number of words.
    """
    model, fused = settings.model, settings.engine == "fused"
    if ngram_rows is None:
        ngram_rows = min(model.buckets, NGRAMS_PER_WORD * words) if model.max_n else 0
    model_rows = words * (1 if model.tied else 2) + ngram_rows
    rows = model_rows * (1 + _OPTIMIZER_COPIES[settings.optimizer])
    if fused and workers > 1:  # the agreed copy, and the exchange's buffers
        rows += model_rows + model_rows // 2
    if fused and model.max_n:  # the composed words
        rows += words
    if (
        settings.loss.kind.scores_all_words
    ):  # V's gradient is dense, and a step needs a second table beside it
        rows += 2 * words
    row_bytes = 4 * (padded_dim(model.dim) if settings.window_kernel else model.dim)
    return rows * row_bytes + words * BYTES_PER_WORD


def require_room_on_gpu(
    settings: Settings, words: int, workers: int, ngram_rows: int, device: torch.device
) -> None:
    """Raise `SettingsError` if training would not fit in the GPU's free memory."""
    import torch

    free, total = torch.cuda.mem_get_info(device)
    free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    working = GPU_WORKING_BYTES + (SCORE_BYTES if settings.loss.kind.scores_all_words else 0)
    room, tables = free - working, table_bytes(settings, words, workers, ngram_rows)
    if tables <= room:
        return
    remedies = []
    if (fitting_words := words * room // tables) > 1:
        remedies += [f"vocab.max_size={fitting_words}", "a smaller model.dim"]
    if table_bytes(settings, words, 1, ngram_rows) <= room:
        remedies.append("train.workers=1")
    advice = " or ".join([*remedies, "train.device=cpu"])
    raise SettingsError(
        f"{words:,} words of {settings.model.dim} dimensions need {(tables + working) / 2**30:,.1f} GiB on "
        f"each GPU, but {device} has {free / 2**30:,.1f} GiB free of {total / 2**30:,.1f}. Use {advice}."
    )
