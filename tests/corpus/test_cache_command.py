"""`w2v cache` lists and removes the cache's entries, and nothing else."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

import w2v
from tests.planted import planted_text
from w2v.cli import main
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources.memory import MemorySource
from w2v.corpus.tokenizers import Tokenizer
from w2v.io.folder import Folder

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def cache(tmp_path, encode):
    (tmp_path / "[red]a.txt").write_text(planted_text(400))
    encode(tmp_path / "[red]a.txt", vocab__max_size=20)
    return Path(encode(tmp_path / "[red]a.txt", vocab__max_size=30).folder.root)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        assert main(["cache", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_list_has_each_entry_with_its_size(cache, command, capsys):
    listed = command(cache)["entries"]
    assert {(entry["tokens"], entry["words"]) for entry in listed} == {(4000, None), (4000, 20), (4000, 30)}
    on_disk = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    assert sum(entry["bytes"] for entry in listed) == on_disk
    assert main(["cache", str(cache)]) == 0
    shown = capsys.readouterr().out
    assert "holds 3 entries" in shown and shown.count("[red]a.txt") == 3


def test_the_default_is_the_workflows_cache(cache, command, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert command()["entries"] == []
    shutil.copytree(cache, tmp_path / "home" / "w2v")
    assert len(command()["entries"]) == 3


def test_clearing_leaves_what_is_not_an_entry(cache, command):
    others = [
        "gpu-self-tests/" + "a" * 32,
        "b" * 32 + "/artifacts/model.bin",
        "c" * 32,
        "d" * 32 + "/manifest.json",
    ]
    for name in [*others, "e" * 32 + "/0123456789ab/train-00000-00000"]:  # the last was never finished
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text("x")
    assert len(command(cache, "--clear")["removed"]) == 4
    assert {file.relative_to(cache).as_posix() for file in cache.rglob("*") if file.is_file()} == set(others)


def test_one_entry_is_removed_by_the_start_of_its_key(cache, command, capsys):
    assert main(["cache", str(cache), "--remove", "tokens-", "--remove", "x"]) == 2
    assert "none of the keys" in capsys.readouterr().err and len(command(cache)["entries"]) == 3
    command(cache, "--remove", "tokens-")
    assert sorted(entry["words"] for entry in command(cache)["entries"]) == [20, 30]


def test_clearing_keeps_a_holdout_that_cannot_be_made_again(tmp_path, command):
    for release in ("format_1", "format_2"):
        shutil.copytree(RELEASED / release / "cache", tmp_path, dirs_exist_ok=True)
    result = command(tmp_path, "--clear")
    (kept,) = result["entries"]
    assert len(result["removed"]) == 5 and kept["key"].startswith("4197b97e")
    assert command(tmp_path, "--remove", kept["key"])["entries"] == [] == list(tmp_path.iterdir())


def test_clearing_keeps_a_released_corpus_whose_shards_were_cut(tmp_path, command, monkeypatch):
    monkeypatch.setattr("w2v.corpus.scan.CHUNK_BYTES", 1000)
    monkeypatch.setattr("w2v.corpus.scan.PART_TOKENS", 1000)
    for version in (2, 3):
        encode_corpus(
            MemorySource([planted_text(400)]), Tokenizer(version=version), Settings(), Folder.at(tmp_path)
        )
    result = command(tmp_path, "--clear")
    assert (len(result["removed"]), len(result["entries"])) == (3, 1)


def test_an_entry_that_cannot_be_read_now_is_left_alone(cache, command):
    with mock.patch.object(Folder, "read_json", side_effect=PermissionError):
        assert command(cache, "--clear")["removed"] == []


@pytest.mark.parametrize(("name", "message"), [("typo", "There is no folder"), ("a.txt", "is a file")])
def test_what_is_no_folder_is_refused(name, message, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("a b")
    assert main(["cache", str(tmp_path / name)]) == 2 and message in capsys.readouterr().err


def test_a_training_whose_corpus_is_removed_says_so(tmp_path, command):
    (tmp_path / "a.txt").write_text(planted_text(400))
    cache = tmp_path / "cache"
    with pytest.raises(OSError, match="was removed from the cache while it was in use"):
        w2v.train(tmp_path / "a.txt", dim=16, cache=cache, on_epoch=lambda *_: command(cache, "--clear"))
