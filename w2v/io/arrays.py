"""NumPy arrays in the files of a `Folder`, moved in large blocks. In an object store each is one request."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

BLOCK_BYTES = 1 << 24
READS_AT_ONCE = 8
"""How many reads are under way together, since each waits tens of milliseconds for an object store."""


def write_array(file: pa.NativeFile, array: np.ndarray) -> None:
    """Append an array to a file, in NumPy's own format."""
    npy.write_array_header_2_0(file, npy.header_data_from_array_1_0(array) | {"fortran_order": False})
    for block in np.array_split(np.atleast_1d(array), 1 + array.nbytes // BLOCK_BYTES):
        file.write(np.ascontiguousarray(block).data)


def read_array(file: pa.NativeFile) -> np.ndarray:
    """Read the array that `write_array` put at the file's position, and move past it."""
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    array, start = np.empty(shape, dtype), file.tell()
    fill(array, file, start)
    file.seek(start + array.nbytes)
    return array


def fill(array: np.ndarray, file: pa.NativeFile, start: int) -> None:
    """Fill a contiguous array with the file's bytes from `start` on. Threads may share the file."""
    content = array.reshape(-1).view(np.uint8)

    def fill_block(offset: int) -> None:
        block = content[offset : offset + BLOCK_BYTES]
        end = start + offset + len(block)
        if end > file.size() or file.get_stream(start + offset, len(block)).readinto(block) != len(block):
            raise EOFError("the file was cut short")

    offsets = range(0, len(content), BLOCK_BYTES)
    with ThreadPoolExecutor(READS_AT_ONCE, "w2v-read") as pool:
        list((pool.map if len(offsets) > 1 else map)(fill_block, offsets))
