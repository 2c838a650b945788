import os
import stat
from pathlib import Path

import pytest

import w2v
from w2v.cli import main
from w2v.io.atomic import new_file

OUTPUTS = [
    "export {} out.bin",
    "export {} out.txt.gz",
    "export {} out.parquet",
    "export {} out.ft --format fasttext",
    "export {} out --format projector",
    "neighbors {} out.csv",
    "neighbors {} out.parquet",
]


@pytest.fixture(autouse=True)
def sources(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    model.save("run/model")
    model.wv.save_word2vec_format("source.txt")
    yield
    os.umask(umask)


def modes(path):
    """The modes of a file, or of a folder and its files."""
    return [stat.S_IMODE(entry.stat().st_mode) for entry in (Path(path), *sorted(Path(path).glob("*")))]


@pytest.mark.parametrize("command", OUTPUTS)
def test_a_replaced_output_keeps_its_mode(command):
    arguments = command.format("run").split()
    output = Path(arguments[2])
    assert main(arguments) == 0
    assert set(modes(output)) <= {0o644, 0o755}
    for entry in (output, *output.glob("*")):
        entry.chmod(0o750 if entry.is_dir() else 0o600)
    before = modes(output)
    assert main(arguments) == 0
    assert modes(output) == before


@pytest.mark.parametrize("command", OUTPUTS)
@pytest.mark.parametrize(
    ("source", "closed"), [("source.txt", "source.txt"), ("run", "run"), ("run", "run/model/vocabulary.json")]
)
def test_what_comes_from_a_private_source_is_private(command, source, closed):
    arguments = command.format(source).split()
    assert main(arguments) == 0  # an earlier output that all can read does not open the new one
    os.chmod(closed, 0o700)
    assert main(arguments) == 0
    assert set(modes(arguments[2])) <= {0o600, 0o700}


def test_python_keeps_copies_private():
    os.chmod("source.txt", 0o600)
    w2v.Model.from_vectors(w2v.load_vectors("source.txt")).save("copy")
    w2v.load("copy").vectors(center=True).save_word2vec_format("again.txt")
    assert modes("copy") + modes("again.txt") == [0o700, 0o600, 0o600, 0o600, 0o600]


def test_private_labels_make_the_neighbours_private():
    Path("names.csv").write_text("king,Henry\n")
    os.chmod("names.csv", 0o600)
    assert main(["neighbors", "run", "out.csv", "--labels", "names.csv"]) == 0
    assert modes("out.csv") == [0o600]


def test_nobody_else_can_reach_a_file_that_is_being_written():
    with new_file(Path("source.txt")) as draft:
        draft.write_text("secret")
        assert modes(draft.parent)[0] == 0o700


def test_the_old_mode_wins_over_the_umask_but_not_over_the_writer():
    for umask, expected in ((0o077, 0o644), (0o022, 0o600)):
        os.umask(umask)
        with new_file(Path("source.txt")) as draft:
            draft.touch(0o600)
        assert modes("source.txt") == [expected]
