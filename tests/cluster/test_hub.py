"""Hub corpora, against a stand-in for the Hub on loopback.

The Hub's clients read their address as they are imported, so they run in processes of their own.
"""

import hashlib
import io
import json
import os
import pickle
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
from w2v.corpus.sources import open_source
from w2v.errors import CorpusError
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


LINES = planted_text().splitlines()
NOISE = [np.random.default_rng(row).bytes(500).hex() for row in range(6000)]
WIKIPEDIA = {"README.md": CARD.encode(), "ko/test-0.parquet": parquet(LINES[:7])}
REPOSITORIES = {
    "wikimedia/wikipedia": WIKIPEDIA | {f"ko/train-{i}.parquet": parquet(LINES[i::2]) for i in (0, 1)},
    "many/groups": {f"train-{i}.parquet": parquet(NOISE[i::2], 60) for i in (0, 1)},
    "many/files": {f"train-{i:02}.parquet": parquet(LINES[i::32], 20) for i in range(32)},
    "plain/text": {f"train-{i}.txt": "\n".join(LINES[i::2]).encode() for i in (0, 1)},
}
OLD_FILES = WIKIPEDIA | {"ko/train-0.parquet": parquet(LINES[:11])}
SERVED = []
"""The path of each request, with the bytes sent."""


class Hub(BaseHTTPRequestHandler):
    """All its datasets are private."""

    def log_message(self, *_):
        pass

    def answer(self):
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
import json, os, pickle, sys
from huggingface_hub import HfFileSystem
from w2v.config.groups import CorpusSettings
from w2v.corpus.sources import open_source
from w2v.errors import CorpusError

for line in sys.stdin:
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
        answer["source"] = pickle.dumps(source).hex()
    except CorpusError as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), flush=True)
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


def test_an_unreachable_hub_says_what_to_do(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as closed:
        monkeypatch.setattr("datasets.config.HF_ENDPOINT", f"http://127.0.0.1:{closed.server_port}")
    with pytest.raises(CorpusError, match="corpus=local"):
        open_source(CorpusSettings(source="hub", path="afmck/text8"))
