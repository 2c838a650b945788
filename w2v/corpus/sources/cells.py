"""What the cells of a table mean: which are missing, and how ids and numbers are spelled."""

import re
import string
import uuid
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.errors import CorpusError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", r"\N", "None", "NaN", "nan", "NaT")
"""How R, spreadsheets, databases and pandas write a missing value."""
_NUMERIC = re.compile(r"[-+$€£]?[.,]?\d[-+\d.,:/ TZeE%]*(UTC|GMT|[AP]M)?")
_WHOLE = re.compile(r"-?\d+(\.0+)?")
_SCIENTIFIC = r"^\d(\.\d+)?e\+(0\d|1[0-4])$"
"""A whole number as R or NumPy may save it, such as 1e+05."""
_ROUNDED = r"^\d(?:[.,]\d{1,5})E\+\d\d$"
"""A long number as a spreadsheet saves it, such as 1.68E+12, with most of its digits lost."""


def is_text(kind: pa.DataType) -> bool:
    """Whether this is any of Arrow's types of string."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_token_list(kind: pa.DataType) -> bool:
    """Whether this is a type of list whose items are strings or whole numbers."""
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return False
    token = kind.value_type
    return is_text(token) or pa.types.is_integer(token) or pa.types.is_null(token)


def is_numeric(cell: str) -> bool:
    """Whether a cell is a number, or a date or a time in digits."""
    return bool(_NUMERIC.fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether a cell could be a title. A missing value cannot, nor a spreadsheet's error such as #DIV/0!."""
    is_missing = cell in MISSING or re.fullmatch(r"#[A-Z/\d]+[!?]|-?inf", cell)
    return any(map(str.isalpha, cell)) and not is_numeric(cell) and not is_missing


def are_whole_numbers(ids: Iterable[str]) -> bool:
    """Whether all these ids are whole numbers, so that `2.0` among them is `2`.

    pandas writes a column so once it has held a NaN. Among codes such as `250.1`, `250.0` is its own id.
    """
    return all(_WHOLE.fullmatch(cell) or re.match(_SCIENTIFIC, cell) for cell in ids if cell not in MISSING)


def trimmed(texts: pa.Array, missing: Iterable[str] = ("",)) -> pa.Array:
    """Texts without surrounding spaces, and with null for each that is empty or among `missing`."""
    texts = texts.cast(pa.large_string())
    if _any_holds(texts, string.whitespace):
        texts = pc.ascii_trim_whitespace(texts)
    if _any_holds(texts, "Nn"):  # as each word for a missing value does
        is_missing = pc.is_in(texts, pa.array(missing, pa.large_string()))
    else:
        is_missing = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts


def as_ids(column: pa.Array, what: str, missing: Iterable[str], are_whole: bool) -> pa.Array:
    """A column of ids as text, with null for each that is `missing`. `what` names it in errors.

    `are_whole` is what `are_whole_numbers` said of the column's first values.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.uuid():
        return _uuids(column.storage)
    try:
        if pa.types.is_floating(column.type):  # one missing id turns a column of whole numbers into floats
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        ids = trimmed(column, missing)
    except pa.ArrowException:
        raise CorpusError(f"{what} holds {column.type}, not text or whole numbers.") from None
    refuse_rounded(ids, what)
    return in_plain_digits(ids) if are_whole else ids


def in_plain_digits(ids: pa.Array) -> pa.Array:
    """Ids with `2` for `2.0` and `100000` for `1e+05`, unless one has a real fraction, as codes do."""
    if not _any_holds(ids, ".+") or pc.match_substring_regex(ids, r"^\d+\.\d*[1-9]\d*$").true_count:
        return ids
    is_scientific = pc.match_substring_regex(ids, _SCIENTIFIC).fill_null(False)
    numbers = ids.filter(is_scientific).cast(pa.float64()).cast(pa.int64(), safe=False)
    ids = pc.replace_with_mask(ids, is_scientific, numbers.cast(ids.type))
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1")


def as_numbers(texts: pa.Array, decimal_comma: bool) -> pa.Array | None:
    """Trimmed texts as whole numbers, or else as floats. Returns None if one is no number.

    A comma is a decimal mark if no number has a point. But unless the table is known to have a
    `decimal_comma`, numbers that all look like `1,234` may as well count thousands, and are not read.
    """
    if _any_holds(texts, ",") and not _any_holds(texts, "."):
        with_comma = texts.filter(pc.match_substring(texts, ","))
        if decimal_comma or pc.match_substring_regex(with_comma, r"^[1-9]\d{0,2},\d{3}$").false_count:
            texts = pc.replace_substring(texts, ",", ".")
    return cast_to_any(texts, pa.int64(), pa.float64())


def cast_to_any(texts: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    """The texts as the first of these types that fits them all, if any does."""
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(kind)  # a failing cast would otherwise go on through all the rows
            return texts.cast(kind)
    return None


def refuse_rounded(texts: pa.Array, what: str) -> None:
    """Refuse ids or times that a spreadsheet has rounded, since different ones have become equal."""
    if _any_holds(texts, "+") and len(rounded := texts.filter(pc.match_substring_regex(texts, _ROUNDED))):
        raise CorpusError(
            f"{what} holds {rounded[0]}, a number that a spreadsheet has rounded. Export the table again "
            "from its source, with all the digits."
        )


def _any_holds(texts: pa.Array, characters: str) -> bool:
    """Whether any of some large strings holds one of these characters. Their bytes are searched as one."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return False
    start, end = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    content = data[start:end].to_pybytes()
    return any(character.encode() in content for character in characters)


def _uuids(column: pa.Array) -> pa.Array:
    encoded = column.dictionary_encode()
    spelled = [str(uuid.UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
    return pa.array(spelled, pa.large_string()).take(encoded.indices)
