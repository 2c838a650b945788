import stat

import pytest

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
    keep_private(output, [link, tmp_path / "gone"])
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
