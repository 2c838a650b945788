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
from w2v.report.labels import label_places
from w2v.report.page import MAKER, write_figure
from w2v.report.projection import project
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import unit

ENDINGS = (".html", ".svg", ".pdf", ".png")
MOST_WORDS = 2000
_LEAST_SIZE = np.array([576, 432])
"""The width and the height of a picture of few words, in points."""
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
        """Place the chosen words, as the vocabulary spells them, each with so many neighbours, by t-SNE."""
        near = {key: place for place, key in enumerate(dict.fromkeys(chosen))}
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
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    installed = set(font_manager.get_font_names())
    style: Any = {
        "font.family": [font for font in _FONTS if font in installed],
        "svg.fonttype": "none",
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(style):
        # The axes count in points, as the fonts do, and grow with the number of words.
        size = _LEAST_SIZE * max(1, len(word_map.words) / 60) ** 0.5
        figure = Figure(figsize=tuple(size / 72), dpi=72)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
        axes.set_axis_off()
        points = word_map.points - word_map.points.min(axis=0)
        dots = size * (0.1 + 0.8 * points / np.maximum(points.max(axis=0), 1e-9))
        axes.scatter(dots[:, 0], dots[:, 1], c=word_map.colours, s=np.where(word_map.is_chosen, 40, 12))
        labels = []
        for word, is_chosen in zip(word_map.words, word_map.is_chosen, strict=True):
            look: Any = {"fontsize": 11, "fontweight": "bold"} if is_chosen else {"fontsize": 8}
            labels.append(
                axes.text(0, 0, visible(word[:40]), ha="center", va="center", parse_math=False, **look)
            )
        renderer = FigureCanvasAgg(figure).get_renderer()  # or else each label would allocate its own
        sizes = np.array([label.get_window_extent(renderer).size for label in labels]) + 2
        places = label_places(dots, sizes)
        for label, place in zip(labels, places, strict=True):
            label.set_position(place)
        nearest_edges = dots.clip(places - sizes / 2, places + sizes / 2)
        lines = list(np.stack([dots, nearest_edges], axis=1))
        axes.add_collection(LineCollection(lines, colors=word_map.colours, linewidths=0.4))
        figure.savefig(file, format=format, dpi=200, bbox_inches="tight", metadata={"Creator": MAKER})
