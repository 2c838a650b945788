"""Turns a log with one event a row into sessions.

The events are first spread over buckets by user. Each task then sorts the events of some buckets, so no
process holds the whole log.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.limits import BREAK
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_of, bucket_ranges, read_each_bucket, write_buckets
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.sources.columns import Lines
from w2v.corpus.sources.table_source import TableShard, TableSource
from w2v.corpus.sources.times import BILLION, UNTIMED, Times, TimeSummary, on_days, read_times
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

HISTORY_TOKENS = 1 << 22
"""Only the users among each task's first so many events get a held-out line. Scoring reads no more."""
_SCHEMA = pa.schema({"user": pa.string(), "item": pa.string(), "time": pa.int64(), "billionths": pa.int32()})


class EventSource(TableSource):
    """A log whose rows are a user, an item and perhaps a time."""

    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> list["_UserShard"]:
        """Spread the events over buckets in `scratch`, and return the shards that make sessions of them."""
        numbered = list(enumerate(self.table_shards()))
        results: list[_Bucketed] = mapper("group", partial(_bucket_events, scratch), numbered)
        times = TimeSummary()
        for result in results:
            times.merge(result.times)
        units_a_second = times.units_a_second(self.settings, self.name)
        if times.forms == {UNTIMED} and self.settings.time != "none":
            warn(f"{self.name} has no column of times, so its rows are taken in order. Else set corpus.time.")
        if skipped := sum(result.skipped for result in results):
            warn(f"Rows of {self.name} that have no user or no item are left out: {skipped:,} in all.")
        rows = sum(result.rows for result in results)
        if not rows and skipped:
            raise CorpusError(
                f"Each of the {skipped:,} rows of {self.name} lacks its user or its item. It was read with "
                f"{self.listing.columns}. Set corpus.user or corpus.item to another column."
            )
        if not rows:
            return []
        files = [file for result in results for file in result.files]
        gap = None if self.settings.gap is None else self.settings.gap * units_a_second
        shards = [_UserShard(scratch, files, buckets, gap) for buckets in bucket_ranges(rows)]
        return [replace(shards[0], skipped=skipped), *shards[1:]]


@dataclass
class _Bucketed:
    """What one task wrote into buckets."""

    files: list[str] = field(default_factory=list)
    rows: int = 0
    skipped: int = 0
    """The number of rows that lack a user or an item."""
    times: TimeSummary = field(default_factory=TimeSummary)


def _bucket_events(scratch: Folder, numbered: tuple[int, TableShard]) -> _Bucketed:
    """Write the events of a shard, which comes with its index, into the buckets of their users."""
    index, shard = numbered
    result = _Bucketed()
    waiting: list[pa.RecordBatch] = []
    waiting_buckets: list[np.ndarray] = []

    def flush() -> None:
        name = f"events-{index:05}-{len(result.files):05}"
        write_buckets(scratch, name, pa.concat_batches(waiting), np.concatenate(waiting_buckets))
        result.files.append(name)
        waiting.clear()
        waiting_buckets.clear()

    settings = shard.settings
    for head, batch in shard.batches():
        complete = pc.and_(batch["user"].is_valid(), batch["item"].is_valid())
        if complete.false_count:
            result.skipped += complete.false_count
            batch = {role: column.filter(complete) for role, column in batch.items()}
        if not complete.true_count:
            continue
        if "time" in batch:
            moments = on_days(batch["time"], batch["clock"]) if "clock" in batch else batch["time"]
            times = read_times(moments, settings.time_format, head)
        elif settings.gap is not None:
            raise CorpusError(f"corpus.gap needs times, and {head.where} has none. Set corpus.time.")
        else:
            zeros = np.zeros(complete.true_count, np.int32)
            times = Times(zeros, zeros, UNTIMED)
        result.times.add(times)
        result.rows += complete.true_count
        events = pa.record_batch([batch["user"], batch["item"], times.whole, times.billionths], _SCHEMA)
        # A batch is put in order while it is in the CPU's cache. Ordering all that wait then moves long runs.
        buckets = bucket_of(batch["user"])
        order = np.argsort(buckets, kind="stable")
        waiting.append(events.take(order))
        waiting_buckets.append(buckets[order])
        advance(events.nbytes)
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
    gap: float | None
    """The silence that ends a session, in the unit of the times."""
    skipped: int = 0
    """The number of the log's rows that lack a user or an item. The first shard reports them all."""

    def lines(self, heldout_share: float) -> Iterator[Lines]:
        """A line for each session and, with a holdout, a held-out line for each user.

        A held-out line is all of a user's items, of which only the last is not trained on.
        """
        if self.skipped:
            yield Lines(Tokens(pa.array([], pa.string()), np.zeros(0, np.int32)), empty_rows=self.skipped)
        # Taking the events bucket by bucket keeps few users at a time in the CPU's cache.
        by_file = [read_each_bucket(self.scratch, name, _SCHEMA, self.buckets) for name in self.files]
        events = pa.concat_batches(list(chain.from_iterable(zip(*by_file, strict=True))))
        del by_file
        if not len(events):
            return
        users = events["user"].dictionary_encode()
        items = events["item"].dictionary_encode()
        # Users are ordered by name, so that the order of the log's rows changes nothing.
        user_ranks = pc.rank(users.dictionary).to_numpy().astype(np.int32)[users.indices.to_numpy()]
        times, billionths = events["time"].to_numpy(), events["billionths"].to_numpy()
        order = _stable_order(user_ranks, times, billionths)
        ids = items.indices.to_numpy()[order]
        words = items.dictionary

        starts_user = np.append(True, np.diff(user_ranks[order]) != 0)
        starts_session = starts_user
        if self.gap is not None:
            silences = np.diff(times[order]) + np.diff(billionths[order]) / BILLION
            # A spreadsheet's days are rounded, so a silence that equals the gap may come out a little longer.
            starts_session = starts_user | np.append(True, silences > self.gap + 2 / BILLION)
        ends_user = np.append(starts_user[1:], True)
        heldout = ends_user & ~starts_user & bool(heldout_share)  # a user's only event is trained on
        advance()
        yield Lines(_as_lines(words, ids[~heldout], starts_session[~heldout]), rows=len(ids))

        if heldout.any():
            user_numbers = np.cumsum(starts_user)
            last_scored_user = user_numbers[min(HISTORY_TOKENS, len(ids)) - 1]
            scored = (user_numbers <= last_scored_user) & ~(starts_user & ends_user)
            yield Lines(_as_lines(words, ids[scored], starts_user[scored]), heldout=True)


def _stable_order(*keys: np.ndarray) -> np.ndarray:
    """The order that sorts rows by these whole numbers, the first foremost. Equal rows keep their order.

    NumPy sorts numbers several times as fast as it finds a stable order. So where there is room, each row's
    place is put into the low bits of its key.
    """
    order = np.arange(len(keys[0]))
    bits = len(order).bit_length()
    for key in reversed(keys):
        least, most = int(key.min()), int(key.max())
        if most - least >= 1 << (63 - bits):
            order = order[np.argsort(key[order], kind="stable")]
        elif most > least:
            packed = (key[order].astype(np.int64) - least) << bits | np.arange(len(order))
            order = order[np.sort(packed) & ((1 << bits) - 1)]
    return order


def _as_lines(words: pa.Array, ids: np.ndarray, starts_line: np.ndarray) -> Tokens:
    """The ids as lines, of which a new one begins wherever `starts_line` is true."""
    ends = np.append(np.flatnonzero(starts_line)[1:], len(ids))
    return Tokens(words, np.insert(ids, ends, BREAK)).compacted()
