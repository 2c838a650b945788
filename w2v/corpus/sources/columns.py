"""What the corpus stages ask of a dataset, wherever it lives."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol

import pyarrow as pa

from w2v.errors import CorpusError

BATCH_ROWS = 256


class Shard(Protocol):
    """The share of a dataset that one task reads."""

    def rows(self) -> Iterator[pa.Array]:
        """Batches of the chosen column."""


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Changes whenever the content does."""

    def shards(self) -> Sequence[Shard]: ...


def datasets_library() -> ModuleType:
    """HuggingFace datasets, kept from importing torch and from reporting each load to the Hub."""
    os.environ.update(USE_TORCH="0", USE_TF="0", USE_JAX="0", HF_UPDATE_DOWNLOAD_COUNTS="0")
    import datasets

    datasets.disable_progress_bars()
    logging.getLogger("datasets").setLevel(logging.CRITICAL)
    return datasets


def choose_column(wanted: str | None, present: Sequence[str], where: str) -> str:
    """Letter case and surrounding spaces count only where two names differ in nothing else."""
    if wanted is None and len(present) == 1:
        return present[0]
    name = wanted or "text"
    alike = [column for column in present if column.strip().casefold() == name.strip().casefold()]
    if name in present or len(alike) == 1:
        return name if name in present else alike[0]
    shown = ", ".join(repr(column[:60]) for column in present[:30])
    raise CorpusError(f"{where} has no column {name!r}. Set corpus.column to one of: {shown}")


def check_type(kind: pa.DataType, column: str, where: str) -> None:
    if not (is_text(kind) or is_token_list(kind) or pa.types.is_null(kind)):
        raise CorpusError(
            f"Column {column!r} of {where} holds {kind}. corpus.column must hold text, "
            "or lists of strings or whole numbers."
        )


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_token_list(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return False
    return (
        is_text(kind.value_type) or pa.types.is_integer(kind.value_type) or pa.types.is_null(kind.value_type)
    )


def stream_column(dataset: Any, column: str | None, where: str) -> Iterator[pa.Array]:
    """One column of a streaming dataset."""
    for table in dataset.with_format("arrow").iter(BATCH_ROWS):
        name = choose_column(column, table.column_names, where)
        check_type(table[name].type, name, where)
        yield from table[name].chunks
