"""Which files of a folder are the corpus."""

import pytest

from tests.corpus.streams import lines
from tests.corpus.test_input import zipped
from w2v.config.options import settings_from
from w2v.corpus.mappers import map_here
from w2v.errors import CorpusError
from w2v.inputs import Inputs
from w2v.io.folder import Folder

STRAYS = {
    "_SUCCESS": "done",
    "README.md": "about this",
    "LICENSE": "free",
    "Makefile": "all: data",
    "metadata.json": '{"name": "news"}',
    "CHANGELOG.md": "first release",
    "fetch.py": "import os",
    "cover.jpg": "large" * 1000,
    "Thumbs.db": "\0\1" * 1000,
    ".DS_Store": "\0",
    "empty.csv": "",
    "dataset-metadata.json": "{}",
    "stats.json": '{\n "rows": 1\n}',
    "CODE_OF_CONDUCT.md": "be kind",
    "download.log": "200 OK",
    "a.txt~": "an older draft",
    "a.txt:Zone.Identifier": "[ZoneTransfer]",
    "a.tar.gz": "packed",
    "paper.pdf": "%PDF",
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def first_words(corpus):
    return sorted(line[0] for line in lines(corpus))


def test_all_the_text_below_a_folder_is_read_once(tmp_path, encode):
    folder = fill(tmp_path / "site", {"a.txt": "a x", "_posts/b.txt": "b x", "_index.txt": "c x"})
    (folder / "linked").symlink_to(fill(tmp_path / "elsewhere", {"d.txt": "d x"}))
    (folder / "_posts" / "loop").symlink_to(folder)
    (folder / "more.zip").write_bytes(zipped({"e.txt": "e x", "a.txt": "a x", "__MACOSX/e.txt": "junk"}))
    fill(folder, {".git/HEAD": "ref x", "_temporary/0/part-0": "half written"})
    assert first_words(encode(folder)) == list("abcde")


def test_stray_files_do_not_get_a_folder_refused(tmp_path, encode):
    assert first_words(encode(fill(tmp_path, {"a.txt": "a x"} | STRAYS))) == ["a"]


@pytest.mark.parametrize("name", ["_posts/b.txt", "linked/b.txt", "2024.zip"])
def test_a_small_part_of_a_folder_is_not_skipped(name, tmp_path, encode):
    folder = fill(tmp_path / "site", {"2023/b.txt": "a x", "long.txt": "c x " * 1000})
    if name.startswith("linked"):
        (folder / "linked").symlink_to(fill(tmp_path / "elsewhere", {"b.txt": "b x"}))
    elif name.endswith(".zip"):  # its member has the name and the size of another file
        (folder / name).write_bytes(zipped({"2024/b.txt": "b x"}))
    else:
        fill(folder, {name: "b x"})
    assert first_words(encode(folder)) == list("abc")


@pytest.mark.parametrize("name", ["b.sqlite", "b.yaml", "metadata.jsonl", "_data.json"])
def test_a_side_file_that_outweighs_the_corpus_is_named(name, tmp_path, encode):
    with pytest.raises(CorpusError, match=f"{name} may hold text"):
        encode(fill(tmp_path, {"a.txt": "a x", name: "\0b x" * 100_000}))


def test_a_folder_of_programs_can_be_the_corpus(tmp_path, encode):
    assert first_words(encode(fill(tmp_path, {"a.py": "import os"}), corpus__format="text")) == ["import"]


@pytest.mark.parametrize("name", ["_posts.md", "b.md", "b.html", "b.jsonl", "b.docx"])
def test_a_small_file_of_other_text_is_named_and_the_advice_works(name, tmp_path, encode):
    fill(tmp_path, {"a.txt": "a x " * 1000, name: "b x"})
    with pytest.raises(CorpusError, match=f"{name}.*glob"):
        encode(tmp_path)
    assert first_words(encode(tmp_path / "**/*.txt")) == ["a"]
    if name == "b.md":
        assert first_words(encode(tmp_path, corpus__format="text")) == ["a", "b"]


def test_a_run_of_version_2_finds_the_files_that_it_began_with(tmp_path):
    def key():
        return Inputs.open(settings_from({}, str(tmp_path)), rules_version=2).corpus_key()

    fill(tmp_path, {"a.txt": "a x " * 100})
    before = key()
    fill(tmp_path, {"_posts/b.txt": "b x", "c.md": "c x"})
    assert key() == before


@pytest.mark.parametrize("options", [{}, {"kind": "events"}])
def test_a_file_that_is_replaced_after_it_was_hashed_is_not_cached(options, tmp_path):
    file = fill(tmp_path, {"a.txt": "user,item\nu,old\nu,text\nu,here\n"}) / "a.txt"
    inputs = Inputs.open(settings_from(options | {"min_count": 1}, str(file)))
    inputs.corpus_key()
    file.write_text("user,item\nu,new\nu,words\nu,there\n")
    with pytest.raises(CorpusError, match=r"a\.txt changed while"):
        inputs.encode(Folder.at(tmp_path / "cache"), map_here, print)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
