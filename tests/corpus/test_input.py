"""Corpora as people really save them."""

import csv
import gzip
import io
import json
import os
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.planted import planted_text
from w2v.config import limits
from w2v.corpus import encoding, scan, vocabulary
from w2v.errors import CorpusError

ROWS = ["The cat, the hat", "고양이\u2029모자 007", 'say "null"; NA', "null", "007"]
LINES = [["the", "cat", "the", "hat"], ["고양이", "모자", "007"], ["say", "null", "na"], ["null"], ["007"]]
TEXT = "\n".join(ROWS) + "\n"
JSONL = "".join(json.dumps({"id": i, "text": row}, ensure_ascii=False) + "\n" for i, row in enumerate(ROWS))


def lines(corpus, ids=None):
    words, ids = corpus.words(), corpus.ids() if ids is None else ids
    return [[words[i] for i in line if i >= 0] for line in np.split(ids, np.flatnonzero(ids < 0)[:-1])]


def table(header=("id", "text"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *([i, row][-len(header) :] for i, row in enumerate(ROWS))])
    return text.getvalue()


def parquet(column, name="text", **options):
    sink = io.BytesIO()
    pq.write_table(pa.table({name: column, "id": range(len(column))}), sink, **options)
    return sink.getvalue()


FILES = {
    "clean.txt": TEXT.encode(),
    "no_ending": TEXT.strip().encode(),
    "windows.TXT": ("\n\n" + TEXT).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "old_mac.txt": TEXT.replace("\n", "\r").encode(),
    "packed.txt.gz": gzip.compress(TEXT.encode()),
    "PACKED.TXT.GZ": gzip.compress(TEXT.encode()),
    "말뭉치, [1] (a=b).txt": TEXT.encode(),
    "clean.jsonl": JSONL.encode(),
    "windows.JSONL": (JSONL + '\n{"id": 9, "text": null}\n').replace("\n", "\r\n").encode("utf-8-sig"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "array.json": json.dumps([{"Text": row} for row in ROWS], indent=2).encode(),
    "clean.csv": table().encode(),
    "excel.CSV": (table(("ID", " Text"), delimiter=";") + ";\r\n\r\n").encode("utf-8-sig"),
    "tabs.tsv": table(delimiter="\t").encode(),
    "one_column.tsv": table(("text",), delimiter="\t").encode(),
    "one_column.csv": table(("text",)).encode(),
    "packed.csv.gz": gzip.compress(table().encode()),
    "nulls.parquet": parquet([None, *ROWS, ""], row_group_size=2),
    "large.parquet": parquet(pa.array(ROWS, pa.large_string()), "TEXT"),
    "dictionary.parquet": parquet(pa.array(ROWS).dictionary_encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_corpus(name, tmp_path, encode):
    (tmp_path / name).write_bytes(FILES[name])
    corpus = encode(tmp_path / name)
    assert lines(corpus) == LINES
    assert corpus.words() == ["007", "null", "the", "cat", "hat", "na", "say", "고양이", "모자"]
    assert (corpus.tokens, corpus.counts().dtype) == (12, np.int64)


@pytest.mark.parametrize("codec", ["cp949", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(("name", "text"), [("b.txt", "한국 말\n"), ("b.csv", "id,text\n1,한국 말\n")])
def test_other_encodings_need_their_key(codec, name, text, tmp_path, encode):
    (tmp_path / name).write_bytes(text.encode(codec))
    with pytest.raises(CorpusError, match=rf"{name}.*corpus\.encoding"):
        encode(tmp_path)
    assert lines(encode(tmp_path, corpus__encoding=codec)) == [["한국", "말"]]


def test_a_bad_byte_deep_in_one_of_many_files_names_it(tmp_path, encode):
    (tmp_path / "a.txt").write_text("a b\n")
    (tmp_path / "b.txt").write_bytes(b"a b\n" * 50_000 + "한국".encode("cp949"))
    with pytest.raises(CorpusError, match=r"b\.txt.*corpus\.encoding"):
        encode(tmp_path)


def test_folders_and_globs(tmp_path, encode):
    for name in ("a.txt", "deep/b.txt", "README.txt", ".hidden.txt", "_SUCCESS", "picture.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name[:1]} word")
    (tmp_path / "empty.txt").touch()
    assert lines(encode(tmp_path)) == [["a", "word"], ["d", "word"]]
    assert lines(encode(tmp_path / "**" / "b.*")) == [["d", "word"]]
    (tmp_path / "notes.md").write_text("most of the text is here")
    with pytest.raises(CorpusError, match=r"passed over \(\.md, \.png\)"):
        encode(tmp_path)
    assert len(lines(encode(tmp_path / "**/*.md", corpus__format="text"))[0]) == 6


@pytest.mark.parametrize(
    ("name", "content", "changes", "message"),
    [
        ("a.txt", b"", {}, "0 rows and 0 tokens.*min_count=1"),
        ("a.txt", b"a b c", {"vocab__min_count": 5}, "1 rows and 3 tokens.*min_count=5"),
        ("a.txt", b"a\nb\na\n", {}, "No line"),
        ("a.txt", b"a b " + b"x" * 70_000, {}, "70,000 bytes; the limit is 65,536"),
        ("a.txt", b"a b", {"corpus__split": "test"}, "one split 'train'"),
        ("a.txt", b"a b", {"corpus__path": "nowhere/b.txt"}, "names no corpus file.*holds"),
        ("a.txt.gz", b"not packed", {}, r"Cannot read.*a\.txt\.gz"),
        ("a.txt.gz", gzip.compress(b"")[:10] + b"\xff" * 40, {}, r"Cannot read.*a\.txt\.gz"),
        ("a.txt.xz", b"not packed at all", {}, r"Cannot read.*a\.txt\.xz"),
        ("a.txt", b"a b", {"corpus__source": "hub", "corpus__path": "."}, "local folder.*corpus=local"),
        ("a.docx", b"a b", {}, r"corpus\.format"),
        ("a.csv", table().encode(), {"corpus__column": "body"}, "no column 'body'.*'id', 'text'"),
        ("a.csv", b"a sentence\nand another\n", {}, "header.*no column 'text'"),
        ("a.csv", b"id,text\n1,cut, here\n2,b c\n", {}, r"Cannot read.*a\.csv"),
        ("a.csv", b"id,text\n1,b c\n2,cut, here\n", {}, r"Cannot read.*a\.csv"),
        ("a.jsonl", JSONL.encode(), {"corpus__column": "body"}, "no column 'body'.*'id', 'text'"),
        ("a.jsonl", JSONL.encode() + b'{"text": "cut', {}, r"Cannot read.*a\.jsonl"),
        ("a.parquet", parquet(ROWS), {"corpus__column": "body"}, "no column 'body'.*'text', 'id'"),
        ("a.parquet", parquet(ROWS), {"corpus__column": "id"}, "holds int64"),
        ("a.parquet", parquet([[0.5, 1.5]]), {}, "holds list"),
        ("a.parquet", parquet(ROWS)[:-20], {}, r"Cannot read.*a\.parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(name, content, changes, message, tmp_path, encode):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CorpusError, match=message):
        encode(tmp_path / name, **changes)


def test_a_row_past_the_limit(tmp_path, encode, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 100)
    (tmp_path / "a.txt").write_text("a b " * 30)
    with pytest.raises(CorpusError, match="120 bytes; the limit is 100"):
        encode(tmp_path)


@pytest.mark.parametrize("name", ["items.parquet", "items.jsonl"])
def test_item_ids_become_keys(name, tmp_path, encode):
    rows = [[100, 2**62, 300], None, [300, -1]]
    jsonl = "".join(json.dumps({"items": row}) + "\n" for row in rows).encode()
    (tmp_path / name).write_bytes(parquet(rows, "items") if "parquet" in name else jsonl)
    corpus = encode(tmp_path, corpus__column="items")
    assert lines(corpus) == [["100", str(2**62), "300"], ["300", "-1"]]
    assert corpus.tokenizer.name == "keys"


def test_one_long_row_keeps_every_token_in_bounded_parts(tmp_path, encode, monkeypatch):
    monkeypatch.setattr(scan, "PIECE_BYTES", 1000)
    monkeypatch.setattr(scan, "PART_TOKENS", 3000)
    (tmp_path / "a.txt").write_text("a " * 10_000 + "x y " * 50)
    corpus = encode(tmp_path)
    assert lines(corpus) == [["a"] * 10_000 + ["x", "y"] * 50]
    assert max(corpus.parts.values()) < 3600


def test_counting_in_many_tasks_matches_a_counter(tmp_path, encode, monkeypatch):
    for module, name in ((scan, "PIECE_BYTES"), (scan, "PART_TOKENS"), (encoding, "ROWS_AT_ONCE")):
        monkeypatch.setattr(module, name, 2000)
    monkeypatch.setattr(vocabulary, "ROWS_AT_ONCE", 100)
    tokens = [f"w{number}" for number in np.random.default_rng(0).zipf(1.2, 20_000)]
    (tmp_path / "a.txt").write_text(" ".join(tokens))
    ranked = sorted(Counter(tokens).items(), key=lambda item: (-item[1], item[0]))
    for changes, expected in (
        ({}, [item for item in ranked if item[1] >= 2]),
        ({"vocab__max_size": 500}, ranked[:500]),
    ):
        corpus = encode(tmp_path, vocab__min_count=2, **changes)
        assert list(zip(corpus.words(), corpus.counts(), strict=True)) == expected
        assert lines(corpus) == [[token for token in tokens if token in dict(expected)]]
        assert corpus.tokens == 20_000


def test_held_out_rows_are_not_trained_or_counted(tmp_path, encode):
    (tmp_path / "a.txt").write_text(planted_text(400))
    corpus = encode(tmp_path, corpus__holdout=0.2)
    trained, held = lines(corpus), lines(corpus, corpus.heldout_ids())
    assert 50 < len(held) < 110
    assert sorted(trained + held) == sorted(line.split() for line in planted_text(400).splitlines())
    assert corpus.tokens == corpus.counts().sum() == 10 * len(trained)


def test_the_cache_follows_content_and_settings(tmp_path, encode):
    file = tmp_path / "a.txt"
    file.write_text("a b C")
    first, stamp = encode(file), file.stat()
    assert encode(file).folder == first.folder
    assert encode(file, tokenizer__name="whitespace").words() == ["C", "a", "b"]

    file.write_text("a b d")
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    changed = encode(file)
    assert changed.words() == ["a", "b", "d"]

    changed.folder.remove(next(iter(changed.parts)))
    assert lines(encode(file)) == [["a", "b", "d"]]
