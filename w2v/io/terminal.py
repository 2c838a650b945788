"""What the user sees. Everything else that is printed meanwhile, mostly by Ray, goes to a file.

All that passes through here is escaped, since a corpus's name or a key may hold control characters.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import IO, Any

import tqdm
import tqdm.auto

from w2v.io.text import visible

LOG_SECONDS = 5
"""The time between progress lines, where the output is a file or a pipe."""


def visible_lines(text: str) -> str:
    """The text with all that a terminal could act on escaped, except its line breaks."""
    return "\n".join(map(visible, text.split("\n")))


class _EscapedBar(tqdm.tqdm):
    """A bar whose text is escaped. It starts no thread and no helper process."""

    monitor_interval = 0
    _lock = threading.RLock()

    @staticmethod
    def format_meter(*args: Any, **kwargs: Any) -> str:
        return visible(tqdm.tqdm.format_meter(*args, **kwargs))


class _Bar(_EscapedBar, tqdm.auto.tqdm):
    """A bar that redraws itself, in a terminal or a notebook."""


class _LoggedBar(_EscapedBar):
    """A bar for a file or a pipe, where each state is a line of its own."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # otherwise tqdm wants to erase the bar
            print(self, file=self.fp, flush=True)
        return False

    def clear(self, nolock: bool = False) -> None:
        """A line that is written stays."""


class Terminal:
    """The stream that the user reads: messages, tables and progress bars."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream
        in_notebook = type(stream).__module__.startswith(("ipykernel", "google.colab"))
        self.is_interactive = in_notebook or stream.isatty()

    def say(self, text: str = "") -> None:
        """Print a line, above any bar that is showing."""
        _Bar.write(visible_lines(text), file=self.stream)
        self.stream.flush()

    def show(self, renderable: Any, file_width: int = 120) -> None:
        """Print one of rich's objects, such as a table. Its text is never read as markup.

        `file_width` is the number of columns where the output is a file or a pipe.
        """
        from rich.console import Console
        from rich.segment import Segment, Segments

        plain: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
        console = Console(file=self.stream, width=None if self.stream.isatty() else file_width, **plain)
        escaped = [Segment(visible_lines(text), style) for text, style, _ in console.render(renderable)]
        console.print(Segments(escaped), crop=False)

    def bar(self, bar_format: str, total: float, leave: bool = False, **options: Any) -> tqdm.tqdm:
        """A tqdm progress bar. The arguments, including `options`, have the meanings that tqdm gives them.

        In a file or a pipe, the bar prints a line at most every `LOG_SECONDS`, and `leave` is ignored.
        """
        options |= {"file": self.stream, "bar_format": bar_format, "total": total, "miniters": 0}
        if self.is_interactive:
            return _Bar(leave=leave, dynamic_ncols=True, **options)
        return _LoggedBar(leave=False, mininterval=LOG_SECONDS, **options)

    def stage_bar(self, corpus_name: str, stage: str, tasks: int) -> tqdm.tqdm:
        """The bar for one stage of encoding a corpus."""
        return self.bar("{desc} {n}/{total}{postfix}", tasks, desc=f"Reading {corpus_name}: {stage}")


@contextmanager
def quiet_terminal(log: Path) -> Iterator[Terminal]:
    """Yield the user's terminal, and meanwhile send all other output to `log`.

    File descriptors are redirected too, since Ray's C++ core and its child processes write to them.
    """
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
        yield Terminal(screen)
