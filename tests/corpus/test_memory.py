"""Corpora that Python holds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import Dataset

from tests.corpus.streams import lines
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources.memory import MemorySource
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import CorpusError
from w2v.io.folder import Folder

LISTS = [[str(row % 7), str(row % 11), str(row)] for row in range(1100)]
TEXTS = list(map(" ".join, LISTS))
NUMBERS = np.array(LISTS).astype(int)


def one_list_reused():
    tokens = []
    for row in LISTS:
        tokens[:] = row
        yield tokens


FORMS = {
    "texts": lambda: TEXTS,
    "lists": lambda: LISTS,
    "tuples": lambda: tuple(map(tuple, LISTS)),
    "generator": lambda: (text + "\n" for text in TEXTS),
    "generators": lambda: map(iter, LISTS),
    "one list reused": one_list_reused,
    "empty rows": lambda: [*[None] * 600, *TEXTS, float("nan"), pd.NA, np.float32("nan"), ""],
    "empty tokens": lambda: [[], *([None, *row, "", float("nan"), pd.NA] for row in LISTS)],
    "numbers and strings": lambda: [[int(a), np.int64(b), c] for a, b, c in LISTS],
    "numpy texts": lambda: np.array(TEXTS),
    "numpy strings": lambda: np.array(LISTS),
    "numpy numbers": lambda: NUMBERS,
    "numpy floats": lambda: [list(row) for row in NUMBERS.astype(np.float32)],
    "series": lambda: pd.Series([*TEXTS, None], index=range(1101, 0, -1)),
    "categories": lambda: pd.Series([*TEXTS, None], dtype="category"),
    "series of arrays": lambda: pd.Series(list(NUMBERS)),
    "nullable ids": lambda: [pd.Series([*row, None], dtype="Int64") for row in NUMBERS],
    "frame": lambda: pd.DataFrame({0: 1, "Text": TEXTS}),
    "arrow": lambda: pa.array(LISTS),
    "chunks": lambda: pa.chunked_array([TEXTS[:3], TEXTS[3:]]).dictionary_encode(),
    "table": lambda: pa.table({"id": range(1100), "text": TEXTS}),
    "dataset": lambda: Dataset.from_dict({"text": TEXTS[::-1], "id": range(1100)}).select(
        range(1099, -1, -1)
    ),
    "streamed dataset": lambda: Dataset.from_dict({"items": LISTS}).to_iterable_dataset(3),
    "dict rows": lambda: ({"text": text, 7: None} for text in TEXTS),
}


@pytest.fixture
def encode(tmp_path):
    settings = Settings().changed({"vocab.min_count": 1})
    return lambda source: encode_corpus(source, Tokenizer(), settings, Folder.at(tmp_path))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_corpus_even_after_a_look(form, encode):
    source = MemorySource(FORMS[form]())
    assert source.first_rows() == source.first_rows()
    assert lines(encode(source)) == LISTS


def test_a_column_by_name(encode):
    frame = pd.DataFrame({"text": "no", "body": TEXTS})
    for corpus in (frame, pa.table(frame), frame.to_dict("records"), Dataset.from_pandas(frame)):
        assert lines(encode(MemorySource(corpus, "body"))) == LISTS


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (7, "not int"),
        ({"train": TEXTS}, "mapping.*train"),
        ([], "0 rows"),
        ([1, 2, 3], "one is 1"),
        ([b"a b"], "one is b'a b'"),
        ([*TEXTS, ["a"]], "Row 1,101 .*mixes"),
        (TEXTS[:512] + LISTS[:512], "mixes"),
        ([*LISTS, ["a", 0.5]], "Row 1,101 .*float: 0.5"),
        ([[b"a", b"b"]], "bytes"),
        ([[True, False]], "bool"),
        ([[["a"], ["b"]]], "list"),
        (["a b", "\ud83d"], "Row 2 .*surrogate"),
        ([{"a": "x", "b": "y"}], "no column 'text'.*'a', 'b'"),
        (pd.DataFrame([["a b", "c d"]], columns=["text", "text"]), "2 columns named"),
        (pa.array([0.5]), "holds double"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_name_their_cause(corpus, message, encode):
    with pytest.raises(CorpusError, match=message):
        encode(MemorySource(corpus))
