"""What logs and edge lists share: their files, and the ids and other values in their chosen columns."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.cells import are_whole_numbers, as_ids
from w2v.corpus.sources.doubts import refuse_doubtful_columns
from w2v.corpus.sources.files import reading
from w2v.corpus.sources.kinds import KINDS, choose
from w2v.corpus.sources.listing import Listing, find_files
from w2v.corpus.sources.memory import NAME
from w2v.corpus.sources.roles import Chosen, Head
from w2v.corpus.sources.shares import Share, share_out
from w2v.corpus.sources.tables import MemoryTable, Table, open_table
from w2v.errors import CorpusError

Batch = dict[str, pa.Array]
"""Some rows, as an array for each role that the table has. Ids are text, and null where they are missing."""


@dataclass(frozen=True)
class TableShard:
    """One task's share of a log or an edge list: some of its files, or all of one in memory."""

    content: Share | MemoryTable
    whole_ids: frozenset[str]
    """The roles whose ids are whole numbers. That is decided once, so that all tasks spell an id alike."""

    @property
    def settings(self) -> CorpusSettings:
        return self.content.settings

    def batches(self) -> Iterator[tuple[Head, Batch]]:
        """Batches of rows, each with the head of its table."""
        if isinstance(self.content, MemoryTable):
            yield from self._batches(self.content)
            return
        for file in self.content.files:
            with reading(file, self.settings):
                yield from self._batches(open_table(file, self.content.format, self.settings))

    def _batches(self, table: Table) -> Iterator[tuple[Head, Batch]]:
        head = table.head
        if not head.columns:
            return
        chosen = choose(head, table.settings)
        for columns in table.batches(list(chosen.values())):
            batch = dict(zip(chosen, columns, strict=True))
            for role in KINDS[self.settings.kind].roles:
                if not role.optional:
                    missing = role.missing if self.settings.reads_all else ("",)
                    what = f"The {role.name} column of {head.where}"
                    batch[role.name] = as_ids(batch[role.name], what, missing, role.name in self.whole_ids)
            yield head, batch


class TableSource:
    """A log or an edge list. A subclass makes its lines."""

    def __init__(self, settings: CorpusSettings, in_memory: Any = None) -> None:
        self.settings = settings
        self._in_memory = None if in_memory is None else MemoryTable(in_memory, settings)
        self.name = NAME if self._in_memory else str(settings.path)
        self.listing = Listing() if self._in_memory else find_files(settings)
        # A stopped run finds its corpus in the cache, however it would be read now.
        if not settings.reads_all:
            return
        head, chosen = self._first_columns
        refuse_doubtful_columns(head, chosen, settings)
        columns = ", ".join(f"{role} {head.label(position)}" for role, position in chosen.items())
        self.listing = replace(self.listing, columns=columns)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files. Rows in memory get a random one, so they are never found in a cache."""
        return self.listing.fingerprint() if self.listing.files else uuid.uuid4().hex

    def table_shards(self) -> list[TableShard]:
        head, chosen = self._first_columns
        # An edge's two ends are ids of one kind, so they are spelled alike.
        kinds_of_id = [("source", "target")] if self.settings.kind == "graph" else [("user",), ("item",)]
        whole_ids = frozenset(
            role
            for roles in kinds_of_id
            if self.settings.reads_all
            and all(are_whole_numbers(head.columns[chosen[role]]) for role in roles)
            for role in roles
        )
        contents = [self._in_memory] if self._in_memory else share_out(self.listing, self.settings)
        return [TableShard(content, whole_ids) for content in contents]

    @cached_property
    def _first_columns(self) -> tuple[Head, Chosen]:
        """The head of the first table that has any columns, and those that are chosen."""
        for table in self._tables():
            if table.head.columns:
                return table.head, choose(table.head, table.settings)
        raise CorpusError(f"{self.name} holds no {'edges' if self.settings.kind == 'graph' else 'events'}.")

    def _tables(self) -> Iterator[Table]:
        if self._in_memory:
            yield self._in_memory
        for file in self.listing.files:
            with reading(file, self.settings):
                table = open_table(file, self.listing.format, self.settings)
            yield table
