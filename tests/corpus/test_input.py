"""Corpora as people really save them."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus.streams import lines
from tests.planted import planted_text
from w2v.config import limits
from w2v.corpus import buckets, scan, vocabulary
from w2v.errors import CorpusError

ROWS = ["The cat, the hat", "고양이\u2029모자 007", 'say "null"; NA', "null", "007"]
LINES = [["the", "cat", "the", "hat"], ["고양이", "모자", "007"], ["say", "null", "na"], ["null"], ["007"]]
TEXT = "\n".join(ROWS) + "\n"
JSONL = "".join(json.dumps({"id": i, "text": row}, ensure_ascii=False) + "\n" for i, row in enumerate(ROWS))


def zipped(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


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
    "hint.csv": ("sep=;\r\n" + table(delimiter=";")).encode("utf-8-sig"),
    "pipes.csv": ("sep=|\r\n" + table(delimiter="|")).encode(),
    "title.csv": ("Sales, May\r\n\r\n" + table()).encode(),
    "padded_title.csv": ("Sales;\r\n" + table(delimiter=";")).encode(),
    "unquoted.tsv": ("id\ttext\n" + "".join(f'"1\t{row}\n' for row in ROWS)).encode(),
    "texts.json": json.dumps(ROWS).encode(),
    "indented.json": "".join(json.dumps({"text": row}, indent=1) for row in ROWS).encode(),
    "text8.zip": zipped({"text8": TEXT}),
    "folder.ZIP": zipped(
        {"a/2.txt": TEXT[17:], "a/1.txt": TEXT[:17], "a/README.md": "x y", "__MACOSX/a/._1.txt": "\0"}
    ),
    "tables.zip": zipped({"a.csv": table()}),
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


def test_utf_16_that_is_valid_utf_8_is_refused(tmp_path, encode):
    (tmp_path / "a.txt").write_bytes("red fox\n".encode("utf-16-le"))
    with pytest.raises(CorpusError, match=r"zero bytes.*corpus\.encoding"):
        encode(tmp_path)


@pytest.mark.parametrize("codec", ["latin-1", "utf-16"])
def test_a_packed_file_is_decoded_as_an_unpacked_one(codec, tmp_path, encode):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress("café owl\n".encode(codec)))
    assert lines(encode(tmp_path, corpus__encoding=codec)) == [["café", "owl"]]


def test_quotation_marks_in_a_tsv_file(tmp_path, encode):
    def read(rows, **changes):
        (tmp_path / "a.tsv").write_text("title\ttext\n" + rows)
        return [" ".join(line) for line in lines(encode(tmp_path, tokenizer__name="whitespace", **changes))]

    three = ["red fox", "blue owl", "grey cat"]
    assert read('"Odd\tred fox\nPlain\tblue owl\nA 5" nail\tgrey cat\n') == three
    assert read('a\t"red fox\nblue ""owl"""\n"b\tc"\tgrey cat\n') == ["red fox", 'blue "owl"', "grey cat"]
    either = 'Plain\tred fox\n"Odd\tblue owl\n5"\tgrey cat\n'
    with pytest.raises(CorpusError, match=r"two ways from line 3.*corpus\.quoting=csv.*corpus\.quoting=none"):
        read(either)
    assert read(either, corpus__quoting="none") == three
    assert read(either, corpus__quoting="csv") == ["red fox", "grey cat"]


def test_other_json_columns_never_matter(tmp_path, encode):
    odd = [
        {"text": "blue owl", "lang": "en"},
        {"pad": [1, {}], "Text": "grey cat"},
        {"pad": 1},
        {"text": 1984},
    ]
    rows = [{"text": "red fox", "pad": "x" * 1000}] * 11_000 + odd
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    corpus = encode(tmp_path)
    assert lines(corpus) == [["red", "fox"]] * 11_000 + [["blue", "owl"], ["grey", "cat"], ["1984"]]
    assert corpus.rows == 11_004


@pytest.mark.parametrize("block", [1, 1 << 20])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"text": "a b"}\n{"text": NaN}\n{"text": 1984}\n', [["a", "b"], ["1984"]]),
        ('{"id": 1, "n": 2}\n{"id": 2, "text": "a b"}\n', [["a", "b"]]),
        ('{"items": [1, 2]}\n{"items": [1, "a7"]}\n', [["1", "2"], ["1", "a7"]]),
        ('{"items": ["2020-01-02", "2020-01-03"]}\n' * 2, [["2020-01-02", "2020-01-03"]] * 2),
        ('["a", "B"]\n[]\n["c", 7]\n', [["a", "B"], ["c", "7"]]),
        ('{"text": "a b"}\nnull\n{"text": "c"}\n', [["a", "b"], ["c"]]),
        ('{"items": [1, 2]}\n{"items": ["007", 3.0]}\n', [["1", "2"], ["007", "3"]]),
        ('{"text": "a b"}\n{"text": "c"} null\n', [["a", "b"], ["c"]]),
        ('["a", "B"]', [["a", "B"]]),
        ('[\n["a", "B"],\n["c"]\n]', [["a", "B"], ["c"]]),
    ],
)
def test_json_values_are_read_as_written(content, expected, block, tmp_path, encode, monkeypatch):
    monkeypatch.setattr("w2v.corpus.sources.json_rows.BLOCK", block)
    (tmp_path / "a.jsonl").write_text(content)
    assert lines(encode(tmp_path)) == expected


@pytest.mark.filterwarnings("error")
def test_lists_of_sentences_are_keys_with_a_warning(tmp_path, encode):
    (tmp_path / "a.jsonl").write_text('{"text": ["red fox", "blue owl"]}')
    with pytest.warns(UserWarning, match="look like sentences.*'red fox'"):
        assert lines(encode(tmp_path)) == [["red fox", "blue owl"]]
    (tmp_path / "a.jsonl").write_text('{"text": ["new york", "is", "big"]}')
    encode(tmp_path)


def test_files_of_texts_and_of_lists_do_not_mix(tmp_path, encode):
    (tmp_path / "a.jsonl").write_text('{"text": "a b"}')
    (tmp_path / "b.jsonl").write_text('{"text": ["a", "b"]}')
    with pytest.raises(CorpusError, match="mixes texts with lists"):
        encode(tmp_path)


def test_a_saved_huggingface_dataset_and_its_splits(tmp_path, encode):
    import datasets

    splits = {"train": ROWS[:2], "test": ROWS[2:]}
    tables = {name: datasets.Dataset.from_dict({"text": rows, "n": rows}) for name, rows in splits.items()}
    datasets.DatasetDict(tables).save_to_disk(tmp_path, num_shards={"train": 2, "test": 1})
    assert lines(encode(tmp_path)) == lines(encode(tmp_path / "train")) == LINES[:2]
    assert lines(encode(tmp_path, corpus__split="train+test")) == LINES
    with pytest.raises(CorpusError, match=r"splits \['train', 'test'\]"):
        encode(tmp_path, corpus__split="dev")


@pytest.mark.parametrize(
    ("name", "codec", "end", "parts"),
    [
        ("a.txt", "utf-8-sig", "\r\n", 8),
        ("a.txt", "cp949", "\r", 8),
        ("a.txt", "utf-8", " ", 8),
        ("a.jsonl", "utf-8", "\n", 8),
        ("a.txt", "utf-16", "\n", 1),
        ("indented.json", "utf-8", "\n", 1),
    ],
)
def test_one_large_file_is_shared_among_tasks(name, codec, end, parts, tmp_path, encode, monkeypatch):
    monkeypatch.setattr("w2v.corpus.sources.columns.SHARD_BYTES", (100, 1 << 20), raising=False)
    rows = expected = [f"한국 w{number} 말" for number in range(500)]
    if "json" in name:
        rows = [json.dumps({"body": row}, indent=None if parts > 1 else 1) for row in rows]
    (tmp_path / name).write_bytes((end.join(rows) + end).encode(codec))
    corpus = encode(tmp_path, corpus__encoding=codec)
    assert len(corpus.parts) == parts
    assert end.join(map(" ".join, lines(corpus))) == end.join(expected)


def test_reading_files_leaves_the_process_as_it_was(tmp_path):
    names = ["clean.txt", "clean.jsonl", "clean.csv", "large.parquet"]
    for name in names:
        (tmp_path / name).write_bytes(FILES[name])
    script = """if True:
        import os, sys
        from w2v.config.groups import CorpusSettings
        from w2v.corpus.sources import open_source
        before = dict(os.environ)
        for name in sys.argv[1:]:
            assert list(open_source(CorpusSettings(source="local", path=name)).shards()[0].rows())
        assert "datasets" not in sys.modules and os.environ == before
    """
    subprocess.run([sys.executable, "-c", script, *(tmp_path / name for name in names)], check=True)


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
    with pytest.raises(CorpusError, match=r"'notes\.md'.*corpus\.format"):
        encode(tmp_path)
    assert len(lines(encode(tmp_path / "**/*.md", corpus__format="text"))[0]) == 6


@pytest.mark.parametrize(
    ("name", "content", "changes", "message"),
    [
        ("a.txt", b"", {}, "0 rows and 0 tokens.*min_count=1"),
        ("a.txt", b"a b c", {"vocab__min_count": 5}, "1 rows and 3 tokens.*min_count=5"),
        ("a.txt", b"a\nb\na\n", {}, "No line"),
        ("a.txt", b"a b " + b"x" * 70_000, {}, "70,000 bytes; the limit is 65,536"),
        ("a.txt", b"a b", {"corpus__split": "test"}, r"splits \['train'\]"),
        ("a.txt", b"a b", {"corpus__split": "train[:10%]"}, r"splits \['train'\].*Slices"),
        ("a.zip", b"not packed", {}, r"Cannot read.*a\.zip"),
        ("a.zip", zipped({"a.docx": "a b"}), {}, r"a\.docx may hold text"),
        ("a.csv", b'id,text\n1,a b\n2,"Odd\n3,c d\n', {}, r"line 3.*corpus\.quoting=none"),
        ("a.csv", b"text,text\na b,c d\n", {}, "2 columns named 'text'"),
        ("a.csv", b"part,line\ntext,a b\nc d,e f\n", {}, "no column 'text'.*'part', 'line'"),
        ("a.tsv", b'id\ttext\n1\t"a\nb"\n2\t"cut', {}, r"line 4.*corpus\.quoting=none"),
        ("a.jsonl", b'{"text": "a b"}\n\n{"text": a}\n', {}, r"a\.jsonl: line 3"),
        ("a.jsonl", b'{"text": "a b"}\n{"text": {"c": "d"}}\n', {}, "Row 2 of.*not {'c'"),
        ("a.jsonl", b'{"text": "a b"}\n{"text": ["c"]}\n', {}, "Row 2 of.*mixes"),
        ("a.jsonl", b'{"text": ["a", "b"]}\n{"text": [0.5]}\n', {}, "Row 2 of.*0.5"),
        ("a.jsonl", b'{"text": "a b"}\n{"text": "\\ud83d"}\n', {}, "Row 2 of.*surrogate"),
        ("a.txt", b"a b", {"corpus__path": "nowhere/b.txt"}, "names no corpus file.*holds"),
        ("a.txt.gz", b"not packed", {}, r"Cannot read.*a\.txt\.gz"),
        ("a.txt.gz", gzip.compress(b"")[:10] + b"\xff" * 40, {}, r"Cannot read.*a\.txt\.gz"),
        ("a.txt.xz", b"not packed at all", {}, r"Cannot read.*a\.txt\.xz"),
        ("a.txt", b"a b", {"corpus__source": "hub", "corpus__path": "."}, "local folder.*corpus=local"),
        ("a.md", b"a b", {}, r"corpus\.format"),
        ("a.csv", table().encode(), {"corpus__column": "body"}, "no column 'body'.*'id', 'text'"),
        ("a.csv", b"a sentence\nand another\n", {}, "'a sentence'.*corpus.header=true"),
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
    with pytest.raises(CorpusError, match="past the limit of 100 bytes"):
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
    monkeypatch.setattr(scan, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(scan, "PART_TOKENS", 3000)
    (tmp_path / "a.txt").write_text("a " * 10_000 + "x y " * 50)
    corpus = encode(tmp_path)
    assert lines(corpus) == [["a"] * 10_000 + ["x", "y"] * 50]
    assert max(corpus.parts.values()) < 3600


def test_counting_in_many_tasks_matches_a_counter(tmp_path, encode, monkeypatch):
    for module, name in ((scan, "CHUNK_BYTES"), (scan, "PART_TOKENS"), (buckets, "ROWS_AT_ONCE")):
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


@pytest.mark.parametrize("form", [" ".join, list])
def test_a_share_of_one_very_long_row_is_held_out(form, tmp_path, encode):
    tokens = [f"w{number % 997}" for number in range(100_000)]
    (tmp_path / "a.parquet").write_bytes(parquet([form(tokens), None, form(["w1", "w2"])]))
    corpus = encode(tmp_path, corpus__holdout=0.2)
    trained, held = (
        Counter(w for line in lines(corpus, ids) for w in line) for ids in (None, corpus.heldout_ids())
    )
    assert 10_000 < held.total() < 30_000 and corpus.rows == 3
    assert trained + held == Counter([*tokens, "w1", "w2"])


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


@pytest.mark.parametrize("absent", [{}, {"text": None}, {"text": ""}], ids=str)
@pytest.mark.parametrize("rows", [10, 40_000], ids=["one block", "several tasks"])
def test_a_json_key_that_changes_part_way_is_refused_and_the_advice_works(rows, absent, tmp_path, encode):
    file = tmp_path / "a.jsonl"
    early, late = {"id": "x1", "text": "a b " * 8}, {"id": "x2", **absent, "content": "c d " * 8}
    both = json.dumps(early | {"content": late["content"]})
    file.write_text(f"{both}\n" + f"{json.dumps(early)}\n" * rows + f"{json.dumps(late)}\n" * rows)
    with pytest.raises(CorpusError, match=r"a\.jsonl.*corpus\.column=text\+content"):
        encode(file)
    assert encode(file, corpus__column="text+content").counts().tolist() == [8 * (rows + 1)] * 4


def test_a_json_row_that_only_lacks_its_text_is_empty(tmp_path, encode):
    (tmp_path / "a.jsonl").write_text('{"title": "no body here"}\n{"title": "A", "text": "a b"}\n')
    assert lines(encode(tmp_path / "a.jsonl")) == [["a", "b"]]
