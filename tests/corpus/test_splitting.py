"""The splitter of delimited text, against Python's `csv` module."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.streams import lines, sequences
from w2v.corpus.sources import splitting
from w2v.corpus.sources.splitting import Dialect, UnclosedQuote, split_text
from w2v.errors import CorpusError


def split(text, dialect):
    blocks = list(split_text(io.StringIO(text), dialect))
    return [row for rows in blocks for row in zip(rows.lines.tolist(), rows.fields.to_pylist(), strict=True)]


@settings(max_examples=400)
@given(st.text('ab한,,"""\n ', max_size=24), st.sampled_from([1, 7, 1000]))
def test_any_text_is_split_or_refused_as_by_the_csv_module(text, block):
    reader, expected, line = csv.reader(io.StringIO(text), strict=True), [], 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "BLOCK", block)
        try:
            for fields in reader:
                expected.append((line, fields))
                line = reader.line_num + 1
        except csv.Error:
            with pytest.raises(UnclosedQuote, match=f"line {line}:"):
                split(text, Dialect(",", quoted=True))
            return
        found = split(text, Dialect(",", quoted=True))

    def filled(rows):
        return [(line, fields) for line, fields in rows if ",".join(fields).strip()]

    assert filled(found) == filled(expected)


@pytest.mark.parametrize(
    ("text", "dialect", "fields"),
    [
        (' 1 \t "New  York"  ""  x\n', Dialect(" ", True), ["1", "New  York", "", "x"]),
        ('1::"a::b"::c:d', Dialect("::", True), ["1", "a::b", "c:d"]),
        ('1, "a, b" ,c', Dialect(",", True, padded=True), ["1", "a, b", "c"]),
        ('"a\t5" b', Dialect("\t", False), ['"a', '5" b']),
    ],
)
def test_other_dialects(text, dialect, fields):
    assert split(text, dialect) == [(1, fields)]


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["a b", '"c\n7,d\n8,e"', '5" f', '"""g"",\n""h"" i"', '"j\n"', '""']), min_size=60
    )
)
def test_a_large_table_is_never_cut_within_a_quoted_field(tmp_path_factory, texts):
    file = tmp_path_factory.getbasetemp() / "cut.csv"
    file.write_text("id,text\n0,x y\n" + "".join(f"{number},{text}\n" for number, text in enumerate(texts)))
    whole = sequences(file, kind="text")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("w2v.corpus.sources.columns.SHARD_BYTES", (20, 1 << 20))
        assert sequences(file, kind="text") == whole


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_a_large_table_is_shared_among_tasks(name, saved_as, encode, monkeypatch):
    monkeypatch.setattr("w2v.corpus.sources.columns.SHARD_BYTES", (100, 1 << 20))
    rows = [f'{number},"w{number}\n""x"" y"' for number in range(300)]
    table = "Title\n\nid,text\n" + "\n".join(rows).replace(",", "," if "csv" in name else "\t")
    corpus = encode(saved_as(name, table.replace("id,", "id," if "csv" in name else "id\t")))
    assert len(corpus.parts) == 8
    assert lines(corpus) == [line for number in range(300) for line in ([f"w{number}"], ["x", "y"])]
    with pytest.raises(CorpusError, match=r"byte [\d,]+\): line \d+ has 3 fields"):
        encode(saved_as("b.csv", "id,text\n" + "1,a b\n" * 300 + "2,c, d\n"))
