"""What the user sees. Everything else that is printed meanwhile, mostly by Ray, goes to a file."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import IO, Any

LOG_SECONDS = 5
"""Between progress lines, where the output is a file or a pipe."""


class Terminal:
    def __init__(self, stream: IO[str], rewritable: bool | None = None) -> None:
        """`rewritable` says that a carriage return starts the line again, as in a terminal or a notebook."""
        self.stream, self._rewritable = stream, stream.isatty() if rewritable is None else rewritable
        self._shown, self._shown_at = "", -math.inf

    def say(self, text: str = "") -> None:
        self.settle()
        print(text, file=self.stream, flush=True)

    def show(self, renderable: Any) -> None:
        from rich.console import Console

        self.settle()
        plain: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
        Console(file=self.stream, width=None if self.stream.isatty() else 120, **plain).print(renderable)

    def status(self, text: str, final: bool = False) -> None:
        """A line that the next one replaces."""
        if not final and time.monotonic() - self._shown_at < (0.1 if self._rewritable else LOG_SECONDS):
            return
        self._shown_at = time.monotonic()
        if not self._rewritable:
            print(text, file=self.stream, flush=True)
            return
        from rich.cells import cell_len, set_cell_size

        room = 120
        if self.stream.isatty():  # a line that wrapped could not be replaced
            room = (os.get_terminal_size(self.stream.fileno()).columns or 120) - 1
        self._shown = set_cell_size(text, min(room, max(cell_len(text), cell_len(self._shown))))
        print("\r" + self._shown, end="", file=self.stream, flush=True)

    def settle(self) -> None:
        """Leave the status line as it stands."""
        if self._shown:
            print(file=self.stream, flush=True)
        self._shown, self._shown_at = "", -math.inf


@contextmanager
def quiet_terminal(log: Path) -> Iterator[Terminal]:
    """File descriptors are redirected too, since Ray's C++ core and its child processes write to them."""
    with ExitStack() as stack:
        file = stack.enter_context(log.open("a", buffering=1, encoding="utf-8"))
        sys.stdout.flush()
        screen: IO[str] = sys.stdout
        if screen is sys.__stdout__:
            screen = stack.enter_context(open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace"))
            for descriptor in (1, 2):
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(file.fileno(), descriptor)
            stack.callback(sys.stdout.flush)
        else:  # a notebook or a test has its own streams
            stack.enter_context(redirect_stdout(file))
            stack.enter_context(redirect_stderr(file))
        terminal = Terminal(screen)
        stack.callback(terminal.settle)
        yield terminal
