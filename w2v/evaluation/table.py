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
    """The mark for a strategy against W; empty for W, and where there is no interval."""
    versus = evaluation.versus_W.get(strategy, {}).get(name)
    if versus is None:
        return ""
    return NOISE if versus.noise else BETTER if versus.difference > 0 else WORSE


def percent(share: float) -> str:
    """A coverage that rounds neither to 0% nor to 100% unless it is so."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def share_rows(evaluation: Evaluation) -> dict[str, dict[str, float]]:
    composed = {"composed": evaluation.composed} if any(evaluation.composed.values()) else {}
    return {"coverage": evaluation.coverage} | composed


def score_table(evaluation: Evaluation, chosen: str | None = None) -> RenderableType:
    """A row for each strategy, then the coverage. The `chosen` strategy is set in bold."""
    return comparison_table({"": evaluation}, chosen=chosen)


def comparison_table(evaluations: Mapping[str, Evaluation], chosen: str | None = None) -> RenderableType:
    """Labelled evaluations on the same benchmarks, one under another."""
    names = next(iter(evaluations.values())).names
    if not names:
        return Text("No benchmarks were run.", "dim")
    labelled = any(evaluations)
    parts: list[RenderableType] = []
    # Four columns of scores fit a terminal of 80 characters. More go into further tables.
    at_once = len(names) if len(names) <= (3 if labelled else 4) else 3
    for start in range(0, len(names), at_once):
        shown = names[start : start + at_once]
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        if labelled:
            table.add_column("vectors", overflow="fold")
        table.add_column("strategy", no_wrap=True)
        for name in shown:
            table.add_column(Text(visible(name)), overflow="fold", min_width=15)
        for label, evaluation in evaluations.items():
            for row, strategy in enumerate(evaluation.scorers):
                lead = [Text("" if row else visible(label))] if labelled else []
                cells = [_cell(evaluation, strategy, name) for name in shown]
                table.add_row(*lead, strategy, *cells, style="bold" if strategy == chosen else None)
            for title, shares in share_rows(evaluation).items():
                table.add_row(
                    *[""] * labelled, title, *(percent(shares[name]) for name in shown), style="dim"
                )
            table.add_section()
        parts += [table] if not start else [Text(), table]
    return Group(*parts, *_notes(list(evaluations.values())))


def text_table(rows: list[list[str]]) -> Table:
    """A table of plain text. The first row has the titles."""
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for title in rows[0]:
        table.add_column(Text(visible(title)), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _cell(evaluation: Evaluation, strategy: str, name: str) -> Text:
    score, ends = evaluation.scores[strategy][name], evaluation.intervals[strategy][name]
    if score is None:
        return _NOT_COVERED if strategy in evaluation.strategies else Text()
    cell = Text(f"{score:.3f}")
    if ends:
        cell.append(f" ±{(ends[1] - ends[0]) / 2:.3f}", "dim")
    if mark := verdict(evaluation, strategy, name):
        cell.append(f" {mark}", {BETTER: "green", WORSE: "red", NOISE: "dim"}[mark])
    return cell


def _notes(evaluations: list[Evaluation]) -> list[Text]:
    notes = []
    if any(any(row.values()) for e in evaluations for row in e.intervals.values()):
        notes.append(Text("± is half the width of a 95% bootstrap interval.", "dim"))
    if any(any(row.values()) for e in evaluations for row in e.versus_W.values()):
        notes.append(Text(LEGEND, "dim"))
    return notes
