"""Sizes past which input is refused, and the marker that ends a line in a token stream."""

MAX_TOKEN_BYTES = 1 << 16
MAX_ROW_BYTES = 1 << 30
"""The limit on a row of the corpus, such as a line of a text file."""
MAX_UNSPACED_CHARACTERS = 1 << 23
"""The limit on a stretch of text without white space, which must be tokenized at once."""
MAX_MARKS = 256
"""The limit on a run of combining marks. Putting them in order takes time in the square of their number."""
MAX_DIM = 1 << 14
MAX_GPU_DIM = 1024
"""The largest `model.dim` of the GPU's window kernel. Past it, `train.device=auto` trains on CPUs."""
MAX_VOCABULARY = 1 << 30
MAX_SOFTMAX_WORDS = 200_000
MAX_SOFTMAX_CELLS = 1 << 27
"""The limit on words × dim for full softmax."""
MAX_WINDOW = 10_000
MAX_NEGATIVES = 1000
MAX_NGRAM = 32

BREAK = -1
"""Stands between lines in a stream of word ids. No context window crosses it."""

ROW_ALIGN = 16
"""Floats in a cache line. The kernels' rows are padded with zeros to a multiple of it."""


def padded_dim(dim: int) -> int:
    """The floats that a row takes in a kernel's table: `dim`, rounded up to a multiple of `ROW_ALIGN`."""
    return -(-dim // ROW_ALIGN) * ROW_ALIGN
