"""A line of a text vector file: where its key ends and its numbers begin. Spaces and tabs separate."""

import re

import numpy as np

from w2v.errors import FormatError

_WHOLE = re.compile(r"[-+]?\d+(\.0)?")


def count_numbers(line: bytes) -> int:
    """How many numbers end the line, after its key. Where there is a tab, the key reaches up to it."""
    line = line.rstrip()
    fields = line.partition(b"\t")[2].split() if b"\t" in line else line.split()[1:]
    return next((i for i, field in enumerate(reversed(fields)) if not _is_number(field)), len(fields))


def first_line_dim(line: bytes) -> int:
    """The size of the vectors in a file with no header."""
    dim = count_numbers(line)
    if not dim:
        raise FormatError(
            f"the first line, {_shown(line)}, is neither a word2vec header (`rows dim`) nor a key and its "
            "numbers with spaces or tabs between them."
        )
    titles = b"".join(b"\t%d" % column for column in range(dim))  # as pandas numbers its columns
    if dim > 2 and line.rstrip().endswith(titles):
        raise FormatError(f"the first line, {_shown(line)}, holds column titles. Save the file without them.")
    return dim


def split_line(number: int, line: bytes, dim: int, has_header: bool) -> tuple[bytes, bytes]:
    """The key, and the last `dim` fields with one space between them.

    A key may hold spaces, as a few of GloVe's do. It may hold a number after one, as `apollo 11` does, only
    where a header or a tab shows that the number is not the vector's.
    """
    key, _, numbers = line.partition(b" ")
    if numbers and numbers.count(b" ") == dim - 1 and ord("\t") not in line:
        return key, numbers
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line[:1].isspace():  # a blank key, and the separator after it
        return line[: -len(line.lstrip()) - 1], b" ".join(fields)
    if len(fields) <= dim:
        raise bad_line(number, line, dim)
    key, numbers = fields[0].lstrip(), line[len(fields[0]) :]
    has_number = any(map(_is_number, key.split()[1:]))
    if b"\t" in key:  # either a part of the key, or a sign of a column too many
        fits = not has_number and b"\t" not in numbers
    else:
        fits = not has_number or has_header or numbers.lstrip(b" ").startswith(b"\t")
    if not fits:
        raise bad_line(number, line, dim)
    return key, b" ".join(fields[1:])


def check_keys(keys: list[str], matrix: np.ndarray, has_header: bool) -> None:
    """Refuse keys that are really a column of the vectors. One such key is possible, but not all of them."""
    if not any(map(str.strip, keys)) and len(set(keys)) < len(keys):
        raise FormatError("there are no keys: every line starts with a blank.")
    if all(" " in key for key in keys):
        ends = [key.rpartition(" ")[2] for key in keys]
        if all(map(_is_number, ends)) and not all(map(str.isdigit, ends)):
            cause = "the header's dim is too small" if has_header else "tabs and spaces are mixed"
            raise FormatError(f"every key ends in a number, as in {keys[0][:60]!r}: {cause}.")
    if has_header or not all(map(_is_number, keys)) or all(map(_WHOLE.fullmatch, keys)):
        return
    # Ids with a point, such as arXiv's 1604.04661, are far larger than a vector's numbers.
    large = min(abs(float(key)) for key in keys) > 10 * max(1, matrix.max(), -matrix.min())
    if not large or re.search(r"\.\d+e[-+]", keys[0]):
        raise FormatError(
            f"there are no keys: every line starts with a number such as {keys[0][:60]}, as numpy.savetxt "
            "writes. Put a key first on each line, or in Python use w2v.Vectors(keys, matrix). If those "
            f"numbers are the keys, add the first line `{len(keys)} {matrix.shape[1]}`."
        )


def bad_line(number: int, line: bytes, dim: int) -> FormatError:
    if b"\r" in line:
        return FormatError(f"line {number} holds a bare carriage return (CR). End lines with LF or CRLF.")
    key, *fields = line.split()
    odd = next((field for field in fields if not _is_number(field)), None)
    found = f"{len(fields):,}" if odd is None else f"{_shown(odd)}, which is not a number"
    if odd is None and len(fields) == dim - 1 and _is_number(key) and not key.isdigit():
        found = "no key"
    return FormatError(f"line {number} should be a key and {dim:,} numbers, but has {found}: {_shown(line)}")


def _is_number(field: bytes | str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return "_" not in str(field)  # Python reads the id 12_34 as 1234


def _shown(text: bytes) -> str:
    return repr(text[:60].decode("utf-8", "replace") + ("…" if len(text) > 60 else ""))
