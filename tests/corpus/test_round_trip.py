"""However random token lists are saved, the same counts come back."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

LETTERS = {
    "utf-8": "é한😀",
    "utf-8-sig": "é한",
    "utf-16": "é한😀",
    "utf-16-be": "한",
    "latin-1": "éß",
    "cp949": "한글",
}
PACKINGS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": None}


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(
        [("id", "text"), *enumerate(map(" ".join, rows))]
    )
    return text.getvalue()


def json_lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def parquet(column):
    sink = io.BytesIO()
    pq.write_table(pa.table({"id": range(len(column)), "text": column}), sink, row_group_size=2)
    return sink.getvalue()


WRITERS = {
    "lines.txt": lambda rows: "\n".join(map(" ".join, rows)),
    "commas.csv": delimited,
    "semicolons.csv": lambda rows: delimited(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "spreadsheet.tsv": lambda rows: delimited(rows, delimiter="\t"),
    # The lone quotation mark rules out the spreadsheet's reading.
    "unquoted.tsv": lambda rows: "id\ttext\n" + "".join(f'"a"b\t{" ".join(row)}\n' for row in rows),
    "texts.jsonl": lambda rows: json_lines({"id": i, "text": " ".join(row)} for i, row in enumerate(rows)),
    "lists.jsonl": lambda rows: json_lines({"items": row} for row in rows),
    "bare.jsonl": json_lines,
    "array.json": lambda rows: json.dumps([{"text": row} for row in rows], indent=1),
    "texts.parquet": lambda rows: parquet(list(map(" ".join, rows))),
    "lists.parquet": parquet,
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_the_same_counts_come_back(name, packing, data, tmp_path, encode):
    codec = data.draw(st.sampled_from(list(LETTERS)))
    odd = st.sampled_from(["null", "NaN", "007", "1e3", "text", '"', "sep=;", "2020-01-02"])
    token = odd | st.text("aB1\"',;\\#[{" + LETTERS[codec], min_size=1, max_size=4)
    rows = [*data.draw(st.lists(st.lists(token, max_size=6), min_size=1, max_size=8)), ["a", "b"]]
    content = WRITERS[name](rows)
    if isinstance(content, str):
        content = content.replace("\n", data.draw(st.sampled_from(["\n", "\r\n"]))).encode(codec)
    file = tmp_path / (name + packing)
    if packing == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
    else:
        file.write_bytes(PACKINGS[packing](content))
    corpus = encode(file, corpus__encoding=codec, tokenizer__name="whitespace")
    assert dict(zip(corpus.words(), corpus.counts(), strict=True)) == Counter(t for row in rows for t in row)
