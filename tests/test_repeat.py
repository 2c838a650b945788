"""`run.repeat`, as far as it needs no training."""

import pytest

from w2v.config.overrides import settings_of
from w2v.errors import SettingsError
from w2v.inputs import Inputs
from w2v.orchestration import request
from w2v.orchestration.command_line import compose
from w2v.orchestration.record import Record
from w2v.orchestration.repeat import check_repeat

GIVEN = ["corpus=local", "corpus.path=c.txt", "tune.per_loss.nce.train.lr=0.02"]


@pytest.fixture
def repeating(tmp_path, monkeypatch):
    """Records a search of `c.txt`, and reads the request that repeats it from another folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.txt").write_text("a b c\n")
    config = compose(GIVEN, "search")
    settings = settings_of(config)
    record = Record(
        kind="search",
        id="first",
        storage=None,
        corpus_key="",
        overrides=GIVEN,
        settings=settings.to_dict(),
        tune=config["tune"],
        working_folder=str(tmp_path),
        checksums=Inputs.open(settings).checksums,
    )
    monkeypatch.setattr(request, "_record_in", lambda *_: record)
    monkeypatch.chdir(tmp_path.parent)

    def repeating(*overrides):
        given = ["run.repeat=first", *overrides]
        return request.read_request(compose(given, "search"), given)

    return repeating


@pytest.mark.parametrize("override", ["seed=1", "corpus.holdout=0.1", "corpus.cache=elsewhere"])
def test_a_changed_corpus_is_refused_unless_it_is_named(override, repeating, tmp_path):
    def check(*overrides):
        asked = repeating(*overrides)
        return check_repeat(asked.repeated, Inputs.open(asked.settings), asked.given_keys)

    assert check(override) is None
    (tmp_path / "c.txt").write_text("d e f g\n")
    with pytest.raises(SettingsError, match=r"corpus\.path has changed"):
        check(override)
    assert check(override, f"corpus.path={tmp_path}/c.txt") is None


def test_the_kept_overrides_work_from_any_folder(repeating, tmp_path):
    kept = [override for override in repeating().overrides if not override.startswith("run.")]
    assert settings_of(compose(kept, "search")).corpus.path == str(tmp_path / "c.txt")


def test_a_range_replaces_a_plain_value(repeating):
    tune = repeating("tune.per_loss.nce.train.lr.high=0.2").tune
    assert tune.per_loss["nce"]["train"]["lr"] == {"low": 0.01, "high": 0.2, "log": True}
