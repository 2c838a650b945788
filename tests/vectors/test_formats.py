import gzip
import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import Vectors, load_vectors
from w2v.errors import FormatError, SettingsError
from w2v.vectors.files import word2vec_reader
from w2v.vectors.formats import write_vectors

NAMES = ["v.bin", "v.txt", "v.vec", "v.glove", "v.parquet", "v.bin.gz", "V.TXT.GZ", "v.glove.gz"]
ROWS = [[0.5, -1.25, 3.0], [0.125, 2.0, -4.0]]
TEXT = b"a 0.5 -1.25 3\nb 0.125 2 -4\n"


def binary(keys, ending=b"\n"):
    rows = (key + b" " + np.array(row, "<f4").tobytes() + ending for key, row in zip(keys, ROWS, strict=True))
    return b"2 3\n" + b"".join(rows)


@pytest.mark.parametrize("name", NAMES)
def test_round_trip_is_exact(vectors, tmp_path, name):
    assert write_vectors(vectors, tmp_path / name) == []
    opened = load_vectors(tmp_path / name)
    assert opened.words == vectors.words
    np.testing.assert_array_equal(opened.matrix, vectors.matrix)
    assert load_vectors(tmp_path / name, limit=3).words == vectors.words[:3]
    assert load_vectors(tmp_path / name, limit=10**6).words == vectors.words
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.lower().endswith(".gz")
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.glove.gz"])
def test_rows_may_straddle_read_blocks(vectors, tmp_path, monkeypatch, name):
    monkeypatch.setattr(word2vec_reader, "_BLOCK_BYTES", 301)
    monkeypatch.setattr(word2vec_reader, "_BLOCK_CELLS", 50)
    write_vectors(vectors, tmp_path / name)
    opened = load_vectors(tmp_path / name)
    assert opened.words == vectors.words
    np.testing.assert_array_equal(opened.matrix, vectors.matrix)


@pytest.mark.parametrize(
    "content",
    [
        binary([b"a", b"b"]),
        binary([b"a", b"b"], ending=b""),
        gzip.compress(binary([b"a", b"b"])),
        TEXT,
        gzip.compress(TEXT),
        TEXT.rstrip(),
        TEXT.replace(b"\n", b" \n"),
        TEXT.replace(b" ", b"  "),
        TEXT.replace(b"0.5", b"+5.0E-01"),
        b"\xef\xbb\xbf" + TEXT,
        b"\xef\xbb\xbf2 3 \r\n" + TEXT.replace(b"\n", b"\r\n"),
        b"\n2 3\n\n" + TEXT.replace(b"\n", b"\n\n"),
    ],
    ids=range(12),
)
def test_files_as_other_tools_save_them(read, content):
    opened = read(content)
    assert opened.words == ["a", "b"] and opened.matrix.tolist() == ROWS


@pytest.mark.parametrize("name", NAMES[:5])
def test_only_ascii_space_separates(tmp_path, name):
    keys = ["a\u00a0b", "\u2009", "\u00a0", "x\u2028y", "\x85", "\x1c", "가" * 33, "#", '"', "1", "nan"]
    write_vectors(Vectors(keys, np.ones((len(keys), 3))), tmp_path / name)
    assert load_vectors(tmp_path / name).words == keys


def test_glove_keys_with_spaces_load(read):
    assert read(TEXT + b". . . 1 2 3\nat name@domain.com 1 2 3\n").words[2:] == [
        ". . .",
        "at name@domain.com",
    ]


def test_keys_cut_inside_a_character(read):
    content = binary([b"a\xed", b"a\xee"])
    with pytest.raises(FormatError, match=r"row 1: the key b'a\\xed'.*backslashreplace"):
        read(content)
    assert read(content, unicode_errors="backslashreplace").words == ["a\\xed", "a\\xee"]


def test_keys_in_another_encoding(read):
    content = "2 2\n서울 1 2\n부산 3 4\n".encode("cp949")
    with pytest.raises(FormatError, match=r"line 2.*--encoding"):
        read(content)
    assert read(content, encoding="cp949").words == ["서울", "부산"]
    with pytest.raises(SettingsError, match="klingon"):
        read(content, encoding="klingon")


def test_a_repeated_key_keeps_its_first_vector(read):
    with pytest.warns(UserWarning, match="repeats 'a'"):
        opened = read(TEXT + b"a 9 9 9\n")
    assert opened.words == ["a", "b"] and opened.matrix.tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"0 3\n", "0 vectors"),
        (b"3 3\n" + TEXT, "gives 3 vectors, but the file holds 2"),
        (b"1 3\n" + TEXT, "holds more"),
        (b"2 2\n" + TEXT, "every key ends in a number.*dim is too small"),
        (b"1 2\na 0.1 abc\n", "'abc', which is not a number"),
        (TEXT + b"c 1 2\n", "line 3 should be a key and 3 numbers"),
        (TEXT + b"c 1 2 3 4\n", "line 3.*has 4"),
        (TEXT + b"c 1,5 2 3\n", "line 3.*'1,5'"),
        (TEXT + b"c 1 nan 3\n", r"row 3 \('c'\) holds NaN"),
        (TEXT + b"c 1 1e99 3\n", "too large"),
        (TEXT.replace(b" ", b","), "neither a word2vec header"),
        (TEXT.decode().encode("utf-16"), "UTF-16"),
        (binary([b"a", b"b"])[:-3], "cut off in row 2"),
        (gzip.compress(TEXT)[:-9], "ended before"),
        (b"1 3\n" + b"\1" * 70_000, "key passes"),
        (pickle.dumps({}), "pickle"),
        (b"PAR1\0\0\0\0", "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_the_cause(read, content, message):
    with pytest.raises(FormatError, match=message) as caught:
        read(content)
    assert "vectors" in str(caught.value).split(": ")[0]


@pytest.mark.parametrize("header", [b"1000000000000 300", b"1000000000 16000", b"2 1000000000000"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("body", [TEXT, binary([b"a", b"b"])[4:]], ids=["text", "binary"])
def test_a_false_header_allocates_nothing(read, header, pack, body):
    tracemalloc.start()
    try:
        with pytest.raises(FormatError):
            read(pack(header + b"\n" + body))
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.glove"])
def test_keys_that_a_format_cannot_hold(tmp_path, name):
    vectors = Vectors(["new york", "ok", "a\nb", "", "a\tb", "fine"], np.arange(12).reshape(6, 2))
    with pytest.raises(FormatError, match=r"4 of the keys.*'new york', 'a\\nb'.*--skip-unwritable"):
        write_vectors(vectors, tmp_path / name)
    assert not list(tmp_path.iterdir())
    assert write_vectors(vectors, tmp_path / name, unwritable="skip") == ["new york", "a\nb", "", "a\tb"]
    opened = load_vectors(tmp_path / name)
    assert opened.words == ["ok", "fine"] and opened.matrix.tolist() == [[2, 3], [10, 11]]


def test_a_file_with_no_rows_is_not_written(tmp_path):
    with pytest.raises(FormatError, match="any of the keys"):
        write_vectors(Vectors(["a b"], np.ones((1, 2))), tmp_path / "v.bin", unwritable="skip")
    assert not list(tmp_path.iterdir())


def test_parquet_holds_any_key_and_the_counts(tmp_path):
    write_vectors(Vectors(["new york", "a\nb"], np.array(ROWS), np.array([2**40, 1])), tmp_path / "v.parquet")
    expected = {"word": ["new york", "a\nb"], "vector": ROWS, "count": [2**40, 1]}
    assert pq.read_table(tmp_path / "v.parquet").to_pydict() == expected
    assert load_vectors(tmp_path / "v.parquet").counts.tolist() == [2**40, 1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["a"]}, "it has text"),
        ({"word": ["a", "b"], "vector": [[1.0], [1.0, 2.0]]}, "one length"),
        ({"word": ["a", None], "vector": ROWS}, "null"),
        ({"word": ["a"], "vector": [[1.0, None]]}, "NaN"),
        ({"word": ["a"], "vector": ["1 2"]}, "not readable"),
    ],
)
def test_other_parquet_files_are_refused(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "v.parquet")
    with pytest.raises(FormatError, match=message):
        load_vectors(tmp_path / "v.parquet")


def test_projector_labels_stay_text_and_in_step(tmp_path):
    keys = ["=1+1", "@a", "-a", '"q', "-5", "a\nb", "a\tb", " ", "서울"]
    matrix = np.arange(18).reshape(9, 2) / 4
    for _ in range(2):
        assert write_vectors(Vectors(keys, matrix), tmp_path / "board", "projector") == []
    lines = (tmp_path / "board/metadata.tsv").read_text(encoding="utf-8").splitlines()
    labels = [line.split("\t")[0] for line in lines]
    assert labels == ["word", "'=1+1", "'@a", "'-a", "'\"q", "-5", "a\\nb", "a\\tb", " ", "서울"]
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "board/vectors.tsv", delimiter="\t"), matrix)
    assert 'tensor_path: "vectors.tsv"' in (tmp_path / "board/projector_config.pbtxt").read_text()
    with pytest.raises(FormatError, match="not replaced"):
        write_vectors(Vectors(keys, matrix), tmp_path, "projector")


@pytest.mark.parametrize(("name", "format"), [("v.xyz", None), ("v.bin", "csv"), ("v.parquet.gz", None)])
def test_an_unclear_format_is_refused(vectors, tmp_path, name, format):
    with pytest.raises(SettingsError, match="format"):
        write_vectors(vectors, tmp_path / name, format)
