"""Turns a log with one event a row into sessions.

The events are first spread over buckets by user. Each task then sorts the events of some buckets, so no
process holds the whole log.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import CorpusSettings
from w2v.config.limits import BREAK
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_of, bucket_ranges, read_buckets, write_buckets
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.sources.columns import Lines
from w2v.corpus.sources.tables import TableShard, TableSource, as_keys
from w2v.corpus.sources.times import nanoseconds, on_days
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

HISTORY_TOKENS = 1 << 22
"""Only the users among each task's first so many events get a held-out line. Scoring reads no more."""
_SCHEMA = pa.schema({"user": pa.large_string(), "item": pa.large_string(), "time": pa.int64()})
_UNTIMED = "rows without a time"


class EventSource(TableSource):
    """A log whose rows are a user, an item and perhaps a time."""

    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> list["_UserShard"]:
        """Spread the events over buckets in `scratch`, and return the shards that make sessions of them."""
        results: list[_Bucketed] = mapper(
            "group", partial(_bucket_events, scratch), list(enumerate(self._shards))
        )
        forms = sorted({form for result in results for form in result.time_forms})
        if len(forms) > 1:
            raise CorpusError(f"The order in {self.name} is ambiguous: it mixes {' and '.join(forms)}.")
        if forms == [_UNTIMED] and self.settings.time != "none":
            warn(f"{self.name} has no column of times, so its rows are taken in order. Else set corpus.time.")
        if skipped := sum(result.skipped for result in results):
            warn(f"Rows of {self.name} that have no user or no item are left out: {skipped:,} in all.")
        rows = sum(result.rows for result in results)
        if not rows:
            return []
        files = [file for result in results for file in result.files]
        shards = [_UserShard(scratch, files, buckets, self.settings) for buckets in bucket_ranges(rows)]
        return [replace(shards[0], skipped=skipped), *shards[1:]]


@dataclass
class _Bucketed:
    """What one task wrote into buckets."""

    files: list[str] = field(default_factory=list)
    rows: int = 0
    skipped: int = 0
    """The number of rows that lack a user or an item."""
    time_forms: set[str] = field(default_factory=set)
    """The ways in which the times were written, such as numbers or dates with a time zone."""


def _bucket_events(scratch: Folder, numbered: tuple[int, TableShard]) -> _Bucketed:
    """Write the events of a shard, which comes with its index, into the buckets of their users."""
    index, shard = numbered
    result = _Bucketed()
    waiting: list[pa.RecordBatch] = []

    def flush() -> None:
        batch = pa.concat_batches(waiting)
        name = f"events-{index:05}-{len(result.files):05}"
        write_buckets(scratch, name, batch, bucket_of(batch["user"]))
        result.files.append(name)
        result.rows += len(batch)
        waiting.clear()

    has_gap = shard.settings.gap is not None
    for columns in shard.batches():
        users = as_keys(columns[0], "user", shard)
        items = as_keys(columns[1], "item", shard)
        complete = pc.and_(users.is_valid(), items.is_valid())
        result.skipped += complete.false_count
        if not complete.true_count:
            continue
        if len(columns) > 2:
            moments = columns[2] if len(columns) == 3 else on_days(*columns[2:])
            times, form = nanoseconds(moments.filter(complete), shard, as_durations=has_gap)
        elif has_gap:
            raise CorpusError(f"corpus.gap needs times, and {shard} has none. Set corpus.time.")
        else:
            times = np.zeros(complete.true_count, np.int64)
            form = _UNTIMED
        result.time_forms.add(form)
        waiting.append(pa.record_batch([users.filter(complete), items.filter(complete), times], _SCHEMA))
        advance(waiting[-1].nbytes)
        if sum(map(len, waiting)) >= ROWS_AT_ONCE // 2:
            flush()
    if waiting:
        flush()
    return result


@dataclass(frozen=True)
class _UserShard:
    """One shard: all events of the users that hash to these buckets."""

    scratch: Folder
    files: list[str]
    buckets: range
    settings: CorpusSettings
    skipped: int = 0
    """The number of the log's rows that lack a user or an item. The first shard reports them all."""

    def lines(self, heldout_share: float) -> Iterator[Lines]:
        """A line for each session and, with a holdout, a held-out line for each user.

        A held-out line is all of a user's items, of which only the last is not trained on.
        """
        if self.skipped:
            yield Lines(Tokens(pa.array([], pa.string()), np.zeros(0, np.int32)), empty_rows=self.skipped)
        events = pa.concat_tables(
            read_buckets(self.scratch, name, _SCHEMA, self.buckets) for name in self.files
        )
        if not len(events):
            return
        users = events["user"].combine_chunks().dictionary_encode()
        items = events["item"].combine_chunks().dictionary_encode()
        # Users are ordered by name, so that the order of the log's rows changes nothing.
        user_ranks = pc.rank(users.dictionary).to_numpy()[users.indices.to_numpy()]
        times = events["time"].to_numpy()
        order = np.lexsort((times, user_ranks))  # events of one moment stay in the order of their rows
        ids = items.indices.to_numpy()[order]
        words = items.dictionary.cast(pa.string())

        starts_user = np.append(True, np.diff(user_ranks[order]) != 0)
        gap = np.inf if self.settings.gap is None else self.settings.gap * 1e9
        starts_session = starts_user | np.append(True, np.diff(times[order]) > gap)
        heldout = np.zeros(len(ids), bool)
        if heldout_share:
            ends_user = np.append(starts_user[1:], True)
            heldout = ends_user & ~starts_user  # a user's only event is trained on
        advance()
        yield Lines(_as_lines(words, ids[~heldout], starts_session[~heldout]), rows=len(ids))

        if heldout.any():
            user_numbers = np.cumsum(starts_user)
            last_scored_user = user_numbers[min(HISTORY_TOKENS, len(ids)) - 1]
            scored = (user_numbers <= last_scored_user) & np.isin(user_numbers, user_numbers[heldout])
            yield Lines(_as_lines(words, ids[scored], starts_user[scored]), heldout=True)


def _as_lines(words: pa.Array, ids: np.ndarray, starts_line: np.ndarray) -> Tokens:
    """The ids as lines, of which a new one begins wherever `starts_line` is true."""
    ends = np.append(np.flatnonzero(starts_line)[1:], len(ids))
    return Tokens(words, np.insert(ids, ends, BREAK)).compacted()
