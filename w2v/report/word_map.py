"""A map of chosen words and their neighbours, as a page or as a picture for a paper."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from w2v.errors import SettingsError
from w2v.io.atomic import Output, new_file
from w2v.io.text import visible
from w2v.report import figures
from w2v.report.page import MAKER, write_figure
from w2v.report.projection import project
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import unit

ENDINGS = (".html", ".svg", ".pdf", ".png")
MOST_WORDS = 2000
_FONTS = ("DejaVu Sans", "Noto Sans CJK KR", "Noto Sans CJK JP", "Apple SD Gothic Neo", "Malgun Gothic")
"""A picture takes each letter from the first of these fonts that is installed and has it."""


@dataclass(frozen=True)
class WordMap:
    words: list[str]
    """The chosen words, and then their neighbours."""
    near: list[int]
    """For each word, the place in `words` of the chosen word that brought it. A chosen word has its own."""
    vectors: np.ndarray
    """The words' unit vectors."""
    points: np.ndarray

    @classmethod
    def of(cls, vectors: Vectors, chosen: Sequence[str], neighbours: int) -> WordMap:
        """Place the chosen words, each with so many neighbours, by t-SNE."""
        keys = [vectors.words[vectors.get_index(word)] if word in vectors else word for word in chosen]
        near = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        if len(near) * (1 + neighbours) > MOST_WORDS:
            raise SettingsError(f"A map holds at most {MOST_WORDS:,} words. Give fewer, or a lower -n.")
        for place, key in enumerate(list(near)):
            for neighbour, _ in vectors.most_similar(key, topn=neighbours) if neighbours else ():
                near.setdefault(neighbour, place)
        matrix = unit(np.stack([vectors[word] for word in near]))
        return cls(list(near), list(near.values()), matrix, project(matrix))

    @property
    def colours(self) -> list[str]:
        return [figures.PALETTE[place % len(figures.PALETTE)] for place in self.near]

    @property
    def is_chosen(self) -> list[bool]:
        return [place == near for place, near in enumerate(self.near)]


def check_output(file: Path, force: bool) -> None:
    """Refuse a file of an unknown kind, or one that is there and is no map."""
    if file.suffix.lower() not in ENDINGS:
        raise SettingsError(
            f"End the name of the map in {', '.join(ENDINGS)}, not {file.suffix or 'nothing'}."
        )
    Output("a map", lambda found: MAKER.encode() in found.read_bytes()).check(file, force)


def write_map(word_map: WordMap, file: Path, sources: Collection[Path]) -> None:
    """Write the map in the format that the file's ending names. It is as private as `sources`."""
    write = (
        _write_page
        if file.suffix.lower() == ".html"
        else partial(_write_picture, format=file.suffix[1:].lower())
    )
    with new_file(file, sources) as draft:
        write(word_map, draft)


def _write_page(word_map: WordMap, file: Path) -> None:
    figure = figures.map_figure(word_map.words, word_map.vectors, word_map.points)
    sizes = [12 if is_chosen else 7 for is_chosen in word_map.is_chosen]
    figure["data"][0]["marker"] = {"color": word_map.colours, "size": sizes}
    chosen = [word for word, is_chosen in zip(word_map.words, word_map.is_chosen, strict=True) if is_chosen]
    write_figure(file, ", ".join(chosen[:10]), figure)


def _write_picture(word_map: WordMap, file: Path, format: str) -> None:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.figure import Figure

    installed = set(font_manager.get_font_names())
    style: Any = {
        "font.family": [font for font in _FONTS if font in installed],
        "svg.fonttype": "none",
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(8, 6))
        axes = figure.add_subplot()
        axes.set_axis_off()
        axes.scatter(
            word_map.points[:, 0],
            word_map.points[:, 1],
            c=word_map.colours,
            s=[40 if each else 12 for each in word_map.is_chosen],
        )
        for word, point, is_chosen in zip(word_map.words, word_map.points, word_map.is_chosen, strict=True):
            look = {"fontsize": 11, "fontweight": "bold"} if is_chosen else {"fontsize": 8}
            label = visible(word[:40])
            axes.annotate(
                label, point, (0, 4), textcoords="offset points", ha="center", parse_math=False, **look
            )
        figure.savefig(file, format=format, dpi=200, bbox_inches="tight", metadata={"Creator": MAKER})
