"""Outages of an S3 server, which runs on loopback, and the requests that it gets."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.planted import planted_text
from w2v.cluster.mailbox import Mailbox
from w2v.config.groups import CorpusSettings, TrainSettings
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import SettingsError
from w2v.io import folder as folder_module
from w2v.io.folder import Folder
from w2v.training.checkpoint import Checkpointer, load_checkpoint
from w2v.training.plan import gather
from w2v.training.progress import Progress

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


class Store:
    """An S3 server that refuses the next `failures` requests that have the method `method`."""

    def __init__(self):
        self.failures, self.method = 0, None
        self.refusal = "503 Slow Down", SLOW_DOWN
        self.requests = []
        self.together = None
        """A barrier that holds up each large read."""
        self._s3 = DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, respond):
        self.requests.append(request["REQUEST_METHOD"])
        first, _, last = request.get("HTTP_RANGE", "bytes=0-0").removeprefix("bytes=").partition("-")
        if self.together and int(last) - int(first) > 1000:
            self.together.wait(20)
        if self.failures and self.method in (None, request["REQUEST_METHOD"]):
            self.failures -= 1
            respond(self.refusal[0], [("Content-Type", "application/xml")])
            return [self.refusal[1]]
        return self._s3(request, respond)


@pytest.fixture
def store():
    store = Store()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint, bucket = f"127.0.0.1:{server.server_port}", uuid.uuid4().hex
    requests.put(f"http://{endpoint}/{bucket}").raise_for_status()
    options = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
    store.folder = Folder.at(f"s3://test:test@{bucket}/w2v?{options}")
    store.mistyped = Folder.at(f"s3://test:test@{bucket}x/w2v?{options}")
    yield store
    server.shutdown()


def test_the_driver_reads_and_writes_through_an_outage(store):
    mailbox = Mailbox(store.folder)
    store.failures = 5
    mailbox.post_progress({"rounds": 3}, ended=True)
    store.failures = 5
    assert mailbox.progress() == (Progress(rounds=3), True)
    assert list(store.folder.sizes()) == ["progress.json"]


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_checkpoint_of_several_uploads_outlasts_an_outage(method, store):
    W = np.arange(3 << 20, dtype=np.float32)
    store.failures, store.method = 5, method
    with Checkpointer(TrainSettings(), store.folder) as checkpointer:
        checkpointer.save(Progress(rounds=1), {"W": W})
    assert store.failures == 0
    assert np.array_equal(load_checkpoint(store.folder)[1]["W"], W)


def test_an_outage_is_waited_out_for_longer_than_arrows_default_six_seconds(store):
    store.failures = 1000
    threading.Timer(8, setattr, (store, "failures", 0)).start()
    store.folder.write_json("a.json", [1])
    assert store.folder.read_json("a.json") == [1]


def test_a_lasting_outage_is_an_error_and_only_the_client_retries(store, monkeypatch):
    monkeypatch.setattr(folder_module, "S3_RETRIES", 2)
    store.failures = 100
    with pytest.raises(OSError, match="AWS Error"):
        store.folder.read_json("a.json")
    assert store.failures == 97


def test_the_first_check_does_not_wait_for_an_outage_to_end(store):
    store.failures = 1000
    started = time.monotonic()
    with pytest.raises(SettingsError, match="Cannot reach"):
        store.folder.check()
    assert time.monotonic() - started < 60


def test_a_permanent_error_is_not_retried(store):
    with pytest.raises(OSError, match=r"NO_SUCH_BUCKET|does not exist"):
        store.mistyped.write_json("a.json", [1])
    assert len(store.requests) <= 3
    store.failures, store.refusal = 100, ("403 Forbidden", b"<Error><Code>AccessDenied</Code></Error>")
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        store.folder.read_json("a.json")
    assert store.failures == 99


def test_a_checkpoint_is_read_in_large_blocks_and_several_at_once(store):
    W = np.arange(12 << 20, dtype=np.float32)
    with Checkpointer(TrainSettings(), store.folder) as checkpointer:
        checkpointer.save(Progress(rounds=1), {"W": W})
    store.requests.clear()
    store.together = threading.Barrier(3)
    assert np.array_equal(load_checkpoint(store.folder)[1]["W"], W)
    assert len(store.requests) < 15 and not store.together.broken


def test_a_corpus_is_read_with_one_request_a_span_and_through_an_outage(store, tmp_path):
    (tmp_path / "corpus.txt").write_text(planted_text())
    source = open_source(CorpusSettings(source="local", path=str(tmp_path / "corpus.txt")))
    corpus = encode_corpus(source, Tokenizer(), Settings(), store.folder)
    ids, spans = corpus.ids(), [(start, start + 500) for start in range(0, 8000, 1000)]
    store.requests.clear()
    store.together = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        tokens = gather(spans, corpus.read_into, pool.map)
    assert np.array_equal(tokens.reshape(8, 501)[:, :500], ids[:8000].reshape(8, 1000)[:, :500])
    assert store.requests == ["GET"] * 8
    store.together, store.failures = None, 1000
    threading.Timer(8, setattr, (store, "failures", 0)).start()
    assert np.array_equal(corpus.ids(), ids)
