"""Tokens go to the GPU through two alternating pinned buffers, so a copy overlaps the last call's work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

FIRST_CAPACITY = 1 << 20
"""The number of tokens that a buffer holds at first. A longer call replaces it with a larger one."""


class _Buffer:
    def __init__(self, capacity: int, device: torch.device, copier: torch.cuda.Stream) -> None:
        self.pinned = torch.empty(capacity, dtype=torch.int32, pin_memory=True)
        self.on_gpu = torch.empty(capacity, dtype=torch.int32, device=device)
        self.copied, self.used = torch.cuda.Event(), torch.cuda.Event()
        # The allocator may hand out memory that queued kernels still use, which the copy must wait for.
        copier.wait_stream(torch.cuda.current_stream(device))


class Staging:
    """Copies each call's tokens to the GPU, on a stream other than the one that trains."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copier = torch.cuda.Stream(device)
        self._buffers = [_Buffer(FIRST_CAPACITY, device, self._copier) for _ in range(2)]

    @contextmanager
    def __call__(self, tokens: np.ndarray) -> Iterator[torch.Tensor]:
        """Yield the tokens on the GPU, for the kernels that are launched inside the `with` block."""
        size = len(tokens)
        self._buffers.reverse()
        # The host waits only here, for the copy of two calls ago. That keeps it from running far ahead.
        self._buffers[0].copied.synchronize()
        if size > len(self._buffers[0].pinned):
            self._buffers[0] = _Buffer(1 << (size - 1).bit_length(), self._device, self._copier)
        buffer = self._buffers[0]
        buffer.pinned.numpy()[:size] = tokens
        with torch.cuda.stream(self._copier):
            self._copier.wait_event(buffer.used)
            buffer.on_gpu[:size].copy_(buffer.pinned[:size], non_blocking=True)
            buffer.copied.record(self._copier)
        with torch.cuda.device(self._device):  # Triton launches on the current device
            trainer = torch.cuda.current_stream(self._device)
            trainer.wait_event(buffer.copied)
            try:
                yield buffer.on_gpu[:size]
            finally:
                buffer.used.record(trainer)


@contextmanager
def unstaged(device: torch.device, tokens: np.ndarray) -> Iterator[torch.Tensor]:
    """A plain copy in place of `Staging`, for Triton's interpreter, whose device has no streams."""
    yield torch.from_numpy(np.array(tokens, np.int32)).to(device)
