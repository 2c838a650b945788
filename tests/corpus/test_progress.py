"""A slow tokenizer shows its progress, and can be stopped."""

import io
import re
import signal
import threading
import time
from functools import partial

import pytest

from w2v.corpus.mappers import ThreadMapper
from w2v.io.terminal import Terminal

PROGRESS = re.compile(r"tokenize 0/\d, [\d.]+ MB at [\d.]+ MB/s")


@pytest.fixture
def slow_korean(monkeypatch):
    """Takes a second for 200,000 characters."""

    def morphemes(options, lines):
        time.sleep(sum(map(len, lines)) / 200_000)
        return [line.split() for line in lines]

    monkeypatch.setattr("w2v.corpus.tokenizers._morphemes", morphemes)
    monkeypatch.setattr("w2v.corpus.tokenizers._extra", lambda *_: None)


def test_bytes_and_a_rate_are_shown_before_a_task_ends(slow_korean, tmp_path, encode, monkeypatch):
    (tmp_path / "a.txt").write_text("한국 말\n" * 4000)
    monkeypatch.setattr("w2v.io.terminal.LOG_SECONDS", 0)
    log = io.StringIO()
    corpus = encode(
        tmp_path, ThreadMapper(2, partial(Terminal(log).stage_bar, "a")), tokenizer__name="korean"
    )
    assert len(PROGRESS.findall(log.getvalue())) >= 3
    assert "\nReading a: tokenize 1/1, 0.04 MB" in log.getvalue() and "\r" not in log.getvalue()
    assert corpus.ids().tolist() == [1, 0, -1] * 4000


def test_ctrl_c_stops_the_running_tasks(slow_korean, tmp_path, encode):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("한국 말\n" * 120_000)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    started = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            encode(tmp_path, ThreadMapper(2), tokenizer__name="korean")
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - started < 2
    assert not any(thread.name.startswith("w2v-corpus") for thread in threading.enumerate())
