"""The `w2v` command: questions to a finished run, or to another tool's vector file."""

import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from w2v.cli.arguments import make_parser
from w2v.errors import W2VError
from w2v.io.text import visible


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0, or 2 after printing what the user should change."""
    arguments = make_parser().parse_args(argv)
    module = "w2v.cli.evaluate" if arguments.command == "evaluate" else "w2v.cli.queries"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            data, shown = getattr(import_module(module), arguments.command)(arguments)
        _print(data, shown, arguments.json)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (W2VError, OSError) as error:
        _tell("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _print(data: Any, shown: Any, as_json: bool) -> None:
    if as_json:
        escaped = (sys.stdout.encoding or "").lower() != "utf-8"
        print(json.dumps(data, ensure_ascii=escaped, allow_nan=False), flush=True)
    elif isinstance(shown, str):
        print(shown, flush=True)
    else:
        from rich.console import Console

        console = Console(markup=False, emoji=False, highlight=False)
        if not console.is_terminal:
            console.width = max(console.width, 200)
        console.print(shown)


def _tell(kind: str, message: object) -> None:
    print(f"w2v: {kind}: {visible(str(message))}", file=sys.stderr)
