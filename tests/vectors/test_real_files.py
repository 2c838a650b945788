"""Vector files as people and other tools really save them."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from w2v import Vectors, load_vectors
from w2v.cli import main
from w2v.errors import FormatError, SettingsError
from w2v.vectors.formats import READABLE, write_vectors

ROWS = [[0.5, -1.25, 3.0], [0.125, 2.0, -4.0]]
TEXT = b"cat 0.5 -1.25 3\ndog 0.125 2 -4\n"


def zipped(content, others=()):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("folder/vectors", *others):
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        (name,) = archive.namelist()
        return archive.read(name)


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("vectors.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def saved(matrix, save=np.savetxt, **options):
    save(buffer := io.BytesIO(), matrix, **options)
    return buffer.getvalue()


PACK = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped}
UNPACK = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress, ".zip": unzipped}


@pytest.mark.parametrize("header", [b"", b"2\t3\n"])
@pytest.mark.parametrize("between", [" ", "\t"])
@pytest.mark.parametrize("keys", [["cat", "dog"], ["apollo 11", "new york"]])
def test_a_tab_ends_the_key(read, header, between, keys):
    lines = [f"{key}\t{between.join(map(str, row))}\n" for key, row in zip(keys, ROWS, strict=True)]
    opened = read(header + "".join(lines).encode())
    assert opened.words == keys and opened.matrix.tolist() == ROWS


@pytest.mark.parametrize("first", range(4))
def test_a_header_settles_where_a_key_ends(read, first):
    keys = np.roll(["apollo 11", " ", "", "web 2.0"], first).tolist()
    opened = read(b"4 2\n" + "".join(f"{key} {row}.5 -1\n" for row, key in enumerate(keys)).encode())
    assert opened.words == keys and opened.matrix[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize("row", [1, 2, 3])
@pytest.mark.parametrize(("key", "ending"), [(b" ", b"\n"), (b" ", b""), (b"a b", b"\n"), (b"new york", b"")])
def test_a_space_in_a_binary_key_names_the_row(read, row, key, ending):
    keys = [b"cat", b"dog"]
    keys.insert(row - 1, key)
    numbers = b"AAA?BB\xc0?" if key == b"new york" else b"AAA?BBB?"  # the second would decode as a key
    with pytest.raises(FormatError, match=rf"row {row}(: the key is a space| holds a space)"):
        read(b"3 2\n" + b"".join(key + b" " + numbers + ending for key in keys), format="binary")


@pytest.mark.parametrize(
    "options", [{}, {"fmt": "%.4f"}, {"fmt": "%9.3f"}, {"delimiter": "\t"}, {"header": "2 3", "comments": ""}]
)
def test_numbers_without_keys_are_refused(read, options):
    with pytest.raises(FormatError, match="no key"):
        read(saved(ROWS, **options))


@pytest.mark.parametrize(
    "keys",
    [["17", "-1"], ["007", "0"], ["3.0", "4.0"], ["1604.04661", "1301.3781"], ["0.5", "a"], ["1_2", "3_4"]],
)
def test_keys_that_are_numbers_load(read, keys):
    assert read(TEXT.replace(b"cat", keys[0].encode()).replace(b"dog", keys[1].encode())).words == keys


@pytest.mark.parametrize("ending", PACK)
def test_packed_files_load(read, ending):
    opened = read(PACK[ending](TEXT))
    assert opened.words == ["cat", "dog"] and opened.matrix.tolist() == ROWS
    with pytest.raises(FormatError, match="Cannot read"):
        read(PACK[ending](TEXT)[:-12])


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace(b"\n", b"\r"),
        b"2 3\r" + TEXT.replace(b"\n", b"\r"),
        b'"cat" 0.5 -1.25 3\n"dog" 0.125 2 -4\n',
        b'"V1" "V2" "V3"\r\n"cat" 0.5 -1.25 3\r\n"dog" 0.125 2 -4\r\n',
    ],
)
def test_text_as_old_macs_and_r_save_it_loads(read, content):
    assert read(content).words == ["cat", "dog"] and read(content).matrix.tolist() == ROWS


def test_quotes_stay_unless_every_key_has_them(read):
    assert read(b'"a" 1 2\nb 3 4\n" 5 6\n').words == ['"a"', "b", '"']
    assert read(b'"5\\" disk" 1 2\n"apollo 11" 3 4\n').words == ['5" disk', "apollo 11"]


def test_a_zip_made_on_a_mac_loads(read):
    assert len(read(zipped(TEXT, ["folder/", "folder/.DS_Store", "__MACOSX/folder/._vectors"]))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(TEXT, ["100d.txt"]), "holds 2 files.*100d.txt"),
        (tarred(TEXT), "tar file"),
        (saved(ROWS, np.save), "no keys"),
        (b"\t0.5\t2\n\t1.5\t3\n", "no keys"),
        (b"cat\tabout 0.5\t2\ndog\t1.5\t3\n", "line 1.*'about'"),
        (TEXT.replace(b"\n", b"\r") + b"\n" + TEXT, "carriage return"),
        (b"word\t0\t1\t2\ncat\t0.5\t2\t3\n", "column titles"),
        (b"0\tcat\t0.5\t2\n1\tdog\t1.5\t3\n", "line 1.*'cat', which is not a number"),
        (b'"word" "V1" "V2"\n"1" "cat" 0.5 2\n"7" "dog" 1.5 3\n', "row.names=FALSE"),
        (b"0 cat 0.5 2\n1 dog 1.5 3\n", "index=False"),
        (b"cat\t0.5\t2\ndog\t0.5\t2\t3\n", "line 2.*has 3"),
        (b"cat 0.5\t2\t3\ndog 1.5\t2\t3\n", "tabs and spaces are mixed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_be_misread_is_refused(read, content, message):
    with pytest.raises(FormatError, match=message):
        read(content)


@pytest.mark.parametrize("ending", PACK)
def test_files_are_packed_as_named(vectors, tmp_path, ending):
    vectors.save_word2vec_format(tmp_path / "plain.txt")
    vectors.save_word2vec_format(tmp_path / f"saved.txt{ending}")
    assert main(["export", str(tmp_path / "plain.txt"), str(tmp_path / f"exported.txt{ending}")]) == 0
    for name in ("saved", "exported"):
        content = UNPACK[ending]((tmp_path / f"{name}.txt{ending}").read_bytes())
        assert content == (tmp_path / "plain.txt").read_bytes()


@pytest.mark.parametrize(
    ("name", "format"),
    [("v.txt.lz4", "text"), ("v.tar.gz", "text"), ("v.parquet.xz", "parquet"), ("board.zip", "projector")],
)
def test_a_packing_that_is_not_written_is_refused(vectors, tmp_path, name, format):
    with pytest.raises(SettingsError, match="not packed as"):
        write_vectors(vectors, tmp_path / name, format)


def test_printable_floats_in_a_bin_file_load(tmp_path):
    write_vectors(Vectors(["a"], np.full((1, 5), 0.7)), tmp_path / "v.bin")
    assert load_vectors(tmp_path / "v.bin").matrix.tobytes() == b"333?" * 5


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def matrix_for(data, keys):
    shape = (len(keys), data.draw(st.integers(1, 5)))
    return data.draw(arrays("f", shape, elements=st.floats(-(2**40), 2**40, width=32)))


@pytest.mark.parametrize("format", READABLE)
@seeded
@given(data=st.data(), keys=st.lists(st.text(max_size=4), unique=True, max_size=4))
def test_what_we_write_reads_back(tmp_path_factory, format, data, keys):
    keys = ["first-key", *keys]
    matrix = matrix_for(data, keys)
    ending = "" if format == "parquet" else data.draw(st.sampled_from(["", *PACK]))
    file = tmp_path_factory.getbasetemp() / f"ours.{format[:3]}{ending}"
    skipped = write_vectors(Vectors(keys, matrix), file, format, unwritable="skip", force=True)
    if format == "parquet":
        file.write_bytes(data.draw(st.sampled_from([bytes, *PACK.values()]))(file.read_bytes()))
    # As docs/formats.md says: a key of these formats is one field, and fastText's also ends at a zero.
    separators = " \t\n\r\v\f" + "\0" * (format == "fasttext")
    fits = [format == "parquet" or (key != "" and not set(key) & set(separators)) for key in keys]
    kept = list(np.flatnonzero(fits))
    assert skipped == [key for key, fit in zip(keys, fits, strict=True) if not fit]
    opened = load_vectors(file, data.draw(st.sampled_from([None, format])))
    assert opened.words == [keys[row] for row in kept]
    np.testing.assert_array_equal(opened.matrix, matrix[kept])


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "cp949", "shift_jis"])
@pytest.mark.parametrize("format", ["binary", "text", "glove"])
@seeded
@given(data=st.data())
def test_what_others_write_reads_back(tmp_path_factory, format, encoding, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    letters = 'aZe09.-#"é\u00a0\x85\u3000서울表ソ😀'.encode(encoding, "ignore").decode(encoding)
    key = st.text(letters, min_size=1, max_size=4) | st.integers(0, 999).map(str)
    after_key, between = one_of((b" ", b" "), (b"\t", b" "), (b"\t", b"\t"))
    if format == "text" or (format == "glove" and after_key == b"\t"):
        key |= st.sampled_from(["apollo 11", "new york", "a  b", " ", ""])
    keys = data.draw(st.permutations(["a-plain-key", *data.draw(st.lists(key, unique=True, max_size=4))]))
    matrix = matrix_for(data, keys)
    if format == "binary":
        after_key, ending, rows = b" ", one_of(b"", b"\n"), [row.tobytes() for row in matrix]
    else:
        ending, style = one_of(b"\n", b" \n", b"\r\n", b"\t\n"), one_of(b"%r", b"%.18e")
        rows = [between.join(style % number for number in row) for row in matrix.tolist()]
    content = b"" if format == "glove" else b"%d %d\n" % matrix.shape
    for word, row in zip(keys, rows, strict=True):
        content += word.encode(encoding) + after_key + row + ending
    file = tmp_path_factory.getbasetemp() / ("theirs.bin" if format == "binary" else "theirs")
    file.write_bytes(one_of(bytes, *PACK.values())(content))
    opened = load_vectors(file, encoding=encoding)
    assert opened.words == keys
    np.testing.assert_array_equal(opened.matrix, matrix)


def test_zstandard_is_written_and_read(tmp_path):
    vectors = Vectors(["a", "b"], np.eye(2, 3))
    write_vectors(vectors, tmp_path / "v.txt.zst")
    assert (tmp_path / "v.txt.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    assert load_vectors(tmp_path / "v.txt.zst").matrix.tolist() == vectors.matrix.tolist()
