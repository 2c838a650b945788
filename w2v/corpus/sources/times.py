"""The times of a log, as people save them, to nanoseconds since 1970."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.sources.columns import is_text
from w2v.errors import CorpusError

NUMBERS, ZONED, LOCAL = "numbers", "dates with a time zone", "dates without a time zone"
_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_TO_ISO = {
    r"^(\d{4})[/.](\d\d)[/.](\d\d)": r"\1-\2-\3",
    r" ?(UTC|GMT)$": "Z",
    r" ([-+]\d\d:?\d\d)$": r"\1",
    r" (\d:)": r" 0\1",
}


def nanoseconds(times: pa.Array, where: object, as_durations: bool) -> tuple[np.ndarray, str]:
    """int64, and the form that the times had. `as_durations` says that more than their order matters."""
    if pa.types.is_dictionary(times.type):
        times = times.dictionary_decode()
    if is_text(times.type):
        times = _parsed(pc.ascii_trim_whitespace(times.cast(pa.large_string())), where)
    if times.null_count or (pa.types.is_floating(times.type) and not np.isfinite(times).all()):
        raise CorpusError(f"Some events of {where} have no time. Remove them, or set corpus.time=none.")
    if pa.types.is_timestamp(times.type) or pa.types.is_date(times.type):
        zone = getattr(times.type, "tz", None)
        return times.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy(), ZONED if zone else LOCAL
    if not (pa.types.is_integer(times.type) or pa.types.is_floating(times.type)):
        raise CorpusError(f"The time column of {where} holds {times.type}, not dates or numbers.")
    numbers = times.to_numpy()
    if as_durations and all(_DIGITS.fullmatch(str(int(number))) for number in numbers[:1000]):
        raise CorpusError(
            f"The time {numbers[0]} of {where} is ambiguous: it may be a date, or a count since 1970. "
            "Write dates as 2024-01-31 12:00:00."
        )
    # Seconds, ms, µs or ns since 1970: only one of them puts a number between 1971 and 2255.
    scale = 1000 ** (3 - np.searchsorted([9e9, 9e12, 9e15], np.abs(numbers.astype(np.float64))))
    whole = numbers.astype(np.int64)
    return whole * scale + np.rint((numbers - whole) * scale).astype(np.int64), NUMBERS


def _parsed(texts: pa.Array, where: object) -> pa.Array:
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if (times := _cast(texts)) is not None:
        return times
    for pattern, replacement in _TO_ISO.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    if (times := _cast(texts)) is not None:
        return times
    texts = texts.drop_null()
    first = texts[0].as_py()
    while len(texts) > 2 and _cast(texts[:1]) is not None:  # halve, to find one that differs from the first
        half = len(texts) // 2 + 1
        texts = texts[:half] if _cast(texts[:half]) is None else pa.concat_arrays([texts[:1], texts[half:]])
    bad = first if _cast(texts[:1]) is None else texts[-1].as_py()
    problem = "is neither an ISO date nor a number"
    if re.match(r"\d\d?([-/.])\d\d?\1\d", bad):
        problem = "is ambiguous: the day or the month may come first"
    elif _cast(pa.array([bad])) is not None:
        problem = f"is ambiguous beside {first!r}: one lacks the other's time zone or unit"
    raise CorpusError(
        f"The time {bad[:60]!r} of {where} {problem}. "
        "Write all as 2024-01-31 12:00:00, or as seconds since 1970."
    )


def _cast(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(kind)  # a failing cast would otherwise go on through all the rows
            return texts.cast(kind)
    return None
