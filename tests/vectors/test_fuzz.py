import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from w2v import Vectors, load_vectors
from w2v.errors import FormatError
from w2v.vectors.formats import READABLE, write_vectors

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats", "error::RuntimeWarning")

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
pieces = st.sampled_from(
    [b" ", b"\n", b"\r", b"\t", b"\0", b"1", b"2 2\n", b"-.5", b"nan", b"e9", b"a", b"\xed"]
)
noise = st.lists(pieces | st.binary(max_size=5), max_size=30).map(b"".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    vectors = Vectors(["the", "서울", "x"], np.random.default_rng(0).standard_normal((3, 4)), np.arange(3))
    for format in READABLE:
        write_vectors(vectors, folder / format, format)
    return folder


def loads_or_is_refused(folder, content, format=None):
    (folder / "case").write_bytes(content)
    try:
        vectors = load_vectors(folder / "case", format)
    except FormatError as error:
        assert str(folder / "case") in str(error)
    else:
        assert len(set(vectors.words)) == len(vectors.matrix) > 0
        assert np.isfinite(vectors.most_similar(vectors.words[0], topn=None)).all()


@seeded
@given(content=noise, format=st.sampled_from([None, *READABLE]))
def test_any_bytes(folder, content, format):
    loads_or_is_refused(folder, content, format)


@seeded
@given(rows=st.integers(0, 3) | st.integers(0, 10**20), dim=st.integers(0, 3) | st.integers(0), body=noise)
def test_any_header(folder, rows, dim, body):
    loads_or_is_refused(folder, gzip.compress(b"%d %d\n%b" % (rows, dim, body)))


@pytest.mark.parametrize("format", READABLE)
@seeded
@given(data=st.data(), zipped=st.booleans())
def test_damaged_files(folder, format, data, zipped):
    content = (folder / format).read_bytes()
    content = bytearray(gzip.compress(content, mtime=0) if zipped and format != "parquet" else content)
    for _ in range(data.draw(st.integers(1, 3))):
        at, patch = data.draw(st.integers(0, len(content))), data.draw(pieces | st.binary(max_size=3))
        content[at : at + data.draw(st.sampled_from([len(patch), 0, 1, 10_000]))] = patch
    loads_or_is_refused(folder, bytes(content))
