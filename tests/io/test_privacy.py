import os
import stat

import pytest

import w2v
from w2v.io.privacy import keep_private


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "expected"),
    [(0o755, 0o644, 0o664), (0o755, 0o600, 0o600), (0o700, 0o644, 0o600), (0o755, 0o640, 0o660)],
)
def test_an_output_is_closed_to_those_who_cannot_read_its_source(tmp_path, folder_mode, file_mode, expected):
    source, link, output = tmp_path / "logs/log.csv", tmp_path / "link", tmp_path / "output"
    source.parent.mkdir()
    source.touch()
    link.symlink_to(source)
    output.touch()
    for path, wanted in ((source, file_mode), (source.parent, folder_mode), (output, 0o664)):
        path.chmod(wanted)
    keep_private(output, [link])
    assert mode(output) == expected


def test_a_closed_folder_that_holds_both_changes_no_mode(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "source").touch()
    (tmp_path / "source").chmod(0o644)
    for output, expected in ((tmp_path / "output", 0o644), (tmp_path.parent / "outside", 0o600)):
        output.touch()
        output.chmod(0o644)
        keep_private(output, [tmp_path / "source"])
        assert mode(output) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file any group")
def test_a_file_that_only_another_group_reads_gives_a_private_output(tmp_path):
    for name, file_mode in (("source", 0o640), ("output", 0o644)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(file_mode)
    os.chown(tmp_path / "source", -1, 4242)
    keep_private(tmp_path / "output", [tmp_path / "source"])
    assert mode(tmp_path / "output") == 0o600


def test_a_model_stays_private_once_its_private_corpus_is_deleted(tmp_path):
    (tmp_path / "a.txt").write_text("a b c\n" * 50)
    (tmp_path / "a.txt").chmod(0o600)
    with (tmp_path / "a.txt").open() as file:
        model = w2v.train(file, dim=4)
    (tmp_path / "a.txt").unlink()
    model.save(tmp_path / "model")
    assert mode(tmp_path / "model") == 0o700
