"""Input that is past a limit is refused before it has cost much memory or time."""

import gzip
import tracemalloc
import unicodedata

import pytest

from w2v.config import limits
from w2v.errors import CorpusError


@pytest.mark.parametrize(("name", "start"), [("a.txt", ""), ("a.jsonl", '{"text": "'), ("a.csv", "text\n")])
def test_a_long_line_is_refused_before_it_is_read(name, start, tmp_path, encode, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1 << 20)
    file = tmp_path / f"{name}.gz"
    file.write_bytes(gzip.compress(start.encode() + b"a b " * (1 << 24), 1))
    with pytest.raises(CorpusError):  # this does the imports
        encode(file)
    tracemalloc.start()
    try:
        with pytest.raises(CorpusError, match=rf"{name}\.gz.*limit of 1,048,576 bytes"):
            encode(file)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


def test_text_without_white_space_is_refused_before_it_is_tokenized(tmp_path, encode):
    (tmp_path / "a.txt").write_text("a,b," * 3_000_000)
    with pytest.raises(CorpusError, match=r"no white space.*limit is 8,388,608"):
        encode(tmp_path / "a.txt")


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0301\u00ad\u0316\u00ad", "\u0f73"])
def test_a_long_run_of_marks_is_never_normalized(marks, tmp_path, encode, monkeypatch):
    def normalize(form, text, real=unicodedata.normalize):
        assert len(text) < 1000 or "\u00ad" in text  # a soft hyphen ends a run, until it is removed
        return real(form, text)

    monkeypatch.setattr(unicodedata, "normalize", normalize)
    (tmp_path / "a.txt").write_text(f"some text{marks * 20_000} more")
    with pytest.raises(CorpusError, match="over 256 combining marks"):
        encode(tmp_path / "a.txt")


def test_deep_json_names_its_file_line_and_limit(tmp_path, encode):
    (tmp_path / "a.jsonl").write_text(
        '{"text": "a b"}\n{"text": "c", "x": ' + "[" * 100_000 + "]" * 100_000 + "}\n"
    )
    with pytest.raises(CorpusError, match=r"a\.jsonl: line 2 .*nested too deeply; the limit is"):
        encode(tmp_path / "a.jsonl")
