"""Writing a run's report, as one HTML file that needs no network."""

import json
import os
import pkgutil
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from w2v.corpus.account import Account
from w2v.evaluation.controls import SPELLING
from w2v.evaluation.findings import verdicts
from w2v.evaluation.run import barely_covered
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.space import Space
from w2v.evaluation.study import Study
from w2v.evaluation.table import COMPOSED_TITLE, NOTHING_COVERED, left_out_note, notes
from w2v.evaluation.texts import TEXT_NAMES
from w2v.io.atomic import new_file
from w2v.io.text import labelled
from w2v.report import figures, items, tables
from w2v.report.figures import Figure
from w2v.report.projection import project
from w2v.training.progress import lines_of
from w2v.vectors.examples import content_rows, example_words, familiar_rows
from w2v.vectors.model import Model
from w2v.vectors.strategies import STRATEGIES, TFIDF

MAP_WORDS = 500
EXAMPLE_WORDS = 8
EXAMPLE_ITEMS = 9
MAP_NOTE = (
    "They are placed by t-SNE: near points are similar, and long distances mean little. Hover for "
    "neighbours, drag to zoom, double-click to go back."
)
TEXTS_NOTE = (
    "A pooling makes a text's vector from those of its words. A row that names none has their plain mean. "
    "sif gives common words less weight, and whitened also gives every direction the same variance. Each "
    "row is marked against TF-IDF, with a 95% bootstrap interval for one seed."
)
MAKER = "made by w2v plot"
"""The text by which a map is known as our own, and so may be replaced."""
CURVES_NOTE = (
    "Each finalist on the search half, as it trained. Its learning rate falls until the end, so a shorter "
    "run would score more than a point on the way."
)
MEANINGS = {
    "W": "The input vectors, from which the model predicts. Most tools keep only these.",
    "V": "The output vectors, which stand for the {noun}s that are predicted.",
    "concat": "W⊕V: each {noun}'s input and output vector side by side, with twice the dimensions.",
    "mean": "(W + V) / 2: the average of the two. Their sum points the same way, and scores the same.",
    "centred": "The same vectors, once the mean vector of the vocabulary is subtracted from each.",
    "untrained": "Random vectors for the same {noun}s: what a benchmark gives without any training.",
    SPELLING: "Random vectors for their n-grams: what a benchmark gives for spelling alone.",
    "recommend": "The model's prediction of the next {noun}, from the last five.",
    TFIDF: "A baseline, which needs no training: it compares texts by the words that they share.",
    "popularity": "A baseline, which always answers with the most frequent {noun}s.",
    "cooccurrence": "A baseline, which counts the {noun}s near the last five in the training data.",
}


class Curve(NamedTuple):
    """A model's scores, by the share of its training that was done, and the tokens and seconds of all."""

    scores: dict[float, float]
    tokens: int
    seconds: float


class Comparison(NamedTuple):
    """A comparison of several models, such as a search's finalists."""

    title: str
    verdict: str
    """The sentence that opens the page."""
    tables: list[tuple[str, list[list[str]]]]
    """Each table, with its titles in the first row, after the explanation that goes above it."""
    points: Mapping[str, Mapping[str, tuple[float, float | None]]]
    """The chart: `points[model][strategy]` is a score and half the width of its 95% interval, if any."""
    curves: Mapping[str, Curve]


@threadpool_limits.wrap(limits=1, user_api="blas")  # the products are too small to gain from threads
def write_report(
    path: str | os.PathLike[str],
    model: Model,
    evaluation: Evaluation,
    history: Mapping[str, Sequence[float]],
    title: str,
    settings: Mapping[str, Any],
    comparison: Comparison | None = None,
    warnings: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    noun: str = "word",
    histories: Sequence[items.History] = (),
) -> None:
    """Write a run's report: its scores, training curves, example neighbours, word map and settings.

    `history` has the lists `epoch`, `loss` and `tokens_per_second`, with an entry for each measurement.
    `settings` is a nested dict. `comparison` adds a section on several models, and its verdict replaces the
    one on the strategies. `warnings` are shown near the top. `labels` gives readable names to keys, and
    `noun` is what the keys are called. `histories` are examples of recommending.
    """
    strategy = model.default_scorer
    space = Space(model, model.strategies, evaluation.center)
    charts = _Charts()
    labels = labels or {}
    sections = [
        _opening(model, evaluation, comparison, noun),
        _warnings(warnings),
        _comparison(comparison, charts),
        _recommendations(histories, labels),
        _strategies(evaluation, strategy, charts, noun),
        _texts(evaluation, model.text_scorer, charts),
        _analogies(evaluation, charts),
        _curves(model, charts),
        _input(model, noun),
        _training(history, charts),
        _neighbours(space, labels) if noun == "word" else _similar_items(space, strategy, labels, noun),
        _map(space, labels, strategy, charts, noun),
        _section("Settings", "", tables.settings_table(settings)) if settings else "",
    ]
    facts = [f"{len(model.words):,} {noun}s", f"dim {model.dim}", f"default strategy {strategy}"]
    if evaluation.center:
        facts.append("mean-centred")
    _write_page(Path(path), title, facts, sections, charts)


def write_comparison(
    path: Path, evaluation: Evaluation, model: Model, title: str, comparison: Comparison | None, noun: str
) -> None:
    """Write a short page: the verdict, and the comparison of models or else that of the strategies."""
    charts = _Charts()
    scores = _comparison(comparison, charts) or _strategies(evaluation, model.default_scorer, charts, noun)
    texts = _texts(evaluation, model.text_scorer, charts)
    _write_page(path, title, [], [_opening(model, evaluation, comparison, noun), scores, texts], charts)


def write_figure(path: Path, title: str, figure: Figure) -> None:
    """Write a page that holds one map of words."""
    charts = _Charts()
    note = f"The chosen words, each with its neighbours in one colour. {MAP_NOTE}"
    _write_page(path, title, [MAKER], [_section("Map", note, charts.add("map", figure))], charts)


def _write_page(path: Path, title: str, facts: list[str], sections: list[str], charts: "_Charts") -> None:
    page = Template((files("w2v.report") / "page.html").read_text(encoding="utf-8")).substitute(
        title=tables.escape(title),
        facts=" · ".join(facts),
        style=(files("w2v.report") / "page.css").read_text(encoding="utf-8"),
        sections="\n".join(filter(None, sections)),
        # With `<` escaped, no word can end the script element.
        figures=json.dumps(charts.figures, allow_nan=False).replace("<", "\\u003c"),
        plotly=(pkgutil.get_data("plotly", "package_data/plotly.min.js") or b"").decode(),
    )
    with new_file(path) as new:
        new.write_text(page, encoding="utf-8")


class _Charts:
    """Collects the figures, and gives each the element it is drawn in."""

    def __init__(self) -> None:
        self.figures: dict[str, Figure] = {}

    def add(self, kind: str, figure: Figure | None) -> str:
        """Keep a figure, and return the HTML element to draw it in. `kind` is that element's CSS class."""
        if figure is None:
            return ""
        name = f"{kind}-{len(self.figures)}"
        self.figures[name] = figure
        return f'<div class="chart {kind}" id="{name}" style="height:{figure["layout"]["height"]}px"></div>'


def _opening(model: Model, evaluation: Evaluation, comparison: Comparison | None, noun: str) -> str:
    """The verdict, which model the scores belong to, and what the names of the strategies mean."""
    verdict = " ".join(verdicts(evaluation, model, comparison.verdict if comparison else None))
    on_page = [*evaluation.strategies, *evaluation.scorers, "centred", *(STRATEGIES if comparison else ())]
    names = [name for name in MEANINGS if name in on_page]
    terms = "".join(f"<dt>{name}</dt><dd>{MEANINGS[name].format(noun=noun)}</dd>" for name in names)
    whose_scores = model.info.get("note_on_scores")
    note = f"<p>{tables.escape(whose_scores)}</p>" if whose_scores else ""
    return f'<p id="verdict">{tables.escape(verdict)}</p>{note}<dl id="terms">{terms}</dl>'


def _warnings(warnings: Sequence[str]) -> str:
    if not warnings:
        return ""
    paragraphs = [f'<p class="worse">{tables.escape(warning)}</p>' for warning in warnings]
    return _section("Warnings", "", "".join(paragraphs))


def _comparison(comparison: Comparison | None, charts: _Charts) -> str:
    if not (comparison and comparison.points):
        return ""
    parts = []
    for number, (note, rows) in enumerate(comparison.tables):
        parts.append(f'<p class="dim">{tables.escape(note)}</p>{tables.text_table(rows, number)}')
    plots = ""
    for unit in ("seconds", "tokens"):
        lines = {}
        for label, curve in comparison.curves.items():
            lines[label] = [(share * getattr(curve, unit), score) for share, score in curve.scores.items()]
        plots += charts.add("progress", figures.lines_figure(lines, f"Objective against {unit}", unit))
    parts.append(f'<p class="dim">{CURVES_NOTE}</p><div class="row">{plots}</div>')
    parts.append(charts.add("comparison", figures.comparison_figure(comparison.points)))
    return _section(comparison.title, "", "".join(parts))


def _strategies(evaluation: Evaluation, chosen: str, charts: _Charts, noun: str) -> str:
    if not evaluation.names:
        return _section("Strategies", "No benchmarks were run.", "")
    evaluation = evaluation.without(TEXT_NAMES)
    if not evaluation.names:
        return ""
    study = Study.of_one(evaluation)
    sentences = [NOTHING_COVERED]
    body = ""
    if study.names:
        sentences = [
            f"Training gives each {noun} two vectors, and a strategy is a way to turn them into one.",
            f"Coverage is the share of a benchmark's questions that can be asked with the known {noun}s.",
        ]
        if evaluation.with_intervals:
            sentences += ["Each score has a 95% bootstrap interval, for one seed.", *notes(study)[1:]]
        shown = evaluation.without(study.left_out)
        plots = "".join(charts.add("score", figures.score_figure(shown, name)) for name in shown.names)
        body = f'{tables.scores_table(shown, chosen)}<div class="row">{plots}</div>'
    composed = study.on_composed()
    if composed.names:
        table = tables.scores_table(composed.groups[0].first.without(composed.left_out), chosen)
        body += f'<p class="dim">{COMPOSED_TITLE}</p>{table}'
    note = " ".join(filter(None, [*sentences, left_out_note(study)]))
    return _section("Strategies", tables.escape(note), body)


def _texts(evaluation: Evaluation, chosen: str, charts: _Charts) -> str:
    shown = evaluation.only(TEXT_NAMES).without(barely_covered(evaluation))
    if not shown.names:
        return ""
    ranks = {f" Recall counts the first {items.k} documents." for items in shown.outcomes.values() if items.k}
    plots = "".join(charts.add("score", figures.score_figure(shown, name)) for name in shown.names)
    table = tables.scores_table(shown, chosen, "text-scores")
    return _section("Text vectors", TEXTS_NOTE + "".join(ranks), f'{table}<div class="row">{plots}</div>')


def _analogies(evaluation: Evaluation, charts: _Charts) -> str:
    names = [name for name in evaluation.analogy_categories if name not in barely_covered(evaluation)]
    plots = "".join(charts.add("categories", figures.category_figure(evaluation, name)) for name in names)
    note = "Beside each category: how many of its questions could be asked."
    return _section("Analogies by category", note, plots) if plots else ""


def _curves(model: Model, charts: _Charts) -> str:
    lines = lines_of(model.info.get("curve", ()))
    plots = "".join(charts.add("curve", figures.lines_figure(lines[name], name, "epoch")) for name in lines)
    note = "The learning rate falls until the end, so a shorter run would score more than a point on the way."
    return _section("Scores during training", note, f'<div class="row">{plots}</div>') if plots else ""


def _input(model: Model, noun: str) -> str:
    if "input" not in model.info:
        return ""
    account = Account(**model.info["input"])
    paragraphs = [f"<p>{tables.escape(text)}</p>" for text in account.sentences(noun) + account.warnings]
    return _section("Input", "", "".join(paragraphs))


def _training(history: Mapping[str, Sequence[float]], charts: _Charts) -> str:
    plots = charts.add("loss", figures.curve_figure(history, "loss", "Loss"))
    plots += charts.add("speed", figures.curve_figure(history, "tokens_per_second", "Tokens a second"))
    return _section("Training", "", f'<div class="row">{plots}</div>') if plots else ""


def _recommendations(histories: Sequence[items.History], labels: Mapping[str, str]) -> str:
    note = "Held-out sequences, chosen for their popular items. Those are easier to predict than most."
    return (
        _section("Recommendations", note, items.histories_table(list(histories), labels)) if histories else ""
    )


def _similar_items(space: Space, strategy: str, labels: Mapping[str, str], noun: str) -> str:
    among = len(familiar_rows(space.model))
    note = f"Popular {noun}s, each with the nearest of the {among:,} most frequent, by cosine on {strategy}."
    cards = items.similar_cards(items.similar_items(space, strategy, EXAMPLE_ITEMS), labels)
    return _section(f"Similar {noun}s", note, cards)


def _neighbours(space: Space, labels: Mapping[str, str]) -> str:
    words = [labelled(word, labels) for word in space.model.words] if labels else space.model.words
    rows = [space.model.words.index(word) for word in example_words(space.model, EXAMPLE_WORDS)]
    note = "The nearest words by cosine."
    if len(words) > tables.NEIGHBOUR_WORDS:
        note = f"The nearest words by cosine among the {tables.NEIGHBOUR_WORDS:,} most frequent."
    return _section("Neighbours", note, tables.neighbours_table(space, rows, words))


def _map(space: Space, labels: Mapping[str, str], strategy: str, charts: _Charts, noun: str) -> str:
    model = space.model
    rows = content_rows(model, MAP_WORDS) if noun == "word" else familiar_rows(model)[:MAP_WORDS]
    keys = [model.words[row] for row in rows]
    names = [labelled(key, labels) if noun == "word" else labels.get(key, key) for key in keys]
    vectors = space.unit(strategy, rows)
    figure = figures.map_figure(names, vectors, project(vectors))
    note = f"{len(rows):,} frequent {noun}s in strategy {strategy}. {MAP_NOTE}"
    return _section("Map", note, charts.add("map", figure))


def _section(title: str, note: str, body: str) -> str:
    note = f'<p class="dim">{note}</p>' if note else ""
    return f"<section><h2>{title}</h2>{note}{body}</section>"
