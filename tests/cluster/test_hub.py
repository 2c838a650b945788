"""Hub corpora, against a stand-in for the Hub on loopback."""

import hashlib
import io
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2v
from tests.cluster.commands import finish, start
from tests.planted import model_purity, planted_text

REPOSITORY, COMMIT = "wikimedia/wikipedia", "c" * 40
CARD = """---
configs:
- config_name: 20231101.ko
  data_files: [{split: train, path: 20231101.ko/train-*}]
- config_name: 20231101.en
  data_files: [{split: train, path: 20231101.ko/train-0*}]
---
"""


def parquet(lines):
    sink = io.BytesIO()
    pq.write_table(pa.table({"title": ["t"] * len(lines), "text": lines}), sink, row_group_size=400)
    return sink.getvalue()


LINES = planted_text().splitlines()
FILES = {"README.md": CARD.encode()} | {
    f"20231101.ko/train-{i}.parquet": parquet(LINES[i::2]) for i in (0, 1)
}


def entry(path):
    kind = "file" if path in FILES else "directory"
    return {"type": kind, "path": path, "oid": "0" * 40, "size": len(FILES.get(path, b""))}


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url = urlparse(self.path)
        path, api = unquote(url.path), f"/api/datasets/{REPOSITORY}"
        name = "/".join(path.split("/")[6:])
        if path.startswith(f"/datasets/{REPOSITORY}/resolve/") and name in FILES:
            return self.file(FILES[name])
        if path.startswith(f"{api}/tree/"):
            folder, everything = "/".join(path.split("/")[7:]), [*FILES, "20231101.ko"]
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            found = [p for p in everything if os.path.dirname(p) == folder or (deep and not folder)]
            if found:
                return self.send(200, json.dumps(list(map(entry, found))).encode())
        elif path.startswith(f"{api}/paths-info/"):
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.send(
                200, json.dumps([entry(p) for p in asked if p in [*FILES, "20231101.ko"]]).encode()
            )
        elif path.startswith(api):
            return self.send(200, json.dumps({"id": REPOSITORY, "sha": COMMIT}).encode())
        return self.send(
            404, b"", {"X-Error-Code": "EntryNotFound" if REPOSITORY in path else "RepoNotFound"}
        )

    do_GET = do_HEAD = do_POST = answer

    def file(self, data):
        headers = {"ETag": hashlib.sha1(data).hexdigest()}
        if wanted := self.headers.get("Range"):
            first, last = wanted.removeprefix("bytes=").split("-")
            return self.send(206, data[int(first) : int(last or len(data)) + 1], headers)
        return self.send(200, data, headers)

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        server.shutdown()


def test_a_preset_streams_from_the_hub(hub, store, tmp_path):
    given = [
        "corpus=wikipedia_ko",
        "model.dim=16",
        "model.sample=0",
        f"tracking.uri={store}",
        "ray.dashboard=false",
    ]
    output = finish(start("run.py", *given, "run.dir=run", cwd=tmp_path, env=hub))
    assert "1,500 rows, 15,000 tokens" in output and "tokenize 0/4" in output
    assert model_purity(w2v.load(tmp_path / "run")) > 0.95


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("corpus.split=test", "['train']"),
        ("corpus.config=ko", "20231101.en"),
        ("corpus.column=body", "'title', 'text'"),
        ("corpus.path=no/such", "doesn't exist"),
    ],
)
def test_mistakes_list_what_exists(hub, override, message, tmp_path):
    assert message in finish(start("run.py", "corpus=wikipedia_ko", override, cwd=tmp_path, env=hub), 2)


def test_an_unreachable_hub_says_what_to_do(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as closed:
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{closed.server_port}"}
    assert "corpus=local" in finish(start("run.py", "corpus=text8", cwd=tmp_path, env=environment), 2)
