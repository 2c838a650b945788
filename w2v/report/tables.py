"""The report's HTML tables. Every text that comes from the user passes through `escape`."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from w2v.evaluation.scores import Evaluation
from w2v.evaluation.space import Space
from w2v.evaluation.table import BETTER, NOISE, WORSE, percent, share_rows, verdict
from w2v.io.text import as_typed, visible
from w2v.vectors.queries import best_rows

NEIGHBOUR_WORDS = 100_000
"""Neighbours are looked for among this many of the most frequent words."""

_NEIGHBOURS = 6
_MARK_CLASSES = {BETTER: "better", WORSE: "worse", NOISE: "dim"}


def escape(text: object) -> str:
    return html.escape(visible(str(text)))


def scores_table(evaluation: Evaluation, chosen: str) -> str:
    rows = [
        [strategy + (' <span class="tag">default</span>' if strategy == chosen else "")]
        + [_score_cell(evaluation, strategy, name) for name in evaluation.names]
        for strategy in evaluation.scorers
    ]
    for title, shares in share_rows(evaluation).items():
        cells = (
            f'{escape(percent(shares[name]))} <span class="dim">of {len(items.covered):,}</span>'
            for name, items in evaluation.outcomes.items()
        )
        rows.append([title, *cells])
    return _table("scores", ["strategy", *map(escape, evaluation.names)], rows)


def neighbours_table(space: Space, rows: list[int], words: Sequence[str]) -> str:
    """A row for each word and a column for each strategy."""
    cells = [[f"<bdi>{escape(words[row][:80])}</bdi>"] for row in rows]
    for strategy in space.strategies:
        by_row = space.cosines(strategy, rows, NEIGHBOUR_WORDS)
        for line, row, cosines in zip(cells, rows, by_row, strict=True):
            nearest = [other for other in best_rows(cosines, _NEIGHBOURS + 1) if other != row][:_NEIGHBOURS]
            spans = [f'<bdi title="cosine {cosines[i]:.3f}">{escape(words[i][:80])}</bdi>' for i in nearest]
            line.append(", ".join(spans))
    titles = ["mean, sum" if strategy == "mean" else strategy for strategy in space.strategies]
    return _table("neighbours", ["word", *titles], cells)


def text_table(rows: list[list[str]]) -> str:
    """The first row has the titles."""
    titles, *body = ([escape(cell) for cell in row] for row in rows)
    return _table("comparison", titles, body)


def settings_table(settings: Mapping[str, Any]) -> str:
    items = (
        f"<div><dt>{escape(key)}</dt><dd>{escape(value)}</dd></div>" for key, value in as_typed(settings)
    )
    return f'<dl id="settings">{"".join(items)}</dl>'


def _score_cell(evaluation: Evaluation, strategy: str, name: str) -> str:
    score, ends = evaluation.scores[strategy][name], evaluation.intervals[strategy][name]
    if score is None:
        return '<span class="dim">not covered</span>' * (strategy in evaluation.strategies)
    cell = f"{score:.3f}"
    if ends:
        cell += f' <span class="dim">{ends[0]:.3f} to {ends[1]:.3f}</span>'
    if versus := evaluation.versus_W.get(strategy, {}).get(name):
        mark, (low, high) = verdict(evaluation, strategy, name), versus.interval
        cell += (
            f'<small class="{_MARK_CLASSES[mark]}" title="95% interval: {low:+.3f} to {high:+.3f}">'
            f"{mark} {versus.difference:+.3f}{' (noise)' if versus.noise else ''}</small>"
        )
    return cell


def _table(id: str, titles: list[str], rows: Iterable[list[str]]) -> str:
    head = "".join(f'<th scope="col">{title}</th>' for title in titles)
    body = "\n".join(
        f'<tr><th scope="row">{first}</th>{"".join(f"<td>{cell}</td>" for cell in rest)}</tr>'
        for first, *rest in rows
    )
    return f'<div class="wide"><table id="{id}"><thead><tr>{head}</tr></thead>\n{body}</table></div>'
