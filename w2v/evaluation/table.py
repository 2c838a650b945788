"""Scores as tables for the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from w2v.evaluation.scores import Evaluation
from w2v.io.text import visible

BETTER, WORSE, NOISE = "▲", "▼", "≈"
LEGEND = f"Against W on the same items: {BETTER} better, {WORSE} worse, {NOISE} the difference is only noise."

_NOT_COVERED = Text("not covered", "dim")


def verdict(evaluation: Evaluation, strategy: str, name: str) -> str:
    """`BETTER`, `WORSE` or `NOISE`, for how a scorer's score called `name` compares with W's.

    The result is empty for W itself, and if the difference has no interval.
    """
    versus = evaluation.versus_W.get(strategy, {}).get(name)
    if versus is None:
        return ""
    if versus.noise:
        return NOISE
    return BETTER if versus.difference > 0 else WORSE


def percent(share: float) -> str:
    """A share as a percentage, which is 0% or 100% only if it is exactly that."""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.0%}"


def share_rows(evaluation: Evaluation) -> dict[str, dict[str, float]]:
    """The rows that go under the scores, by title: the coverage, and the composed share if there is any."""
    rows = {"coverage": evaluation.coverage}
    if any(evaluation.composed.values()):
        rows["composed"] = evaluation.composed
    return rows


def score_table(evaluation: Evaluation, chosen: str | None = None) -> RenderableType:
    """A table with a row for each scorer, and then the coverage. The `chosen` strategy is set in bold."""
    return comparison_table({"": evaluation}, chosen=chosen)


def comparison_table(evaluations: Mapping[str, Evaluation], chosen: str | None = None) -> RenderableType:
    """A table of several evaluations on the same benchmarks, one under another, each with its label."""
    names = next(iter(evaluations.values())).names
    if not names:
        return Text("No benchmarks were run.", "dim")
    # A terminal of 80 characters has room for four scores, or for three and the labels.
    has_labels = any(evaluations)
    fits_one_table = len(names) <= (3 if has_labels else 4)
    scores_a_table = len(names) if fits_one_table else 3
    parts: list[RenderableType] = []
    for start in range(0, len(names), scores_a_table):
        if parts:
            parts.append(Text())
        parts.append(_table(evaluations, names[start : start + scores_a_table], chosen))
    return Group(*parts, *_notes(list(evaluations.values())))


def text_table(rows: list[list[str]]) -> Table:
    """A table of plain text. The first row has the titles."""
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for title in rows[0]:
        table.add_column(Text(visible(title)), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _table(evaluations: Mapping[str, Evaluation], names: list[str], chosen: str | None) -> Table:
    """One table, with a column for each of the named scores."""
    has_labels = any(evaluations)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    if has_labels:
        table.add_column("vectors", overflow="fold")
    table.add_column("strategy", no_wrap=True)
    for name in names:
        table.add_column(Text(visible(name)), overflow="fold", min_width=15)

    def add_row(label: str, cells: list[RenderableType], style: str | None) -> None:
        if has_labels:
            cells = [Text(visible(label)), *cells]
        table.add_row(*cells, style=style)

    for label, evaluation in evaluations.items():
        for row, scorer in enumerate(evaluation.scorers):
            scores = [_cell(evaluation, scorer, name) for name in names]
            add_row(label if row == 0 else "", [scorer, *scores], "bold" if scorer == chosen else None)
        for title, shares in share_rows(evaluation).items():
            add_row("", [title, *(percent(shares[name]) for name in names)], "dim")
        table.add_section()
    return table


def _cell(evaluation: Evaluation, strategy: str, name: str) -> Text:
    score = evaluation.scores[strategy][name]
    interval = evaluation.intervals[strategy][name]
    if score is None:
        return _NOT_COVERED if strategy in evaluation.strategies else Text()
    cell = Text(f"{score:.3f}")
    if interval:
        low, high = interval
        cell.append(f" ±{(high - low) / 2:.3f}", "dim")
    if symbol := verdict(evaluation, strategy, name):
        cell.append(f" {symbol}", {BETTER: "green", WORSE: "red", NOISE: "dim"}[symbol])
    return cell


def _notes(evaluations: list[Evaluation]) -> list[Text]:
    """The notes that explain the signs which the table has."""
    notes = []
    if any(any(row.values()) for evaluation in evaluations for row in evaluation.intervals.values()):
        notes.append(Text("± is half the width of a 95% bootstrap interval.", "dim"))
    if any(any(row.values()) for evaluation in evaluations for row in evaluation.versus_W.values()):
        notes.append(Text(LEGEND, "dim"))
    return notes
