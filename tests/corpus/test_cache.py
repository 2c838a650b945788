"""A damaged cache is rebuilt, and a task may be run twice."""

import json
from pathlib import Path

import pytest

import w2v
from tests.corpus.streams import lines
from tests.planted import planted_text

DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 8 * 4],
    "zeros": lambda data: bytes(len(data)),
    "zeros at the end": lambda data: data[:-5000].ljust(len(data), b"\0"),
    "other JSON": lambda data: b'{"parts": []}',
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text(planted_text(400))
    return tmp_path / "a.txt"


@pytest.mark.parametrize("digest", [True, False], ids=["digest", "released"])
@pytest.mark.parametrize(
    "part", ["../manifest.json", "vocabulary.arrow", "train-00000-00000", "heldout-00000-00000"]
)
def test_any_damaged_part_is_rebuilt(part, digest, file, encode):
    corpus = encode(file, corpus__holdout=0.1)
    expected = lines(corpus), lines(corpus, corpus.heldout_ids())
    for damage in DAMAGE.values():
        folder = Path(corpus.folder.path)
        if not digest:
            (folder.parent / "manifest.json").write_text(json.dumps(corpus.to_json()))
        assert encode(file, corpus__holdout=0.1).folder == corpus.folder
        (folder / part).write_bytes(damage((folder / part).read_bytes()))
        corpus = encode(file, corpus__holdout=0.1)
        assert (lines(corpus), lines(corpus, corpus.heldout_ids())) == expected


@pytest.mark.parametrize(
    ("part", "old", "new"), [("vocabulary.arrow", b"w1", b"x1"), ("../manifest.json", b": 400,", b": 401,")]
)
def test_one_changed_byte_is_noticed(part, old, new, file, encode):
    first = encode(file)
    damaged = Path(first.folder.path, part)
    damaged.write_bytes(damaged.read_bytes().replace(old, new, 1))
    assert encode(file).folder != first.folder


def test_of_a_long_stream_only_the_ends_are_read(file, encode, monkeypatch):
    monkeypatch.setattr("w2v.corpus.manifest.CHECKED_BYTES", 5000)
    first = encode(file)
    part = Path(first.folder.path, "train-00000-00000")
    part.write_bytes(b"\1" + part.read_bytes()[1:])
    assert encode(file).folder == first.folder
    part.write_bytes(DAMAGE["zeros at the end"](part.read_bytes()))
    assert encode(file).folder != first.folder


def test_every_task_may_run_again_after_it_finished(file, encode):
    def twice(_stage, function, items):
        results = list(map(function, items))
        assert list(map(function, items)) == results
        return results

    assert lines(encode(file, twice)) == [line.split() for line in planted_text(400).splitlines()]


@pytest.mark.parametrize(("mode", "is_private"), [(0o600, True), (0o644, False)])
def test_the_cache_and_the_model_are_as_private_as_the_corpus(mode, is_private, tmp_path):
    (tmp_path / "log.csv").write_text(
        "user,item,time\n" + "".join(f"{n % 9},{n % 7},{n}\n" for n in range(99))
    )
    (tmp_path / "log.csv").chmod(mode)
    model = w2v.train(tmp_path / "log.csv", kind="events", dim=4, cache=tmp_path / "cache")
    model.save(tmp_path / "model")
    outputs = [*(tmp_path / "cache").iterdir(), tmp_path / "model"]
    assert [not output.stat().st_mode & 0o077 for output in outputs] == [is_private] * 5


def test_a_private_earlier_model_leaves_the_tokens_of_a_public_corpus_open(file, tmp_path):
    w2v.train(file, dim=16, epochs=1).save(tmp_path / "model")
    (tmp_path / "model").chmod(0o700)
    w2v.train(file, init=tmp_path / "model", epochs=1, cache=tmp_path / "cache")
    encoded, tokens = sorted((tmp_path / "cache").iterdir())
    assert tokens.stat().st_mode & 0o077 and not encoded.stat().st_mode & 0o077
