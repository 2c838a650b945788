"""Text corpora in the shapes in which they are published."""

import io
import json
import os
import tarfile
import threading

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Dataset

import w2v
from tests.corpus.streams import advice_on, lines, sequences
from w2v.errors import CorpusError

TEXTS = ["아 더빙 진짜", "red fox"]
LINES = sorted(text.split() for text in TEXTS)
REVIEWS = 'id\tdocument\tlabel\n9976970\t아 더빙.. 진짜\t0\n3819312\t"red" fox\t1\n'
JSON_LINES = "".join(json.dumps({"id": "12", "url": "https://a.b", "text": text}) + "\n" for text in TEXTS)


def read(data, **options):
    return sequences(data, kind="text", **options)[0]


@pytest.mark.parametrize("name", ["ratings.txt", "ratings", "ratings.dat"])
@pytest.mark.parametrize("column", ["document", 1])
def test_a_column_is_read_from_a_table_with_any_ending(name, column, saved_as):
    assert read(saved_as(name, REVIEWS), column=column) == LINES


def test_a_table_in_a_text_file_is_not_trained_as_prose(saved_as):
    file = saved_as("ratings.txt", REVIEWS)
    with pytest.raises(CorpusError, match=r"corpus\.column to one of: 'id', 'document', 'label'"):
        read(file)
    assert ["id", "document", "label"] in read(file, **advice_on(file, kind="text"))
    with pytest.raises(CorpusError, match=r"plain text.*corpus\.column=document"):
        read(file, format="text", column="document")


@pytest.mark.parametrize("first", ["Well,yes", "text", "[1] and", "{curly} braces", "<doc> is a tag"])
def test_prose_stays_prose(first, saved_as):
    assert len(read(saved_as("a.txt", f"{first}\nred fox\nblue owl\n"), column="text")) == 3


def test_a_table_without_a_header_gets_advice_that_reads_every_row(saved_as):
    file = saved_as("news.csv", '"3","Stocks","아 더빙, 진짜"\n"4","Fox","red fox"\n')
    assert read(file, **advice_on(file, "has no header", kind="text")) == LINES
    words = saved_as("words.csv", "spam,아 더빙 진짜\nham,red fox\n")
    assert advice_on(words, "first row", kind="text", column=1) == {"header": True}
    assert read(words, column=1, header=False) == LINES


@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES,
        "".join(f'<doc id="12" url="https://a.b?curid=12" title="T">\n{text}\n\n</doc>\n' for text in TEXTS),
    ],
    ids=["json", "tags"],
)
def test_wikiextractors_output_gives_the_articles_text(content, saved_as):
    assert read(saved_as("text/AA/wiki_00", content).parents[1]) == LINES


@pytest.mark.parametrize("form", [str, lambda path: path])
def test_a_list_of_file_names_is_named(form, saved_as):
    names = [form(saved_as(f"part {number}.txt", "red fox\n")) for number in range(3)]
    with pytest.raises(CorpusError, match=r"list of file names.*folder or a glob"):
        w2v.train(names, min_count=1)


def test_a_datasets_transform_is_applied():
    dataset = Dataset.from_dict({"text": ["old text", "old words"], "number": [0, 1]})
    dataset.set_transform(lambda batch: {"text": [TEXTS[number] for number in batch["number"]]})
    assert read(dataset) == LINES


def test_zstandard_is_read_and_a_packed_copy_is_not_read_twice(saved_as):
    file = saved_as("pile/a.jsonl.zst", pa.compress(JSON_LINES.encode(), "zstd", asbytes=True))
    assert read(file) == LINES
    saved_as("pile/a.jsonl", JSON_LINES)
    assert read(file.parent) == LINES
    with pytest.raises(CorpusError, match=r"Cannot read.*cut\.jsonl\.zst"):
        read(saved_as("cut.jsonl.zst", file.read_bytes()[:-5]))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[JSON_LINES.encode()], daemon=True).start()
    assert read(pipe) == LINES


def test_a_glob_within_a_folder_whose_name_has_brackets(saved_as):
    assert read(saved_as("[2024] work/a.txt", "\n".join(TEXTS)).with_name("*.txt")) == LINES


def tar_of(content):
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w:gz") as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return sink.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tar.gz", tar_of(b"red fox\n")),
        (
            "a.conllu",
            "# sent_id = "
            "1\n1\tRed\tred\tADJ\tJJ\t_\t2\tamod\t_\t_\n2\tfox\tfox\tNOUN\tNN\t_\t0\troot\t_\t_\n",
        ),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\nRed fox\n\n2\n00:00:03,000 --> 00:00:04,000\nBlue owl\n",
        ),
        ("a.xml", "<corpus>\n<s>Red fox</s>\n</corpus>\n"),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_archives_and_markup_are_not_advised_to_be_read_as_text(name, content, saved_as):
    with pytest.raises(CorpusError, match=r"Unpack|Extract the text") as caught:
        read(saved_as(name, content))
    assert "format" not in str(caught.value).replace("test_archives", "")


@pytest.mark.parametrize(("name", "top", "line"), [("a.txt", b"", "50,001"), ("a.csv", b"text\n", "50,002")])
def test_a_cut_character_is_named_by_its_line_and_can_be_passed_over(name, top, line, saved_as):
    file = saved_as(name, top + b"red fox\n" * 50_000 + "아 더빙 진짜요".encode()[:-1] + b"\n")
    advice = advice_on(file, f"line {line}", kind="text")
    assert read(file, **advice)[-1] == LINES[-1]


def test_a_nested_field_is_a_column(tmp_path, saved_as):
    rows = [{"translation": {"de": "nein danke", "en": text}} for text in TEXTS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    Dataset.from_list(rows).save_to_disk(tmp_path / "saved")
    files = tmp_path / "a.parquet", tmp_path / "saved", saved_as("a.jsonl", "\n".join(map(json.dumps, rows)))
    for corpus in (*files, rows, pd.DataFrame(rows), pa.Table.from_pylist(rows), Dataset.from_list(rows)):
        assert read(corpus, column="translation.en") == LINES


def test_a_number_among_texts_is_a_text():
    assert read(pd.Series(["a text", 1984])) == [["1984"], ["a", "text"]]


@pytest.mark.parametrize(
    ("ending", "content"), [("jsonl", JSON_LINES), ("csv", "text\n" + "\n".join(TEXTS))], ids=["json", "csv"]
)
def test_small_files_share_a_task(ending, content, tmp_path, saved_as, encode):
    for number in range(50):
        saved_as(f"{number}.{ending}", content)
    corpus = encode(tmp_path)
    assert len(corpus.parts) == 1 and len(lines(corpus)) == 100


def test_lists_that_were_saved_as_text_are_named(tmp_path):
    pd.DataFrame({"items": [["SKU-A1", "SKU-B2"], ["SKU-B2", "SKU-C3"]]}).to_csv(tmp_path / "a.csv")
    for corpus in (tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")):
        with pytest.raises(CorpusError, match=r"lists that were saved as text.*SKU-A1"):
            read(corpus, column="items")
    assert read(["[1, 2]", "['red', 'fox']"]) == [["1", "2"], ["red", "fox"]]
