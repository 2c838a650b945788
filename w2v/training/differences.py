"""A worker's table as its worker file holds it: only the rows that differ from the checkpoint's, compressed.

A row's unsent change is small beside its values, so the two floats share their first bits. The difference
of the bits is stored, which loses nothing. Its bytes are grouped by significance, so that the zeros lie
together.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import torch

BLOCK_ROWS = 2048
"""The rows that are compressed together. This is part of the stored format."""


def packed(name: str, table: torch.Tensor, agreed: torch.Tensor) -> dict[str, Callable[[], np.ndarray]]:
    """The arrays that restore `table` from `agreed`. Each is made when it is called for, to save memory."""
    bits, agreed_bits = table.view(torch.int32), agreed.view(torch.int32)
    blocks = zip(bits.split(BLOCK_ROWS), agreed_bits.split(BLOCK_ROWS), strict=True)
    rows = torch.cat([(new != old).any(1) for new, old in blocks]).nonzero()[:, 0].int()

    def compressed(block: torch.Tensor) -> np.ndarray:
        steps = (bits.index_select(0, block) - agreed_bits.index_select(0, block)).cpu().numpy()
        unsigned = (steps << 1) ^ (steps >> 31)  # 0, −1, 1, −2... become 0, 1, 2, 3...
        by_significance = unsigned.view(np.uint8).reshape(-1, 4).T.ravel()
        return np.frombuffer(pa.compress(by_significance, "zstd"), np.uint8)

    arrays = {f"{name}.{i}": partial(compressed, block) for i, block in enumerate(_blocks(rows))}
    return {f"{name}.rows": rows.cpu().numpy, **arrays}


def changed_rows(
    name: str, arrays: Mapping[str, np.ndarray], agreed: torch.Tensor
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield the row numbers and the values that `packed` stored, in blocks on the device of `agreed`."""
    if name in arrays:  # version 1 of the file has the whole table
        for block in _blocks(torch.arange(len(agreed))):
            yield block.to(agreed.device), torch.from_numpy(arrays[name])[block].to(agreed.device)
        return
    for i, block in enumerate(_blocks(torch.from_numpy(arrays[f"{name}.rows"]).long().to(agreed.device))):
        size = 4 * len(block) * agreed.shape[1]
        by_significance = np.frombuffer(pa.decompress(arrays[f"{name}.{i}"], size, "zstd"), np.uint8)
        unsigned = np.stack(list(by_significance.reshape(4, -1)), 1).view(np.uint32).reshape(len(block), -1)
        steps = torch.from_numpy(((unsigned >> 1) ^ -(unsigned & 1)).view(np.int32)).to(agreed.device)
        yield block, (agreed[block].view(torch.int32) + steps).view(torch.float32)


def _blocks(rows: torch.Tensor) -> list[torch.Tensor]:
    return list(rows.split(BLOCK_ROWS)) if len(rows) else []
