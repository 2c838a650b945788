"""Hub corpora, against a stand-in for the Hub on loopback.

The Hub's clients read their address as they are imported, so they run in processes of their own.
"""

import gzip
import hashlib
import io
import json
import os
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2v
from tests.planted import model_purity, planted_text
from w2v.config.groups import CorpusSettings
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import CorpusError
from w2v.io.folder import Folder
from w2v.orchestration.command_line import compose

COMMIT, OLD_COMMIT, TOKEN = "c" * 40, "d" * 40, "hf_made_up_for_this_test"
CARD = """---
configs:
- config_name: 20231101.ko
  data_files: [{split: train, path: ko/train-*}, {split: test, path: ko/test-*}]
- config_name: 20231101.en
  data_files: [{split: train, path: ko/train-0*}]
---
"""


def parquet(lines, group=400):
    sink = io.BytesIO()
    pq.write_table(pa.table({"title": ["t"] * len(lines), "text": lines}), sink, row_group_size=group)
    return sink.getvalue()


def json_lines(lines):
    """Their other column has another type in each row."""
    others = [{"a": 1}, "b", [2], None]
    return "".join(
        json.dumps({"meta": others[i % 4], "text": line}) + "\n" for i, line in enumerate(lines)
    ).encode()


LINES = planted_text().splitlines()
NOISE = [np.random.default_rng(row).bytes(500).hex() for row in range(6000)]
WIKIPEDIA = {"README.md": CARD.encode(), "ko/test-0.parquet": parquet(LINES[:7])}
REPOSITORIES = {
    "wikimedia/wikipedia": WIKIPEDIA | {f"ko/train-{i}.parquet": parquet(LINES[i::2]) for i in (0, 1)},
    "many/groups": {f"train-{i}.parquet": parquet(NOISE[i::2], 60) for i in (0, 1)},
    "many/files": {f"train-{i:02}.parquet": parquet(LINES[i::32], 20) for i in range(32)},
    "plain/text": {f"train-{i}.txt": "\n".join(LINES[i::2]).encode() for i in (0, 1)},
    "two/languages": {
        "en/train.jsonl": json_lines(LINES[:40]),
        "ko/train-0.jsonl": json_lines(LINES[:7]),
        "ko/train-1.jsonl.gz": gzip.compress(json_lines(LINES[:2])),
    },
}
OLD_FILES = WIKIPEDIA | {"ko/train-0.parquet": parquet(LINES[:11])}
RETRY_AFTER = [0]
SERVED = []
"""The path of each request, with the bytes sent."""
FAILURES = []
"""Functions from a request's path to how it fails: a status, `drop`, or None if it does not."""


class Hub(BaseHTTPRequestHandler):
    """All its datasets are private."""

    def log_message(self, *_):
        pass

    def answer(self):
        failure = next(filter(None, (fails(self.path) for fails in FAILURES)), None)
        if failure == "drop":
            return None
        if failure:
            return self.send(failure, b"", {"Retry-After": RETRY_AFTER[0]})
        url = urlparse(self.path)
        parts = unquote(url.path).removeprefix("/api").split("/") + [""] * 5
        repository, (call, revision), name = "/".join(parts[2:4]), parts[4:6], "/".join(parts[6:]).strip("/")
        if repository not in REPOSITORIES or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound"})
        if revision not in ("", "main", COMMIT, "v1", OLD_COMMIT):
            return self.send(404, b"", {"X-Error-Code": "RevisionNotFound"})
        self.commit = OLD_COMMIT if revision in ("v1", OLD_COMMIT) else COMMIT
        files = OLD_FILES if self.commit == OLD_COMMIT else REPOSITORIES[repository]
        entries = {
            path: {
                "type": "file" if path in files else "directory",
                "path": path,
                "oid": "0" * 40,
                "size": len(files.get(path, b"")),
            }
            for path in filter(None, [*files, *map(os.path.dirname, files)])
        }
        if call == "resolve" and name in files:
            return self.file(files[name])
        if call == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            if found := [e for p, e in entries.items() if os.path.dirname(p) == name or (deep and not name)]:
                return self.send(200, json.dumps(found).encode())
        elif call == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.send(200, json.dumps([entries[p] for p in asked if p in entries]).encode())
        elif call in ("", "revision"):
            return self.send(200, json.dumps({"id": repository, "sha": self.commit}).encode())
        return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})

    do_GET = do_HEAD = do_POST = answer
    commit = COMMIT

    def file(self, data):
        headers = {"ETag": hashlib.sha1(data).hexdigest()}
        if wanted := self.headers.get("Range"):
            first, last = wanted.removeprefix("bytes=").split("-")
            return self.send(206, data[int(first) : int(last or len(data)) + 1], headers)
        return self.send(200, data, headers)

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "X-Repo-Commit": self.commit,
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        SERVED.append((self.path, 0 if self.command == "HEAD" else len(body)))
        if self.command != "HEAD":
            self.wfile.write(body)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path_factory.mktemp("hf")),
        }
        server.shutdown()


READER = """
import json, os, pickle, sys, time
from huggingface_hub import HfFileSystem
from w2v.config.groups import CorpusSettings
from w2v.corpus.sources import open_source
from w2v.errors import CorpusError

slept = []
time.sleep = slept.append
for line in sys.stdin:
    slept.clear()
    HfFileSystem.clear_instance_cache()
    os.environ["HF_TOKEN"] = sys.argv[1]
    before = dict(os.environ)
    try:
        source = open_source(CorpusSettings(source="hub", **json.loads(line)))
        shards, rows, kept = source.shards(), [], os.environ == before
        del os.environ["HF_TOKEN"]
        for shard in shards:  # as on another node, with no login and nothing remembered
            HfFileSystem.clear_instance_cache()
            rows.append(sum(map(len, pickle.loads(pickle.dumps(shard)).rows())))
        answer = {"rows": rows, "fingerprint": source.fingerprint, "shown": repr(shards), "kept": kept}
        answer["warning"] = source.listing.warning
        answer["source"] = pickle.dumps(source).hex()
    except CorpusError as error:
        answer = {"error": str(error)}
    print(json.dumps(answer | {"slept": slept}), flush=True)
"""


@pytest.fixture(scope="module")
def read(hub):
    """Reads every shard of a dataset, in one process for all the tests."""
    command, pipes = (
        [sys.executable, "-c", READER, TOKEN],
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    with subprocess.Popen(command, env=os.environ | hub, text=True, **pipes) as process:

        def read(path="wikimedia/wikipedia", **settings):
            config = {"config": "20231101.ko"} if path == "wikimedia/wikipedia" else {}
            print(json.dumps({"path": path} | config | settings), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield read


def test_a_private_preset_streams_on_a_cluster_that_has_no_token(
    read, train, store, tmp_path, monkeypatch, capsys
):
    preset = compose(["corpus=wikipedia_ko"])["corpus"]
    source = pickle.loads(bytes.fromhex(read(preset["path"], config=preset["config"])["source"]))
    monkeypatch.setattr("w2v.corpus.sources.hub.HubSource", lambda _: source)
    small = ["model.dim=16", "model.sample=0", "train.workers=1", f"corpus.cache={tmp_path}/cache"]
    folder = train("corpus=wikipedia_ko", *small, f"tracking.uri={store}", f"run.dir={tmp_path}/run")
    output = capsys.readouterr().out
    assert "1,500 rows, 15,000 tokens" in output and "tokenize 0/2" in output and TOKEN not in output
    assert model_purity(w2v.load(folder)) > 0.95
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_each_task_fetches_only_its_share(read):
    SERVED.clear()
    rows = read("many/groups")["rows"]
    size = sum(map(len, REPOSITORIES["many/groups"].values()))
    fetched = sum(sent for _, sent in SERVED) / size
    assert fetched <= 1.2 and len(SERVED) <= 25 + 2 * len(rows) <= 45, (fetched, len(SERVED))
    assert sum(rows) == len(NOISE) and len(rows) > 2


@pytest.mark.parametrize(("path", "shards"), [("many/files", 32), ("plain/text", 2)])
def test_whole_files_carry_the_token_and_do_not_show_it(read, path, shards):
    found = read(path)
    assert (sum(found["rows"]), len(found["rows"])) == (1500, shards)
    assert TOKEN not in found["shown"] + found["fingerprint"] and found["kept"]


def test_the_fingerprint_names_the_commit(read):
    found = read()
    files = [f"hf://datasets/wikimedia/wikipedia@{COMMIT}/ko/train-{i}.parquet" for i in (0, 1)]
    assert found["fingerprint"] == json.dumps(files)


def test_splits_can_be_joined(read):
    assert read(split="train+test")["rows"] == [750, 750, 7]


def test_a_revision_can_be_pinned(read):
    found = read(revision="v1")
    assert found["rows"] == [11] and OLD_COMMIT in found["fingerprint"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "dev"}, "['train', 'test']"),
        ({"split": "train[:10%]"}, "join several with +"),
        ({"config": "ko"}, "20231101.en"),
        ({"column": "body"}, "'title', 'text'"),
        ({"path": "no/such"}, "doesn't exist"),
        ({"revision": "v9"}, "corpus.revision=v9"),
    ],
)
def test_mistakes_list_what_exists(read, settings, message):
    assert message in read(**settings)["error"]


def test_a_folder_or_some_files_can_be_chosen_and_mixing_them_is_not_silent(read):
    whole = read("two/languages")
    assert (
        whole["rows"] == [40, 7, 2] and "2 folders" in whole["warning"] and "'en', 'ko'" in whole["warning"]
    )
    korean = read("two/languages", data_dir="ko")
    assert (korean["rows"], korean["warning"]) == ([7, 2], None)
    assert read("two/languages", data_files=["*/train*.jsonl"])["rows"] == [40, 7]
    assert read("two/languages", data_dir="ko", data_files=["train-0.jsonl"])["rows"] == [7]
    for mistake in ({"data_dir": "fr"}, {"data_files": ["ko/*.jsonl", "fr/*.jsonl"]}):
        assert re.search(r"has no fr.*It holds 'en', 'ko'", read("two/languages", **mistake)["error"])


@pytest.fixture
def failures():
    yield FAILURES
    FAILURES.clear()
    RETRY_AFTER[0] = 0


@pytest.mark.parametrize(
    ("path", "failure"), [("wikimedia/wikipedia", 429), ("plain/text", 503), ("two/languages", "drop")]
)
def test_any_one_request_may_fail(read, failures, path, failure):
    RETRY_AFTER[0] = 40
    asked = []
    failures.append(asked.append)
    expected, waits = read(path), set()
    for number in range(1, len(asked)):  # the first only asks whether the Hub is there
        countdown = iter(range(number, -1000, -1))
        failures[:] = [lambda _, countdown=countdown: failure if next(countdown) == 0 else None]
        found = read(path)
        assert found.get("error") is None and found["rows"] == expected["rows"], asked[number]
        assert failure == "drop" or sum(found["slept"]) in (0, 1, 40, 41), asked[number]
        waits.add(sum(found["slept"]))
    assert failure == "drop" or 40 in waits


@pytest.mark.parametrize("path", ["wikimedia/wikipedia", "plain/text", "two/languages"])
@pytest.mark.parametrize("failing", ["/resolve/", "/revision/"])
def test_a_lasting_failure_is_retried_at_one_level(read, failures, path, failing):
    failures.append(
        lambda asked: 503 if failing in asked and ("train" in asked or "/api/" in asked) else None
    )
    found = read(path)
    assert "The Hub kept failing" in found["error"] and len(list(filter(None, found["slept"]))) == 5


def test_finished_shards_survive_a_failure_unless_they_are_damaged(read, failures, tmp_path, monkeypatch):
    source = pickle.loads(bytes.fromhex(read("many/files")["source"]))
    monkeypatch.setattr("time.sleep", lambda _: None)

    def encoded(cache):
        return encode_corpus(source, Tokenizer(), Settings(), Folder.at(tmp_path / cache)).ids()

    failures.append(lambda asked: 429 if "train-29" in asked else None)
    with pytest.raises(CorpusError, match="keeps the shards"):
        encoded("broken")
    (damaged,) = tmp_path.rglob("train-00003-00000.lots")
    damaged.write_bytes(bytes(damaged.stat().st_size))
    failures.clear()
    SERVED.clear()
    ids = encoded("broken")
    assert {path[-10:-8] for path, _ in SERVED if "/resolve/" in path} == {"03", "29", "30", "31"}
    assert np.array_equal(ids, encoded("whole"))


def test_an_unreachable_hub_says_what_to_do(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as closed:
        monkeypatch.setattr("datasets.config.HF_ENDPOINT", f"http://127.0.0.1:{closed.server_port}")
    with pytest.raises(CorpusError, match="corpus=local"):
        open_source(CorpusSettings(source="hub", path="afmck/text8"))
