"""The report's charts, as the plain data that plotly.js draws."""

import html
import math
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from w2v.evaluation.scores import Evaluation
from w2v.io.text import visible
from w2v.report.projection import spaced_out
from w2v.vectors.queries import best_rows
from w2v.vectors.strategies import SAME_COSINES, strategy_and_centring

Figure = dict[str, Any]
"""A plotly.js figure: its traces under `data`, and its `layout`."""

COLOURS = {"W": "#0072b2", "V": "#e69f00", "concat": "#009e73", "mean": "#cc79a7"}
"""From Okabe and Ito's palette, which readers with colour blindness can tell apart."""

PALETTE = (*COLOURS.values(), "#d55e00", "#56b4e9", "#202124")
_MOST_POINTS = 2000
"""A longer curve is thinned out to this many points."""
_MOST_CATEGORIES = 40
_MAP_WIDTH, _MAP_HEIGHT = 960, 640
"""The map's size in pixels, by which labels are spaced."""
_LIST_AXIS = {"type": "category", "autorange": "reversed"}
"""An axis that lists names from the top down."""


def score_figure(evaluation: Evaluation, name: str) -> Figure:
    """A chart of each scorer's score called `name`, with its 95% interval as an error bar."""
    scores = {strategy: evaluation.scores[strategy][name] for strategy in evaluation.rows}
    traces = [
        _dot(strategy, strategy, score, evaluation.intervals[strategy][name])
        for strategy, score in scores.items()
        if score is not None
    ]
    return _figure(traces, name, 90 + 28 * len(traces), yaxis=_LIST_AXIS)


def comparison_figure(points: Mapping[str, Mapping[str, tuple[float, float | None]]]) -> Figure:
    """A chart with a dot for each model and strategy. `points` is `Comparison.points`."""
    traces = []
    for label, by_strategy in points.items():
        for strategy, (score, margin) in by_strategy.items():
            interval = None if margin is None else (score - margin, score + margin)
            traces.append(_dot(f"{_label(label)}, {strategy}", strategy, score, interval))
    return _figure(traces, "objective", 90 + 24 * len(traces), yaxis=_LIST_AXIS)


def _dot(label: str, strategy: str, score: float, interval: tuple[float, float] | None) -> dict[str, Any]:
    """The trace of one score, with its interval as an error bar."""
    low, high = interval or (score, score)
    colour = COLOURS.get(strategy_and_centring(strategy)[0], "#202124")
    bars = {"array": [max(0, high - score)], "arrayminus": [max(0, score - low)], "visible": bool(interval)}
    hover = f"{label}: {score:.3f}"
    if interval:
        hover += f" ({low:.3f} to {high:.3f})"
    return {
        "x": [score],
        "y": [label],
        "mode": "markers",
        "marker": {"color": colour, "size": 10},
        "error_x": {"type": "data", "symmetric": False, "color": colour, **bars},
        "hovertemplate": hover + "<extra></extra>",
    }


def category_figure(evaluation: Evaluation, name: str) -> Figure:
    """A chart of each strategy's accuracy in the covered categories of the analogy benchmark `name`."""
    covered = [(title, row) for title, row in evaluation.analogy_categories[name].items() if row["covered"]]
    shown = covered[:_MOST_CATEGORIES]
    labels = [f"{_label(title)} ({row['covered']:,} of {row['questions']:,})" for title, row in shown]
    traces = [
        {
            "x": [row["accuracy"][strategy] for _, row in shown],
            "y": labels,
            "name": strategy,
            "mode": "markers",
            "marker": {"color": COLOURS[strategy], "size": 10, "opacity": 0.85},
            "hovertemplate": "%{x:.1%}",
        }
        for strategy in evaluation.strategies
        if strategy not in SAME_COSINES
    ]
    heading = name if shown == covered else f"{name}: the first {len(shown)} of {len(covered)} categories"
    accuracy_axis = {"tickformat": ".0%", "rangemode": "nonnegative", "title": {"text": "accuracy"}}
    axes = {"xaxis": accuracy_axis, "yaxis": _LIST_AXIS}
    return _figure(traces, heading, 120 + 26 * len(shown), **axes, showlegend=True, hovermode="y unified")


def curve_figure(history: Mapping[str, Sequence[float]], key: str, title: str) -> Figure | None:
    """A chart of `history[key]` against `history["epoch"]`, or None if it has no finite points."""
    pairs = zip(history.get("epoch", ()), history.get(key, ()), strict=False)
    points = [(float(x), float(y)) for x, y in pairs if y is not None and math.isfinite(x + y)]
    if not points:
        return None
    stride = math.ceil(len(points) / _MOST_POINTS)
    points = points[::-stride][::-1]  # counting from the end keeps the last point
    number = "%{y:.4f}" if key == "loss" else "%{y:.3s}"
    trace = {
        "x": [x for x, _ in points],
        "y": [y for _, y in points],
        "mode": "lines+markers" if len(points) < 40 else "lines",
        "line": {"color": COLOURS["W"]},
        "hovertemplate": f"epoch %{{x:.2f}}: {number}<extra></extra>",
    }
    yaxis = {} if key == "loss" else {"rangemode": "tozero", "tickformat": "~s"}
    xaxis = {"title": {"text": "epoch"}, "rangemode": "tozero"}
    return _figure([trace], title, 280, xaxis=xaxis, yaxis=yaxis)


def lines_figure(lines: Mapping[str, Sequence[tuple[float, float]]], title: str, x_title: str) -> Figure:
    """A chart with a line through each list of (x, score). A strategy's line has the strategy's colour."""
    traces = []
    for (label, points), spare_colour in zip(lines.items(), cycle(PALETTE)):
        trace = {
            "x": [x for x, _ in points],
            "y": [y for _, y in points],
            "name": _label(label),
            "mode": "lines+markers",
            "line": {"color": COLOURS.get(label, spare_colour)},
            "hovertemplate": "%{y:.3f}",
        }
        traces.append(trace)
    xaxis = {"title": {"text": x_title}, "rangemode": "tozero"}
    legend = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    return _figure(traces, title, 340, xaxis=xaxis, showlegend=True, legend=legend)


def map_figure(words: list[str], vectors: np.ndarray, points: np.ndarray) -> Figure:
    """A map with each word at its point from `project`. `vectors` are their unit vectors, [words, dim].

    A word is labelled if there is room. Hovering over it lists its nearest `words` by cosine.
    """
    cosines = vectors @ vectors.T
    labels = [_label(word) for word in words]
    hovers = []
    for row, label in enumerate(labels):
        neighbours = [labels[neighbour] for neighbour in best_rows(cosines[row], 5) if neighbour != row]
        hovers.append(f"<b>{label}</b><br>" + ", ".join(neighbours[:4]))
    widths = np.array([_pixels(word[:40]) for word in words]) / _MAP_WIDTH
    labelled = spaced_out(points, widths, 15 / _MAP_HEIGHT)
    trace = {
        "x": points[:, 0].astype(float).round(4).tolist(),
        "y": points[:, 1].astype(float).round(4).tolist(),
        "text": [label if room else "" for label, room in zip(labels, labelled, strict=True)],
        "hovertext": hovers,
        "hoverinfo": "text",
        "hoverlabel": {"bgcolor": "white"},
        "mode": "markers+text",
        "textposition": "top center",
        "textfont": {"size": 11},
        "marker": {"color": COLOURS["W"], "size": 6, "opacity": 0.4},
    }
    hidden = {"visible": False, "range": [-0.05, 1.05]}
    figure = _figure([trace], "", _MAP_HEIGHT + 80, xaxis=hidden, yaxis=hidden)
    figure["layout"]["margin"] = dict.fromkeys("lrtb", 4)
    return figure | {"labels": labels}  # page.html shows all of these once the map is zoomed in


def _figure(traces: list[dict[str, Any]], title: str, height: int, **layout: Any) -> Figure:
    """A scatter chart of these traces, with the layout that all charts share."""
    for axis in ("xaxis", "yaxis"):
        layout[axis] = {"automargin": True, "gridcolor": "#e8eaed", "zeroline": False, **layout.get(axis, {})}
    base = {
        "title": {"text": _label(title, 80), "font": {"size": 14}, "x": 0.5},
        "height": height,
        "margin": {"l": 50, "r": 16, "t": 40, "b": 36},
        "showlegend": False,
        "hovermode": "closest",
    }
    return {"data": [{"type": "scatter", **trace} for trace in traces], "layout": base | layout}


def _label(text: str, longest: int = 40) -> str:
    """Shorten and escape a text, since plotly reads tags and entities in its labels."""
    return html.escape(visible(text if len(text) <= longest else text[: longest - 1] + "…"), quote=False)


def _pixels(word: str) -> float:
    """The rough width of a word's label. Korean and Chinese letters are wider than Latin ones."""
    return 6 + sum(11 if unicodedata.east_asian_width(letter) == "W" else 6.2 for letter in word)
