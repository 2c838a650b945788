"""Ranked keys, as JSON records and as lines to print, with their names where there are any."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from w2v.evaluation.delimited import read_labels
from w2v.io.text import labelled, visible
from w2v.vectors.queries import Neighbours
from w2v.vectors.storage import LABELS


def labels(arguments: Namespace) -> dict[str, str]:
    if arguments.labels:
        return read_labels(arguments.labels)
    saved = Path(arguments.source).expanduser() / LABELS
    return json.loads(saved.read_bytes()) if saved.is_file() else {}


def records(found: Neighbours, measure: str, names: dict[str, str]) -> list[dict[str, Any]]:
    return [
        {"word": word, measure: score} | ({"label": names.get(word)} if names else {})
        for word, score in found
    ]


def listing(title: str, found: Neighbours, names: dict[str, str], digits: int = 3) -> str:
    """The score comes first, so the columns line up in any script."""
    lines = [f" {score: .{digits}f}  {visible(labelled(word, names))}" for word, score in found]
    return "\n".join([visible(title), *lines])
