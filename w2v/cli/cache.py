"""The command `w2v cache`, which lists the cached corpora or removes them."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.table import Column, Table

from w2v.corpus.cache import Entry, entries
from w2v.corpus.tokenized import KEY_PREFIX
from w2v.errors import SettingsError
from w2v.io.cache import user_cache
from w2v.io.folder import Folder
from w2v.io.text import visible

SHOWN_DIGITS = 8
"""How much of a key's hash the table shows."""


def cache(arguments: Namespace) -> tuple[dict[str, Any], RenderableType]:
    """Remove the entries that the arguments name, and return those that are left."""
    folder = Folder.at(arguments.folder or user_cache())
    folder.check()
    if arguments.folder and "://" not in folder.root and not Path(folder.path).exists():
        raise SettingsError(f"There is no folder {folder}.")
    found = entries(folder)
    if arguments.clear:
        removed = [entry for entry in found if not entry.is_irreplaceable]
    else:
        removed = list(dict.fromkeys(_named(key, found, folder) for key in arguments.remove))
    for entry in removed:
        (folder / entry.key).delete()
    left = [entry for entry in found if entry not in removed]

    lines: list[RenderableType] = [f"Removed {_total(removed)}."] if removed else []
    lines.append(f"{visible(str(folder))} holds {_total(left)}.")
    if left:
        lines.append(_table(left))
    if arguments.clear and left:
        lines.append(
            "A run of an earlier release may not resume without these. To remove one, use --remove KEY."
        )
    data = {
        "folder": str(folder),
        "entries": list(map(_record, left)),
        "removed": list(map(_record, removed)),
    }
    return data, Group(*lines)


def _named(start: str, found: list[Entry], folder: Folder) -> Entry:
    """The one entry whose key starts in this way."""
    matches = [entry for entry in found if start and entry.key.startswith(start)]
    if len(matches) != 1:
        raise SettingsError(
            f"{start!r} starts {len(matches) or 'none'} of the keys in {folder}, so nothing is removed. "
            "Give a key as `w2v cache` lists it."
        )
    return matches[0]


def _total(some: list[Entry]) -> str:
    if not some:
        return "no cached corpus"
    return f"{len(some):,} {'entry' if len(some) == 1 else 'entries'}, {decimal(sum(e.bytes for e in some))}"


def _record(entry: Entry) -> dict[str, Any]:
    return asdict(entry) | {"written": entry.written.isoformat(timespec="seconds")}


def _made_with(entry: Entry) -> str:
    steps = {entry.tokenizer: True, "phrases": entry.has_phrases, "holdout": entry.has_holdout}
    return ", ".join(step for step, applies in steps.items() if step and applies)


def _table(some: list[Entry]) -> Table:
    numbers = (Column(title, justify="right", no_wrap=True) for title in ("Tokens", "Words", "Size"))
    key, corpus = Column("Key", no_wrap=True), Column("Corpus", overflow="fold")
    table = Table(key, corpus, "Made with", *numbers, "Written", box=None, pad_edge=False)
    for entry in some:
        prefix = KEY_PREFIX if entry.key.startswith(KEY_PREFIX) else ""
        table.add_row(
            entry.key[: len(prefix) + SHOWN_DIGITS],
            visible(entry.corpus or "(unfinished or damaged)"),
            _made_with(entry),
            *("" if number is None else f"{number:,}" for number in (entry.tokens, entry.words)),
            decimal(entry.bytes),
            f"{entry.written.astimezone():%Y-%m-%d %H:%M}",
        )
    return table
