"""A study's scores as rows of cells, and as tables for the terminal. `paper.py` has the other formats."""

from collections.abc import Iterator
from typing import NamedTuple

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from w2v.evaluation.benchmarks import BUILTIN
from w2v.evaluation.estimates import Estimate
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.study import Study
from w2v.evaluation.texts import TEXT_NAMES
from w2v.io.text import visible

MARKS = {"better": "▲", "worse": "▼", "noise": "≈"}
COMPOSED_TITLE = "Items with a composed word, which enter no verdict. Compare them with the untrained row."
NOTHING_COVERED = "No benchmark covers this vocabulary. Train with corpus.holdout=auto to score any corpus."
NOTHING_SHARED = "No benchmark has enough items that all these models cover. w2v evaluate has --no-shared."
Chosen = tuple[str | None, str | None]
"""A model's default scorers: that on words, and that on texts."""


class Cell(NamedTuple):
    estimate: Estimate | None = None
    verdict: str | None = None
    """The key in `MARKS` for how the score compares with its rival's, or for what a difference says."""
    is_difference: bool = False

    def __str__(self) -> str:
        if self.estimate is None:
            return ""
        number = format(self.estimate, "+.3f" if self.is_difference else ".3f")
        return f"{number} {MARKS[self.verdict]}" if self.verdict else number


class Block(NamedTuple):
    """The rows of one group, or those of its differences from the first group."""

    label: str
    rows: dict[str, list[Cell]]
    """The cells of each scorer, one for each of the study's columns."""
    coverage: list[float | None]
    seeds: int | None = None
    seconds: float | None = None


def blocks(study: Study) -> Iterator[Block]:
    """A block for each group, and then one for each later group's differences from the first.

    Scores on composed items get no verdict.
    """
    columns = study.columns

    def verdict(difference: Estimate | None) -> str | None:
        return difference.verdict if difference and not study.groups[0].first.of_composed else None

    for group in study.groups:
        rows: dict[str, list[Cell]] = {scorer: [] for scorer in group.first.rows}
        for scorer, cells in rows.items():
            for names in columns.values():
                cells.append(Cell(group.score(scorer, names), verdict(group.versus_rival(scorer, names))))
        coverage = [group.first.coverage.get(title) for title in columns]
        yield Block(group.label, rows, coverage, len(group.runs), group.seconds)
    for number, group in enumerate(study.groups[1:], 1):
        rows = {}
        for scorer in study.compared_rows(group):
            found = [study.versus_first(number, scorer, names) for names in columns.values()]
            rows[scorer] = [Cell(each, verdict(each), is_difference=True) for each in found]
        yield Block(f"{group.label} − {study.groups[0].label}", rows, [])


def notes(study: Study) -> list[str]:
    """The sentences that explain a study's table."""
    seeds = {len(group.runs) for group in study.groups}
    covered = "the items and the seeds" if seeds != {1} else "the items, for one seed"
    found = [
        f"± is half the width of a 95% interval over {covered}.",
        "Against W on the same items: ▲ better, ▼ worse, ≈ the difference is only noise.",
    ]
    first = study.groups[0].first
    if "recommend" in first.rows:
        found.append("But recommend is marked against the best baseline, and the baselines have no mark.")
    if set(TEXT_NAMES) & set(study.names):
        found.append(
            "On texts, every row is marked against TF-IDF. A row that names no pooling has the plain mean."
        )
    if ranks := {items.k for name, items in first.outcomes.items() if items.k and name in study.names}:
        found.append(f"A hit is an answer among the first k = {min(ranks)}.")
    if len(study.groups) > 1:
        found.append("Each difference is from the first group's row of that name, or else from its W.")
    if seeds != {1} and 1 in seeds:
        found.append("A group of one seed shows nothing of the noise between seeds.")
    return [*found, "The marks of a column are corrected for the number of its comparisons."]


def left_out_note(study: Study) -> str | None:
    """The sentence on the user's own benchmarks that the table lacks, if there are any."""
    names = [name for name in study.left_out if name not in BUILTIN]
    return f"Left out, since known words cover too few items: {', '.join(names)}." if names else None


def percent(share: float | None) -> str:
    """A share as a percentage, which is 0% or 100% only if it is exactly that."""
    if share is None:
        return ""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.0%}"


def score_table(evaluation: Evaluation, chosen: Chosen = (None, None)) -> RenderableType:
    """A table with a row for each scorer, and then the coverage. The `chosen` ones are set in bold."""
    return study_table(Study.of_one(evaluation), chosen)


def why_empty(study: Study) -> str:
    return NOTHING_COVERED if len(study.groups) == 1 else NOTHING_SHARED


def study_table(study: Study, chosen: Chosen = (None, None)) -> RenderableType:
    """The scores on known words, then any on composed words, and the notes."""
    if not study.names and not study.left_out:
        return Text("No benchmarks were run.", "dim")
    parts = _tables(study, chosen)
    if composed := _tables(study.on_composed(), chosen):
        parts += [Text(), Text(COMPOSED_TITLE), *composed]
    sentences = notes(study) if parts else [why_empty(study)]
    if left_out := left_out_note(study):
        sentences.append(left_out)
    return Group(*parts, *(Text(visible(sentence), "dim") for sentence in sentences))


def text_table(rows: list[list[str]]) -> Table:
    """A table of plain text. The first row has the titles."""
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for title in rows[0]:
        table.add_column(Text(visible(title)), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _tables(study: Study, chosen: Chosen) -> list[RenderableType]:
    """The study's columns, in as many tables as 80 characters need. Those on texts come last."""
    titles, all_blocks = list(study.columns), list(blocks(study))
    parts: list[RenderableType] = []
    for of_texts, chosen_row in zip((False, True), chosen, strict=True):
        places = [place for place, title in enumerate(titles) if (title in TEXT_NAMES) == of_texts]
        at_once = 4 if len(places) == 4 else 3
        for start in range(0, len(places), at_once):
            parts += [Text()] if parts else []
            parts.append(_table(titles, all_blocks, places[start : start + at_once], chosen_row))
    return parts


def _table(titles: list[str], all_blocks: list[Block], columns: list[int], chosen: str | None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    has_labels = len(all_blocks) > 1 or all_blocks[0].seeds != 1
    if has_labels:
        table.add_column("vectors", overflow="fold")
    table.add_column("strategy", no_wrap=True)
    for column in columns:
        table.add_column(Text(visible(titles[column])), overflow="fold", min_width=14)
    for block in all_blocks:
        shown = {scorer: [cells[column] for column in columns] for scorer, cells in block.rows.items()}
        rows = [
            [Text(scorer), *map(_styled, cells)] for scorer, cells in shown.items() if any(map(str, cells))
        ]
        if block.coverage:
            rows.append(
                [Text(text, "dim") for text in ("coverage", *(percent(block.coverage[i]) for i in columns))]
            )
        labels = iter(_label_lines(block))
        for row in rows:
            label = [Text(visible(next(labels, "")))] if has_labels else []
            table.add_row(*label, *row, style="bold" if row[0].plain == chosen else None)
        table.add_section()
    return table


def _label_lines(block: Block) -> list[str]:
    lines = [block.label]
    if block.seeds and block.seeds > 1:
        lines.append(f"{block.seeds} seeds")
    if block.seconds is not None:
        lines.append(f"trained in {block.seconds:.1f} s")
    return lines


def _styled(cell: Cell) -> Text:
    text = Text(str(cell))
    text.highlight_regex(r"±\S+|≈", "dim")
    text.highlight_words(["▲"], "green")
    text.highlight_words(["▼"], "red")
    return text
