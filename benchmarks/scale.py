"""Time and peak memory as the corpus, and the number of distinct words, grow."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import Bench
from w2v.corpus.sources.listing import find_files
from w2v.errors import SettingsError

FILES = 16
LINE_TOKENS = 20


def by_size(bench: Bench) -> Iterator[dict[str, Any]]:
    """Train on the corpus, on many copies of it, and on a generated corpus with very many distinct words."""
    settings = bench.chosen
    copies = bench.options.copies
    if settings.corpus.source == "hub":
        raise SettingsError(
            "benchmark.kind=scale copies the corpus's files, so it needs corpus=local or corpus=demo"
        )
    yield {"run": "the corpus"} | bench.train({}, cold=True, memory=True)

    folder = bench.scratch / "copies"
    folder.mkdir()
    for copy in range(copies):
        for number, file in enumerate(find_files(settings.corpus).files):
            (folder / f"{copy}-{number}-{file.name}").symlink_to(file)
    local = {"corpus": "local", "train.epochs": settings.train.epochs}
    same_words = {"corpus.path": folder, "vocab.min_count": settings.vocab.min_count * copies}
    yield {"run": f"{copies} copies"} | bench.train(local | same_words, cold=True, memory=True)

    generated = {
        "corpus.path": _long_tail(bench.scratch / "tail", bench.options.distinct_words),
        "corpus.column": "text",
    }
    row = bench.train(local | generated | {"corpus.format": "parquet"}, cold=True, memory=True)
    yield {"run": f"{bench.options.distinct_words:,} distinct words"} | row


def _long_tail(folder: Path, distinct: int) -> Path:
    """Generate a corpus in which every word occurs once, and a tenth of them much more often.

    That tenth shares a further four tokens for each word, by Zipf's law.
    """
    folder.mkdir()
    random = np.random.default_rng(0)
    head = distinct // 10
    for number, singles in enumerate(np.array_split(np.arange(distinct), FILES)):
        common = (head ** random.random(4 * len(singles))).astype(np.int64)
        words = pa.array(random.permutation(np.concatenate([singles, common]))).cast(pa.string())
        starts = np.append(np.arange(0, len(words), LINE_TOKENS), len(words)).astype(np.int32)
        lines = pc.binary_join(
            pa.ListArray.from_arrays(starts, pc.binary_join_element_wise("w", words, "")), " "
        )
        pq.write_table(pa.table({"text": lines}), folder / f"{number:02}.parquet")
    return folder
