"""The `w2v` command, which queries, scores and exports a finished run or another tool's vector file.

Each subcommand runs the function of the same name in `queries.py`, or in a module of that name. It takes the
parsed arguments, and returns its answer twice: as JSON data, and as text or a table to print.
"""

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
    """Run the command, and return its exit status. That is 2 after a mistake that the user can mend."""
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "encode":  # its settings may also follow its options
        arguments.settings += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    # A query imports only what it needs, since starting up is most of its time.
    has_module = arguments.command in ("cache", "encode", "evaluate", "plot")
    module = f"w2v.cli.{arguments.command}" if has_module else "w2v.cli.queries"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            command = getattr(import_module(module), arguments.command)
            data, shown = command(arguments)
        _print(data, shown, arguments.json)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # as a shell reports SIGPIPE
    except (W2VError, OSError) as error:
        _tell("error", error)
        return 2
    except KeyboardInterrupt:
        return 130  # as a shell reports SIGINT
    return 0


def _print(data: Any, shown: Any, as_json: bool) -> None:
    """Print `data` as JSON, or else `shown`, which is a text or one of rich's tables."""
    if as_json:
        print(_as_json(data), flush=True)
    elif isinstance(shown, str):
        print(shown, flush=True)
    else:
        from w2v.io.terminal import Terminal

        Terminal(sys.stdout).show(shown, file_width=200)


def _as_json(data: Any) -> str:
    """The data as JSON. What a terminal could act on is a JSON escape, so the value stays the same."""
    only_ascii = (sys.stdout.encoding or "").lower() != "utf-8"
    text = json.dumps(data, ensure_ascii=only_ascii, allow_nan=False)
    unsafe = [character for character in set(text) if visible(character) != character]
    return text.translate({ord(character): json.dumps(character).strip('"') for character in unsafe})


def _tell(kind: str, message: object) -> None:
    print(f"w2v: {kind}: {visible(str(message))}", file=sys.stderr)
