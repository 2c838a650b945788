"""`w2v.train`. That it gives the workflow's bits is checked in `cluster/test_failures.py`."""

import io
import json
import os
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import w2v
from tests.planted import model_purity, planted_lines, planted_text
from w2v.cli import main
from w2v.config.options import OPTIONS, settings_from
from w2v.config.settings import RULES, Settings
from w2v.errors import CorpusError, SettingsError
from w2v.orchestration.command_line import compose

TEXTS = planted_text().splitlines()
SMALL = {"dim": 16, "sample": 0, "epochs": 2, "threads": 1}


@pytest.fixture(scope="module")
def model():
    return w2v.train(TEXTS, **SMALL)


def written(folder):
    (folder / "a.txt").write_text("\n".join(TEXTS))
    return folder / "a.txt"


@pytest.mark.parametrize(
    "form",
    [
        written,
        lambda folder: str(written(folder).with_name("*.txt")),
        lambda folder: io.StringIO(planted_text()),
        lambda _: (text.split() for text in TEXTS),
        lambda _: pd.Series([None, *TEXTS]),
        lambda _: pd.DataFrame({"id": 1, "text": TEXTS}),
        lambda _: pa.chunked_array([TEXTS[:700], TEXTS[700:]]),
        lambda _: datasets.Dataset.from_dict({"text": TEXTS}),
    ],
)
def test_every_form_of_a_corpus_gives_the_same_bits(form, model, tmp_path):
    trained = w2v.train(form(tmp_path), **SMALL)
    assert trained.words == model.words and np.array_equal(trained.W, model.W)


def test_the_model_saves_evaluates_and_exports(model, tmp_path, capsys):
    assert model_purity(model) > 0.95 and len(model.info["loss"]) == 2
    model.save(tmp_path / "m")
    assert np.array_equal(w2v.load(tmp_path / "m").vectors("concat")["W7"], model.vectors("concat")["w7"])
    (tmp_path / "pairs.txt").write_text("".join(f"w0 w{i} {int(i % 8 == 0)}\n" for i in range(4, 80, 4)))
    assert (
        main(
            [
                "evaluate",
                str(tmp_path / "m"),
                "--no-builtin",
                "--similarity",
                f"{tmp_path}/pairs.txt",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)[str(tmp_path / "m")]["strategies"]["W"]["pairs"] > 0.8
    assert main(["export", str(tmp_path / "m"), str(tmp_path / "v.bin")]) == 0
    assert np.array_equal(w2v.load_vectors(tmp_path / "v.bin").matrix, model.W)


def test_items_with_another_loss_are_scored_on_held_out_rows():
    given = {"loss": "nce", "holdout": 0.1, "strategy": "best", "builtin": False, "dim": np.int64(16)}
    model = w2v.train(planted_lines(600), **SMALL | given)
    assert model_purity(model) > 0.95 and model.tokenizer.name == "keys"
    assert model.info["scores"][model.default_strategy]["hit_rate"] > 0.9


@pytest.mark.parametrize("loss", ["negative_sampling", "softmax", "sampled_softmax", "nce"])
def test_the_defaults_are_the_workflows(loss):
    config = compose(["corpus=local", "corpus.path=a", f"loss={loss}", "train.workers=1"])
    assert settings_from({"loss": loss}, "a").values() == Settings.from_dict(config).values()


def test_no_option_hides_another():
    assert set(OPTIONS.values()) == {key for key, rules in RULES.items() if rules.option}


@pytest.mark.parametrize(
    ("corpus", "given", "error", "message"),
    [
        (TEXTS, {"dims": 3}, SettingsError, "no option dims. Did you mean dim"),
        (TEXTS, {"vector_size": 3}, SettingsError, "Use dim, or w2v.gensim"),
        (TEXTS, {"merge": "mean"}, SettingsError, "train.merge belongs to the workflow"),
        (TEXTS, {"dim": 0}, SettingsError, "dim=0 must be at least 1"),
        (TEXTS, {"device": "gpu"}, SettingsError, "no GPU"),
        (TEXTS, {"threads": 4000}, SettingsError, r"as many cores, and this machine has \d+ cores"),
        (TEXTS, {"init": 3}, SettingsError, "a path, or a model or vectors of w2v or gensim, not int"),
        (TEXTS, {"cache": "here"}, SettingsError, "cache is for files"),
        (["don't", "stop", "the", "music"] * 9, {}, CorpusError, "flat list of words"),
        ([3, 1, 4, 1, 5], {}, CorpusError, "list of their own"),
        ("the cat sat on the mat", {}, CorpusError, "read as a path"),
        ([], {}, CorpusError, "0 rows"),
    ],
)
def test_mistakes_are_named(corpus, given, error, message):
    with pytest.raises(error, match=message):
        w2v.train(corpus, **given)


FRESH = """
import os, random, sys
import numpy, torch
torch.set_num_threads(3)
def state():
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return dict(os.environ), torch.get_num_threads(), generators
before = state()
import w2v
w2v.train(sys.argv[1], dim=16, epochs=2)
w2v.train([["a", "b"]] * 9, dim=16, loss="nce", strategy="best", progress=False)
assert state() == before
assert not {"ray", "hydra", "omegaconf", "mlflow", "datasets"} & set(sys.modules)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals of this kind")
def test_a_fresh_process_sees_a_bar_and_is_left_as_it_was(tmp_path):
    ours, theirs = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 100))
    bare = {
        name: value for name, value in os.environ.items() if not name.startswith(("KMP", "TORCH", "USE_"))
    }
    done = subprocess.run([sys.executable, "-c", FRESH, written(tmp_path)], stderr=theirs, env=bare)
    shown = os.read(ours, 1 << 16).decode()
    assert done.returncode == 0, shown
    assert f"\r{'█' * 20} epoch 2.0/2" in shown and shown.count("\n") == 5  # with the account and the job


def test_a_pipe_gets_no_bar_unless_asked(capsys):
    w2v.train(TEXTS, **SMALL)
    assert capsys.readouterr() == ("", "")
    w2v.train(TEXTS, **SMALL, progress=True)
    assert "epoch 2.0/2" in capsys.readouterr().err


INTERRUPTED = """
import signal, tempfile, threading, time, sys
import numpy, w2v
tempfile.tempdir = sys.argv[1]
def our_threads(*kinds):
    return [thread for thread in threading.enumerate() if thread.name.startswith(kinds)]
def interrupt():
    while not our_threads("w2v-kernel"):
        time.sleep(0.01)
    time.sleep(0.2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
walks = numpy.random.default_rng(0).integers(500, size=(200, 10_000))
try:
    w2v.train(walks, dim=128, window=10_000, sample=0, lr=0.001, threads=1)
except KeyboardInterrupt:
    print("stopped, leaving", our_threads("w2v-kernel", "w2v-corpus"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send a signal to a thread")
def test_ctrl_c_stops_in_mid_round_and_leaves_nothing(tmp_path):
    """The first round alone has over ten billion pairs, so a stop at its end would miss the deadline."""
    command = [sys.executable, "-c", INTERRUPTED, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert done.stdout == "stopped, leaving []\n", done.stderr
    assert not list(tmp_path.iterdir())


def test_a_model_records_the_version_that_trained_it(tmp_path):
    w2v.train([["a", "b"]] * 9, dim=16, epochs=1).save(tmp_path)
    assert w2v.load(tmp_path).info["w2v_version"] == w2v.__version__
