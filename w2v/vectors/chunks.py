"""Working through a large table a few rows at a time, so that temporary arrays stay small."""

from collections.abc import Iterator

_CHUNK_CELLS = 1 << 19


def chunks(rows: int, width: int, cells: int = _CHUNK_CELLS) -> Iterator[slice]:
    """Cut `rows` rows of `width` numbers each into consecutive slices of about `cells` numbers."""
    return chunks_of(rows, max(1, cells // max(1, width)))


def chunks_of(rows: int, size: int) -> Iterator[slice]:
    """Cut `rows` rows into consecutive slices of `size` rows. The last may be shorter."""
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
