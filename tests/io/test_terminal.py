import io
import weakref

import pytest
from rich.table import Table

from w2v.errors import CorpusError
from w2v.io.terminal import Terminal

NAME = "말뭉치\x1b]0;x\x9b\u202e"
ESCAPED = "말뭉치\\x1b]0;x\\x9b\\u202e"


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [io.StringIO, Screen])
def test_messages_bars_and_tables_are_escaped(kind, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    # tqdm hides a bar that does not fit below those which other tests' libraries have left open.
    monkeypatch.setattr("tqdm.tqdm._instances", weakref.WeakSet())
    stream = kind()
    terminal = Terminal(stream)
    terminal.say(f"first\n{NAME}")
    assert stream.getvalue() == f"first\n{ESCAPED}\n"
    with terminal.stage_bar(NAME, "scan", 2) as bar:
        bar.set_postfix_str(NAME)
    assert f"Reading {ESCAPED}: scan" in stream.getvalue()
    terminal.show(Table("a wide enough heading", title=NAME))
    assert not any(raw in stream.getvalue() for raw in ("\x1b]", "\x9b", "\u202e"))


def test_an_error_is_escaped_whoever_prints_it():
    assert str(CorpusError(f"Cannot read {NAME}.\nTry again.")) == f"Cannot read {ESCAPED}.\nTry again."
