"""A study's table for a paper, in Markdown, LaTeX or CSV. Labels stay text in each."""

import csv
import io
import re

from w2v.errors import SettingsError
from w2v.evaluation.study import Study
from w2v.evaluation.table import COMPOSED_TITLE, Block, blocks, left_out_note, notes, percent, why_empty
from w2v.io.text import as_cell, markdown_table, markdown_text, visible

_LEADING_TITLES = ["vectors", "seeds", "seconds", "strategy"]
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
    "≈": r"$\approx$",
}


def paper_table(study: Study, format: str) -> str:
    """The study as `markdown`, `latex` or `csv`. Scores on composed words follow those on known ones."""
    parts = {kind: part for kind, part in (("known", study), ("composed", study.on_composed())) if part.names}
    if not parts:
        raise SettingsError(" ".join(filter(None, [why_empty(study), left_out_note(study)])))
    if format == "csv":
        return _csv(parts)
    as_table, as_text = (_markdown, markdown_text) if format == "markdown" else (_latex, _latex_text)
    paragraphs = []
    for kind, part in parts.items():
        if kind == "composed":
            paragraphs.append(as_text(COMPOSED_TITLE))
        paragraphs.append(as_table([*_LEADING_TITLES, *part.columns], list(map(_text_rows, blocks(part)))))
    legend = as_text(" ".join(filter(None, [*notes(study), left_out_note(study)])))
    return "\n\n".join([*paragraphs, f"% {legend}" if format == "latex" else legend])


def _text_rows(block: Block) -> list[list[str]]:
    """A block as rows of text. Only the first has its label."""
    rows = [[scorer, *map(str, cells)] for scorer, cells in block.rows.items()]
    if block.coverage:
        rows.append(["coverage", *map(percent, block.coverage)])
    label = [block.label, str(block.seeds or ""), "" if block.seconds is None else f"{block.seconds:.1f}"]
    return [[*(label if number == 0 else [""] * len(label)), *row] for number, row in enumerate(rows)]


def _markdown(titles: list[str], sections: list[list[list[str]]]) -> str:
    return markdown_table(titles, (row for section in sections for row in section))


def _latex(titles: list[str], sections: list[list[list[str]]]) -> str:
    """A `tabular` that needs no package."""
    lines = [f"\\begin{{tabular}}{{lrr{'l' * (len(titles) - 3)}}}", r"\hline"]
    for section in [[titles], *sections]:
        lines += [" & ".join(map(_latex_text, row)) + r" \\" for row in section]
        lines.append(r"\hline")
    return "\n".join([*lines, r"\end{tabular}"])


def _latex_text(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", visible(text).translate(str.maketrans(_LATEX)))


def _score_title(name: str) -> str:
    """A score's title in the CSV file, which differs from those of the other columns."""
    return f"{name} score" if name in (*_LEADING_TITLES, "items") else as_cell(name)


def _csv(parts: dict[str, Study]) -> str:
    """A row for each scorer. Each score has three columns: its value, its margin and its verdict."""
    titles = list(dict.fromkeys(title for part in parts.values() for title in part.columns))
    score_titles = [
        _score_title(title) + suffix for title in titles for suffix in ("", "_margin", "_verdict")
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_LEADING_TITLES, "items", *score_titles], lineterminator="\n")
    writer.writeheader()
    for kind, part in parts.items():
        names = list(map(_score_title, part.columns))
        for block in blocks(part):
            label = {
                "vectors": as_cell(block.label),
                "seeds": block.seeds,
                "seconds": block.seconds,
                "items": kind,
            }
            for scorer, cells in block.rows.items():
                row = label | {"strategy": scorer}
                for name, (found, verdict, _) in zip(names, cells, strict=True):
                    if found:
                        row |= {name: found.value, f"{name}_margin": found.margin, f"{name}_verdict": verdict}
                writer.writerow(row)
            if block.coverage:
                writer.writerow(
                    label | {"strategy": "coverage"} | dict(zip(names, block.coverage, strict=True))
                )
    return text.getvalue().removesuffix("\n")
