"""Showing ranked keys, as JSON records or as lines of text, with their labels if they have any."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from w2v.io.text import labelled, visible
from w2v.vectors.queries import Neighbours
from w2v.vectors.storage import LABELS


def labels_for(arguments: Namespace) -> dict[str, str]:
    """The readable name of each key, from `--labels` or else from the source's `labels.json`.

    Only a run folder has that file. Any other source gives an empty dict.
    """
    if arguments.labels:
        from w2v.evaluation.labels import read_labels  # imports pydantic, which a query does without

        return read_labels(arguments.labels, arguments.benchmark_encoding or arguments.encoding)
    saved = Path(arguments.source).expanduser() / LABELS
    return json.loads(saved.read_bytes()) if saved.is_file() else {}


def records(ranked: Neighbours, measure: str, labels: dict[str, str]) -> list[dict[str, Any]]:
    """A JSON record for each key, with its score under the name `measure`."""
    if labels:
        return [{"word": word, measure: score, "label": labels.get(word)} for word, score in ranked]
    return [{"word": word, measure: score} for word, score in ranked]


def listing(title: str, ranked: Neighbours, labels: dict[str, str], digits: int = 3) -> str:
    """A title, and a line for each key. The score comes first, so the columns line up in any script."""
    lines = [f" {score: .{digits}f}  {visible(labelled(word, labels))}" for word, score in ranked]
    return "\n".join([visible(title), *lines])
