import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from w2v.errors import SettingsError, W2VError
from w2v.io import addresses
from w2v.io.addresses import hidden, masked, revealed
from w2v.io.folder import Folder
from w2v.orchestration.record import stored_json


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://ann:s@cret@db:5432/runs", "postgresql://ann:***@db:5432/runs"),
        ("s3://key:a/b+c@bucket/w2v?region=x", "s3://key:***@bucket/w2v?region=x"),
        ("https://ann@example.com:p%40ss@host", "https://***@example.com:***@host"),
        ("https://TOKEN@host/a", "https://***@host/a"),
        ("https://TOKEN:@host/a", "https://***:@host/a"),
        (
            "https://host/a?api_key=k&sig=a%2Fb&new-kind=it's",
            "https://host/a?api_key=***&sig=***&new-kind=***",
        ),
        (
            "postgresql://ann@db/r?sslmode=require&sslpassword=p",
            "postgresql://ann@db/r?sslmode=require&sslpassword=***",
        ),
        ("postgresql://db:5432/runs?password=a@b", "postgresql://db:***"),
        ("mssql://db/runs?driver=x;PWD=p", "mssql://db/runs?driver=x;PWD=***"),
        ("s3://k:s@b?endpoint_override=http://h:1&x=y", "s3://k:***@b?endpoint_override=http://h:1&x=***"),
        ("s3://k:one@a,s3://k:two@b", "s3://k:***@a,s3://k:***@b"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
        (
            "postgresql://db/runs?user=ann&password=pw&port=1",
            "postgresql://db/runs?user=ann&password=***&port=1",
        ),
        ("tracking.uri='http://:pw@host'", "tracking.uri='http://:***@host'"),
        ("http://host:5000/a", "http://host:5000/a"),
        ("notes: a:b@c.txt", "notes: a:b@c.txt"),
    ],
)
def test_a_secret_is_hidden_and_comes_back(address, shown):
    assert hidden({"a": [address], "seed": 1}) == {"a": [shown], "seed": 1}
    assert masked(f"no answer from {address} (refused)") == f"no answer from {shown} (refused)"
    assert revealed(hidden(shown)) == address


@given(st.text(st.characters(exclude_categories=["Z", "C"]), min_size=1).filter(lambda p: "://" not in p))
def test_any_password(password):
    address = f"mysql://ann:{password}@db/runs"
    assert hidden(address) in ("mysql://ann:***@db/runs", "mysql://ann:***")  # the second if it holds `?a=`
    assert revealed(hidden(address)) == address


def test_a_password_may_hold_a_space():
    assert hidden("mysql://ann:two words@db/runs") == "mysql://ann:***@db/runs"


def test_two_addresses_keep_their_own_value_of_one_parameter():
    given = ["abfs://one/w2v?sig=first", "abfs://two/w2v?sig=second"]
    assert [revealed(address) for address in hidden(given)] == given


def test_a_folder_holds_no_secret_even_as_a_pickle(monkeypatch):
    folder = Folder.at("s3://key:hunter2@bucket/w2v") / "cache"
    assert "hunter2" not in f"{folder} {folder!r} {pickle.dumps(folder)}"
    monkeypatch.setattr(addresses, "known", {})
    with pytest.raises(SettingsError, match="Give that address again"):
        revealed(folder.root)


def test_the_passwords_that_a_release_saved_are_read_and_newer_ones_win(monkeypatch, tmp_path):
    stored = {"storage": "s3://key:***@bucket/w2v", "tracking_uri": "postgresql://db/runs?password=***"}
    (tmp_path / "run.json").write_text(json.dumps(stored))
    (tmp_path / ".passwords.json").write_text(
        json.dumps({"://key:***@bucket": "old", "?password=***": 'p"é'})
    )
    monkeypatch.setattr(addresses, "known", {})
    hidden("s3://key:new@bucket/w2v")
    assert stored_json(tmp_path) == stored
    assert list(map(revealed, stored.values())) == [
        "s3://key:new@bucket/w2v",
        'postgresql://db/runs?password=p"é',
    ]


@pytest.mark.parametrize("option", ["corpus", "init"])
def test_train_refuses_an_address_without_showing_its_secret(option):
    options = {"corpus": ["a b"] * 9, option: "https://hunter2@127.0.0.1/a?sig=hunter2"}
    with pytest.raises(W2VError, match=r"\*\*\*@") as caught:
        w2v.train(options.pop("corpus"), **options)
    assert "hunter2" not in str(caught.value)
