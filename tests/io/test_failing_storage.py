import errno
import resource
import time
from contextlib import contextmanager

import numpy as np
import pytest

from tests.planted import planted_stream
from tests.training.shortcuts import fit
from w2v import Model
from w2v.cluster import worker
from w2v.cluster.mailbox import Mailbox
from w2v.config.settings import Settings
from w2v.corpus.tokenizers import Tokenizer
from w2v.io import folder as folder_module
from w2v.io import retries
from w2v.io.folder import Draft, Folder
from w2v.training.checkpoint import Checkpointer, checkpoint_name, load_checkpoint
from w2v.training.corpus import ArrayCorpus
from w2v.training.fit import Trained
from w2v.training.progress import Progress
from w2v.vectors.formats import write_vectors


@pytest.fixture
def failing(monkeypatch):
    """Makes a method raise a network disk's kind of error on the calls with these numbers."""
    monkeypatch.setattr(retries, "PAUSES", (0, 0, 0))

    def fail(owner, name, calls):
        real, made = getattr(owner, name), []

        def flaky(*args, **kwargs):
            made.append(1)
            if len(made) in calls:
                raise OSError(errno.ESTALE, "Stale file handle")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, flaky)

    return fail


def test_the_driver_reads_and_writes_through_a_short_outage(failing, tmp_path):
    mailbox = Mailbox(Folder.at(tmp_path))
    failing(Draft, "commit", {1, 2})
    failing(Folder, "open", {1, 3, 4})
    mailbox.post_progress({"rounds": 3}, ended=True)
    assert mailbox.progress() == (Progress(rounds=3), True)
    assert [file.name for file in tmp_path.iterdir()] == ["progress.json"]


def test_a_lasting_outage_is_an_error(failing, tmp_path):
    failing(Draft, "commit", range(5))
    with pytest.raises(OSError, match="Stale"):
        Folder.at(tmp_path).write_json("a.json", {})


def test_retries_do_not_multiply(failing, tmp_path):
    Folder.at(tmp_path).write_json("a.json", {})
    failing(folder_module, "_patient_filesystem", range(5))
    with pytest.raises(OSError, match="Stale"):
        Folder.at(tmp_path).read_json("a.json")


def test_the_reporter_outlasts_a_long_outage(failing, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "REPORT_SECONDS", 0.01)
    mailbox = Mailbox(Folder.at(tmp_path))
    mailbox.request_stop()
    failing(Folder, "has", range(9))
    with worker.Reporter(mailbox, None) as reporter:
        reporter.after_round(Trained({}, 0, False, Progress(rounds=2)))
        deadline = time.monotonic() + 30
        while not mailbox.progress()[0] and time.monotonic() < deadline:
            time.sleep(0.01)
    assert reporter.wants_stop() and mailbox.progress()[0].rounds == 2


@pytest.mark.parametrize("calls", [{1}, {1, 2, 3}, {4, 5}])
def test_training_outlasts_failed_checkpoints(calls, failing, tmp_path):
    failing(Draft, "commit", calls)
    settings = Settings().changed({"model.dim": 16, "train.epochs": 4, "train.checkpoint_epochs": 1})
    trained = fit(settings, ArrayCorpus(*planted_stream(200)), checkpoints=Folder.at(tmp_path))
    assert np.array_equal(load_checkpoint(Folder.at(tmp_path))[1]["W"], trained.W)


def test_the_drafts_of_killed_writers_are_cleared_away(tmp_path):
    folder = Folder.at(tmp_path)
    for name in ("progress.json", checkpoint_name(1)):
        folder.draft(name).stream.close()
    (tmp_path / "job.json.0123abcd.draft").touch()  # as earlier releases left them
    with Checkpointer(Settings().train, folder) as checkpointer:
        checkpointer.save(Progress(rounds=2), {"W": np.zeros(3)})
    assert len(folder.names()) == 3
    folder.remove_drafts()
    assert [file.name for file in tmp_path.iterdir()] == [checkpoint_name(2)]


@contextmanager
def files_of_at_most(size):
    """The system refuses longer ones in mid-write, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["model", "v.bin", "v.parquet", "v.json"])
def test_a_write_without_room_names_its_file_and_leaves_nothing(name, tmp_path):
    W = np.random.default_rng(0).random((2, 9000), np.float32)
    model = Model(["a", "b"], np.array([2, 1]), W, W, Tokenizer())
    write = {"model": model.save, "v.json": lambda _: Folder.at(tmp_path).write_json(name, W.tolist())}
    with pytest.raises(OSError) as caught, files_of_at_most(4096):
        write.get(name, lambda path: write_vectors(model.vectors(), path))(tmp_path / name)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / name))
    assert not list(tmp_path.iterdir())
