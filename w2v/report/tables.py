"""The report's HTML tables. Every text that comes from the user passes through `escape`."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from w2v.evaluation.scores import Evaluation
from w2v.evaluation.space import Space
from w2v.evaluation.table import MARKS, percent
from w2v.io.text import as_typed, visible
from w2v.vectors.queries import best_rows

NEIGHBOUR_WORDS = 100_000
"""Neighbours are looked for among this many of the most frequent words."""

_NEIGHBOURS = 6


def escape(text: object) -> str:
    """A value as HTML that shows it literally, control characters included."""
    return html.escape(visible(str(text)))


def scores_table(evaluation: Evaluation, chosen: str, id: str = "scores") -> str:
    """A table with a row for each scorer and a column for each score. The `chosen` strategy is tagged."""
    rows = []
    for scorer in evaluation.rows:
        title = f'{scorer} <span class="tag">default</span>' if scorer == chosen else scorer
        rows.append([title, *(_score_cell(evaluation, scorer, name) for name in evaluation.names)])
    shares = (
        f'{escape(percent(evaluation.coverage[name]))} <span class="dim">of {len(items.covered):,}</span>'
        for name, items in evaluation.outcomes.items()
    )
    rows.append(["coverage", *shares])
    return html_table(
        "composed" if evaluation.of_composed else id, ["strategy", *map(escape, evaluation.names)], rows
    )


def neighbours_table(space: Space, rows: list[int], words: Sequence[str]) -> str:
    """A table of the nearest words to each of the vocabulary's `rows`, with a column for each strategy.

    `words` has the text to show for every row of the vocabulary.
    """
    cells = [[f"<bdi>{escape(words[row][:80])}</bdi>"] for row in rows]
    for strategy in space.strategies:
        by_row = space.cosines(strategy, rows, NEIGHBOUR_WORDS)
        for line, row, cosines in zip(cells, rows, by_row, strict=True):
            nearest = [near for near in best_rows(cosines, _NEIGHBOURS + 1) if near != row][:_NEIGHBOURS]
            spans = [f'<bdi title="cosine {cosines[i]:.3f}">{escape(words[i][:80])}</bdi>' for i in nearest]
            line.append(", ".join(spans))
    return html_table("neighbours", ["word", *space.strategies], cells)


def text_table(rows: list[list[str]], number: int) -> str:
    """The page's table of plain text with this number, from 0. The first row has the titles."""
    titles, *body = ([escape(cell) for cell in row] for row in rows)
    return html_table(f"comparison-table-{number}" if number else "comparison", titles, body)


def settings_table(settings: Mapping[str, Any]) -> str:
    """A list of the settings, as dotted keys with their values."""
    items = (
        f"<div><dt>{escape(key)}</dt><dd>{escape(value)}</dd></div>" for key, value in as_typed(settings)
    )
    return f'<dl id="settings">{"".join(items)}</dl>'


def _score_cell(evaluation: Evaluation, scorer: str, name: str) -> str:
    """A score, its interval, and its difference from its rival's."""
    score = evaluation.scores[scorer][name]
    if score is None:
        # A scorer such as `popularity` takes no part in most benchmarks, whatever they cover.
        return '<span class="dim">not covered</span>' if scorer in evaluation.strategies else ""
    cell = f"{score:.3f}"
    if interval := evaluation.intervals[scorer][name]:
        cell += f' <span class="dim">{interval[0]:.3f} to {interval[1]:.3f}</span>'
    if versus := evaluation.versus_rival(scorer, name):
        verdict = "noise" if versus.noise else "better" if versus.difference > 0 else "worse"
        low, high = versus.interval
        noise = " (noise)" if versus.noise else ""
        rival = evaluation.rival(scorer, [name])
        against = "" if rival == "W" else f" against {rival}"
        colour = "dim" if versus.noise else verdict
        cell += (
            f'<small class="{colour}" title="95% interval: {low:+.3f} to {high:+.3f}">'
            f"{MARKS[verdict]} {versus.difference:+.3f}{against}{noise}</small>"
        )
    return cell


def html_table(id: str, titles: list[str], rows: Iterable[list[str]]) -> str:
    """A table of cells that are HTML already. The first cell of each row is its heading."""
    head = "".join(f'<th scope="col">{title}</th>' for title in titles)
    lines = []
    for heading, *cells in rows:
        data = "".join(f"<td>{cell}</td>" for cell in cells)
        lines.append(f'<tr><th scope="row">{heading}</th>{data}</tr>')
    body = "\n".join(lines)
    return f'<div class="wide"><table id="{id}"><thead><tr>{head}</tr></thead>\n{body}</table></div>'
