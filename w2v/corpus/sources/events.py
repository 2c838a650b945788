"""From a log with one event a row to sessions. Users are spread over buckets, so no process holds the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import CorpusSettings
from w2v.config.limits import BREAK
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_of, read_buckets, shared_out, write_buckets
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.sources.columns import Lines
from w2v.corpus.sources.tables import TableShard, TableSource, as_keys
from w2v.corpus.sources.times import nanoseconds
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

HISTORY_TOKENS = 1 << 22
"""Of each task's held-out users, scoring reads no more than this."""
_SCHEMA = pa.schema({"user": pa.large_string(), "item": pa.large_string(), "time": pa.int64()})
_UNTIMED = "rows without a time"


class EventSource(TableSource):
    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> list["_Users"]:
        spread: list[_Spread] = mapper("group", partial(_spread, scratch), list(enumerate(self._shards)))
        forms = sorted({form for own in spread for form in own.forms})
        if len(forms) > 1:
            raise CorpusError(f"The order in {self.name} is ambiguous: it mixes {' and '.join(forms)}.")
        if forms == [_UNTIMED] and self.settings.time != "none":
            warn(f"{self.name} has no column of times, so its rows are taken in order. Else set corpus.time.")
        if skipped := sum(own.skipped for own in spread):
            warn(f"{skipped:,} rows of {self.name} have no user or no item, and are left out.")
        files, rows = [file for own in spread for file in own.files], sum(own.rows for own in spread)
        return [_Users(scratch, files, buckets, self.settings) for buckets in shared_out(rows) if rows]


@dataclass
class _Spread:
    files: list[str] = field(default_factory=list)
    rows: int = 0
    skipped: int = 0
    forms: set[str] = field(default_factory=set)


def _spread(scratch: Folder, numbered: tuple[int, TableShard]) -> _Spread:
    (index, shard), spread, waiting = numbered, _Spread(), list[pa.RecordBatch]()

    def flush() -> None:
        batch = pa.concat_batches(waiting)
        spread.files.append(f"events-{index:05}-{len(spread.files):05}")
        write_buckets(scratch, spread.files[-1], batch, bucket_of(batch["user"]))
        spread.rows += len(batch)
        waiting.clear()

    for columns in shard.batches():
        users, items = as_keys(columns[0], "user", shard), as_keys(columns[1], "item", shard)
        whole = pc.and_(users.is_valid(), items.is_valid())
        spread.skipped += whole.false_count
        if not whole.true_count:
            continue
        times, form = np.zeros(whole.true_count, np.int64), _UNTIMED
        if len(columns) > 2:
            times, form = nanoseconds(columns[2].filter(whole), shard, shard.settings.gap is not None)
        elif shard.settings.gap is not None:
            raise CorpusError(f"corpus.gap needs times, and {shard} has none. Set corpus.time.")
        spread.forms.add(form)
        waiting.append(pa.record_batch([users.filter(whole), items.filter(whole), times], _SCHEMA))
        advance(waiting[-1].nbytes)
        if sum(map(len, waiting)) >= ROWS_AT_ONCE // 2:
            flush()
    if waiting:
        flush()
    return spread


@dataclass(frozen=True)
class _Users:
    """Those of some buckets."""

    scratch: Folder
    files: list[str]
    buckets: range
    settings: CorpusSettings

    def lines(self) -> Iterator[Lines]:
        """Their sessions. A held-out line is all of a user's items, of which only the last is not trained."""
        events = pa.concat_tables(
            read_buckets(self.scratch, name, _SCHEMA, self.buckets) for name in self.files
        )
        if not len(events):
            return
        users, items = (events[name].combine_chunks().dictionary_encode() for name in ("user", "item"))
        user, time = pc.rank(users.dictionary).to_numpy()[users.indices.to_numpy()], events["time"].to_numpy()
        order = np.lexsort((time, user))  # events of one moment stay in the order of their rows
        ids, words = items.indices.to_numpy()[order], items.dictionary.cast(pa.string())
        new_user = np.append(True, np.diff(user[order]) != 0)
        gap = np.inf if self.settings.gap is None else self.settings.gap * 1e9
        new_session = new_user | np.append(True, np.diff(time[order]) > gap)
        held = np.append(new_user[1:], True) & ~new_user & bool(self.settings.holdout)
        advance()
        yield Lines(_cut(words, ids[~held], new_session[~held]), False, len(ids))
        if held.any():
            number = np.cumsum(new_user)
            chosen = (number <= number[min(HISTORY_TOKENS, len(ids)) - 1]) & np.isin(number, number[held])
            yield Lines(_cut(words, ids[chosen], new_user[chosen]), True)


def _cut(words: pa.Array, ids: np.ndarray, starts: np.ndarray) -> Tokens:
    return Tokens(words, np.insert(ids, np.append(np.flatnonzero(starts)[1:], len(ids)), BREAK)).compacted()
