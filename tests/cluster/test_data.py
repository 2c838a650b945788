"""The corpus stages on Ray Data."""

import io
import time
from functools import partial

import pytest

from w2v.corpus.mappers import advance
from w2v.errors import CorpusError
from w2v.io.terminal import Terminal


def test_running_tasks_report_their_progress(cluster, tmp_path, monkeypatch):
    from w2v.cluster.data import RayMapper

    seen, shown = tmp_path / "seen", []

    class Log(io.StringIO):
        def write(self, text):
            shown.extend(filter(None, [text.strip().removeprefix("Reading a: ")]))
            if "tokenize 0/2, 1.00 MB at " in text:
                seen.touch()

    monkeypatch.setattr("w2v.io.terminal.LOG_SECONDS", 0)

    def work(item):
        """The first ends only once the driver has shown its bytes."""
        advance(item)
        deadline = time.monotonic() + 60
        while item and not seen.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
            advance()
        advance(item)
        return item

    def fail(item):
        raise CorpusError("bad row")

    mapper = RayMapper(2, False, partial(Terminal(Log()).stage_bar, "a"))
    assert mapper("tokenize", work, [1_000_000, 0]) == [1_000_000, 0]
    assert seen.exists() and shown[-1].startswith("tokenize 2/2, 2.00 MB")
    with pytest.raises(CorpusError, match=r"^bad row$"):
        mapper("count", fail, [0])
