import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.errors import SettingsError
from w2v.io import addresses
from w2v.io.addresses import hidden, masked, revealed
from w2v.io.folder import Folder


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://ann:s@cret@db:5432/runs", "postgresql://ann:***@db:5432/runs"),
        ("s3://key:a/b+c@bucket/w2v?region=x", "s3://key:***@bucket/w2v?region=x"),
        ("https://ann@example.com:p%40ss@host", "https://ann@example.com:***@host"),
        ("postgresql://db/runs?user=ann&password=pw&a=1", "postgresql://db/runs?user=ann&password=***&a=1"),
        ("tracking.uri='http://:pw@host'", "tracking.uri='http://:***@host'"),
        ("http://host:5000/a", "http://host:5000/a"),
        ("notes: a:b@c.txt", "notes: a:b@c.txt"),
    ],
)
def test_a_password_is_hidden_and_comes_back(address, shown):
    assert hidden({"a": [address], "seed": 1}) == {"a": [shown], "seed": 1}
    assert masked(f"no answer from {address} (refused)") == f"no answer from {shown} (refused)"
    assert revealed(hidden(shown)) == address


@given(st.text(st.characters(exclude_categories=["Z", "C"]), min_size=1).filter(lambda p: "://" not in p))
def test_any_password(password):
    address = f"mysql://ann:{password}@db/runs"
    assert hidden(address) == "mysql://ann:***@db/runs" and revealed(hidden(address)) == address


def test_a_folder_shows_no_password_and_takes_it_to_other_processes(monkeypatch):
    folder = Folder.at("s3://key:secret@bucket/w2v") / "cache"
    assert "secret" not in f"{folder} {folder!r}"
    sent = pickle.dumps(folder)
    monkeypatch.setattr(addresses, "known", {})
    with pytest.raises(SettingsError, match="Give that address again"):
        revealed(folder.root)
    assert pickle.loads(sent) == folder and revealed(folder.root) == "s3://key:secret@bucket/w2v"
