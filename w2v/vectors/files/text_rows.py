"""Splitting a line of a text vector file into its key and its numbers, at spaces and tabs."""

import re
from itertools import takewhile

import numpy as np

from w2v.errors import FormatError

_WHOLE_NUMBER = re.compile(r"[-+]?\d+(\.0)?")
_ESCAPED_QUOTE = re.compile(r'\\"|""')
_ROW_NAME_AND_KEY = re.compile(r'\d+\s+\S|.*"\s+"')
"""The start of a key that is really two columns: a row's number and a key, or two fields in quotes."""


def count_numbers(line: bytes) -> int:
    """How many numbers end the line, after its key. If the line has a tab, the key reaches up to that."""
    line = line.rstrip()
    fields = line.partition(b"\t")[2].split() if b"\t" in line else line.split()[1:]
    return len(list(takewhile(_is_number, reversed(fields))))


def first_line_dim(line: bytes) -> int:
    """The dim of the vectors in a file with no header, as its first line shows it."""
    dim = count_numbers(line)
    if not dim:
        raise FormatError(
            f"the first line, {_shown(line)}, is neither a word2vec header (`rows dim`) nor a key and its "
            "numbers with spaces or tabs between them. Save a table without titles, and with spaces."
        )
    titles = b"".join(b"\t%d" % column for column in range(dim))  # as pandas numbers its columns
    if dim > 2 and line.rstrip().endswith(titles):
        raise FormatError(f"the first line, {_shown(line)}, holds column titles. Save the file without them.")
    return dim


def split_line(number: int, line: bytes, dim: int, has_header: bool) -> tuple[bytes, bytes]:
    """Split line `number` into its key, and its last `dim` fields joined by single spaces.

    A key may hold spaces, as a few of GloVe's do. It may hold a number after one, as `apollo 11` does, only
    where a header or a tab shows that the number is not the vector's.
    """
    key, _, numbers = line.partition(b" ")
    if numbers and numbers.count(b" ") == dim - 1 and ord("\t") not in line:
        return key, numbers  # this is the usual line, so it takes the fast way
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line[:1].isspace():  # a blank key, and the separator after it
        return line[: -len(line.lstrip()) - 1], b" ".join(fields)
    if len(fields) <= dim:
        raise bad_line(number, line, dim)
    key = fields[0].lstrip()
    numbers = line[len(fields[0]) :]
    key_has_number = any(map(_is_number, key.split()[1:]))
    if b"\t" in key:  # either a part of the key, or a sign of a column too many
        fits = not key_has_number and b"\t" not in numbers
    else:
        fits = not key_has_number or has_header or numbers.lstrip(b" ").startswith(b"\t")
    if not fits:
        raise bad_line(number, line, dim)
    return key, b" ".join(fields[1:])


def unquoted(keys: list[str]) -> list[str]:
    """The keys without their quotes if all of them are quoted, as R and spreadsheets write them."""
    if not all(len(key) > 1 and key[0] == key[-1] == '"' for key in keys):
        return keys
    return [_ESCAPED_QUOTE.sub('"', key[1:-1]) for key in keys]


def check_keys(keys: list[str], matrix: np.ndarray, has_header: bool) -> None:
    """Raise FormatError if the keys that were read are all blank, or hold another column too.

    One key may be a number or end in one. If all do, the file probably has no keys or a wrong dim. Whole
    numbers, and numbers far larger than those of the vectors, pass as ids.
    """
    if not any(map(str.strip, keys)) and len(set(keys)) < len(keys):
        raise FormatError("there are no keys: every line starts with a blank.")
    if all(" " in key for key in keys):
        ends = [key.rpartition(" ")[2] for key in keys]
        if all(map(_is_number, ends)) and not all(map(str.isdigit, ends)):
            cause = "the header's dim is too small" if has_header else "tabs and spaces are mixed"
            raise FormatError(f"every key ends in a number, as in {keys[0][:60]!r}: {cause}.")
    if not has_header and all(map(_ROW_NAME_AND_KEY.match, keys)):
        raise FormatError(
            f"every key has a row's name before it, as in {keys[0][:60]!r}. Save the table without them, "
            "with row.names=FALSE in R or index=False in pandas. If those are the keys, add the first line "
            f"`{len(keys)} {matrix.shape[1]}`."
        )
    if has_header or not all(map(_is_number, keys)) or all(map(_WHOLE_NUMBER.fullmatch, keys)):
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
    """The error for a line that is not a key and `dim` numbers. It says what the line has instead."""
    if b"\r" in line:
        return FormatError(f"line {number} holds a carriage return (CR), but other lines end in LF.")
    key, *fields = line.split()
    not_numbers = [field for field in fields if not _is_number(field)]
    if not_numbers:
        fault = f"{_shown(not_numbers[0])}, which is not a number"
    elif len(fields) == dim - 1 and _is_number(key) and not key.isdigit():
        fault = "no key"
    else:
        fault = f"{len(fields):,}"
    return FormatError(f"line {number} should be a key and {dim:,} numbers, but has {fault}: {_shown(line)}")


def _is_number(field: bytes | str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return "_" not in str(field)  # Python reads the id 12_34 as 1234


def _shown(text: bytes) -> str:
    """The start of a line or a field, quoted for an error message."""
    return repr(text[:60].decode("utf-8", "replace") + ("…" if len(text) > 60 else ""))
