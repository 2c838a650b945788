"""What the user sees. Everything else that is printed meanwhile, mostly by Ray, goes to a file."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from w2v.training.progress import Progress

LOG_SECONDS = 5
"""Between progress lines, where the output is a file or a pipe."""


class Terminal:
    def __init__(self, stream: IO[str]) -> None:
        width = None if stream.isatty() else 120
        self.console = Console(file=stream, markup=False, highlight=False, emoji=False, width=width)
        self._live = Live(
            console=self.console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._logged_at = -float("inf")

    def say(self, text: str = "") -> None:
        self.settle()
        self.console.print(text, soft_wrap=True)

    def show(self, renderable: Any) -> None:
        self.settle()
        self.console.print(renderable)

    def status(self, text: str, final: bool = False) -> None:
        """A line that the next one replaces."""
        if self.console.is_terminal:
            self._live.start()
            self._live.update(Text(text), refresh=True)
        elif final or time.monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = time.monotonic()
            self.console.print(text, soft_wrap=True)

    def settle(self) -> None:
        self._live.stop()
        self._logged_at = -float("inf")

    def progress(self, progress: Progress, epochs: int, tokens: int) -> None:
        if not progress.points:
            return
        speed = progress.done * epochs * tokens / progress.seconds
        left = timedelta(seconds=round(progress.seconds * (1 - progress.done) / progress.done))
        bar = "━" * round(20 * progress.done)
        self.status(
            f"{bar:·<20} epoch {progress.done * epochs:.1f}/{epochs}  {speed:,.0f} tokens/s  "
            f"loss {progress.points[-1][2]:.4f}  {left} left",
            final=progress.done == 1,
        )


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
