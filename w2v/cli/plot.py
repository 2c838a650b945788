"""The command `w2v plot`, which maps chosen words and their neighbours."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from w2v.cli.queries import spelled
from w2v.cli.sources import open_source
from w2v.io.text import visible
from w2v.report.word_map import WordMap, check_output, write_map


def plot(arguments: Namespace) -> tuple[dict[str, Any], str]:
    """Write the map, and return its points."""
    output = Path(arguments.output).expanduser()
    check_output(output, arguments.force)
    model = open_source(arguments.source, arguments)
    vectors = model.vectors(arguments.strategy, arguments.center or None)
    word_map = WordMap.of(vectors, [spelled(vectors, word) for word in arguments.words], arguments.topn)
    write_map(word_map, output, vectors.sources)
    points = [
        {"word": word, "near": word_map.words[near], "x": float(x), "y": float(y)}
        for word, near, (x, y) in zip(word_map.words, word_map.near, word_map.points, strict=True)
    ]
    return {"path": str(output), "points": points}, visible(f"Mapped {len(points):,} words in {output}")
