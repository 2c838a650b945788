"""Settings carry their own rules, and know which of them were given."""

import json
import re
import tracemalloc
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import w2v
from tests.cluster.commands import finish, start
from tests.planted import planted_text
from w2v.config.overrides import settings_of
from w2v.config.settings import RULES, Settings, idle_warnings
from w2v.errors import SettingsError
from w2v.orchestration.command_line import compose
from w2v.orchestration.record import Record
from w2v.orchestration.request import read_request

TEXTS = planted_text(200).splitlines()
DOCS = Path(__file__).parents[1] / "docs"


def test_only_what_the_user_or_an_experiment_sets_counts_as_given():
    settings = settings_of(
        compose(["+experiment=cbow", "corpus=events", "corpus.path=log", "model.window=5"])
    )
    assert settings.given() == {
        "corpus.kind": "events",
        "corpus.path": "log",
        "model.architecture": "cbow",
        "model.window": 5,
        "loss.name": "negative_sampling",
    }
    continued = settings.with_defaults({"model.dim": 16, "model.window": 1})
    assert (settings.model.dim, continued.model.dim, continued.model.window) == (64, 16, 5)


@pytest.mark.parametrize("flags", [["--cfg", "job"], ["--help"]], ids=str)
def test_a_printed_config_shows_the_defaults_but_no_password(flags, tmp_path, monkeypatch):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(
        "# @package _global_\ntracking:\n  uri: postgresql://me:${oc.env:PASSWORD}@localhost/runs\n"
    )
    monkeypatch.setenv("PASSWORD", "hunter2")
    output = finish(start("run.py", *flags, f"--config-dir={tmp_path}", "+experiment=mine", cwd=tmp_path))
    assert "min_count: 5" in output and "similarity: []" in output
    assert "me:${oc.env:PASSWORD}@" in output and "hunter2" not in output


def test_an_interpolation_sees_the_defaults_and_the_presets():
    config = compose(["corpus=events", "loss=nce", "run.dir=${model.dim}-${loss.negatives}-${model.window}"])
    assert config["run"]["dir"] == "64-15-5"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jamo": True}, "model.jamo=True has no effect without model.max_n"),
        ({"min_n": 3}, "model.min_n=3 has no effect without model.max_n"),
        ({"threshold": 5}, "phrases.threshold=5.0 has no effect without phrases.passes"),
        ({"cbow_gradient": "exact"}, "without model.architecture=cbow"),
        ({"batch": 64}, "without train.engine=autograd"),
        ({"encoding": "latin-1"}, "without local files"),
    ],
)
def test_an_option_without_effect_gets_a_warning(options, message):
    with pytest.warns(UserWarning, match=re.escape(message)):
        w2v.train(TEXTS, dim=16, epochs=1, **options)


def test_a_setting_that_matters_to_one_trial_of_a_search_gets_none():
    asked = Settings().changed({"model.cbow_gradient": "exact", "model.jamo": False})
    assert idle_warnings(asked, [asked, asked.changed({"model.architecture": "cbow"})]) == []


def test_collapsed_vectors_get_their_warning_without_any_score():
    noise = np.random.default_rng(0).integers(300, size=(3000, 10))
    with pytest.warns(UserWarning, match="collapsed"):
        model = w2v.train(noise, dim=16, sample=0, epochs=1)
    assert "scores" not in model.info and "collapsed" in model.info["warnings"][0]


def test_memory_follows_the_buckets_in_use():
    w2v.train(TEXTS, dim=16, epochs=1, max_n=5)  # compiles, and imports
    tracemalloc.start()
    try:
        w2v.train(TEXTS, dim=16, epochs=1, max_n=5, buckets=2**30)
        assert tracemalloc.get_traced_memory()[1] < 1 << 27
    finally:
        tracemalloc.stop()


def test_a_phrase_is_never_longer_than_a_token_may_be(tmp_path):
    texts = [*TEXTS, *[f"{'a' * 40_000} {'b' * 40_000}", "new york"] * 9]
    model = w2v.train(texts, dim=16, epochs=1, phrases=1, threshold=1)
    model.wv.save_word2vec_format(tmp_path / "vectors.bin", binary=True)
    assert {"new_york", "a" * 40_000} <= set(w2v.load_vectors(tmp_path / "vectors.bin").words)


def test_the_manual_names_every_setting():
    manual = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("configuration.md", "items.md"))
    assert [
        key for key in RULES if f"`{key}`" not in manual and not key.endswith((".name", ".kind", ".source"))
    ] == []


def test_a_resume_may_repeat_an_experiment_whose_file_has_changed(tmp_path):
    overrides = ["+experiment=item2vec", "corpus=local", "corpus.path=baskets.txt"]
    began = settings_of(compose(overrides)).changed({"vocab.min_count": 5, "corpus.holdout": 0.05})
    record = Record(
        kind="run",
        id="a",
        storage=None,
        overrides=overrides,
        settings=began.to_dict(),
        tune=None,
        corpus_key="k",
    )
    (tmp_path / "run.json").write_text(json.dumps(asdict(record)))
    again = [*overrides, f"run.dir={tmp_path}", "run.resume=true"]
    resumed = read_request(compose(again), again).settings
    assert (resumed.vocab.min_count, resumed.corpus.holdout, resumed.run.resume) == (5, 0.05, True)
    with pytest.raises(SettingsError, match="min_count was 5 and is now 2"):
        read_request(compose([*again, "vocab.min_count=2"]), [*again, "vocab.min_count=2"])


def test_both_ways_to_name_a_loss_give_it_the_same_noise_words():
    assert {settings_of(compose([way])).loss.negatives for way in ("loss=nce", "loss.name=nce")} == {15}
