"""A bar chart of training throughput."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from w2v.errors import SettingsError

TRAINERS = {
    "cached": ("w2v", "#2563eb"),
    "gensim": ("gensim", "#9ca3af"),
    "gensim_lists": ("gensim on lists", "#9ca3af"),
    "fasttext": ("fastText", "#d97706"),
}


def plot_speeds(files: Sequence[str], path: Path) -> None:
    """Draw a group of bars for each model in the results files. A bar is the median of its runs."""
    if not files:
        raise SettingsError("benchmark.kind=plot needs benchmark.results=[A/results.json,B/results.json]")
    from matplotlib.figure import Figure

    groups: dict[str, list[dict[str, Any]]] = {}
    for file in files:
        results = json.loads(Path(file).read_text())
        model, loss = results["settings"]["model"], results["settings"]["loss"]
        label = f"{model['architecture']}, dim {model['dim']}, {loss['negatives']} negatives"
        groups.setdefault(label, []).extend(results["rows"])

    figure = Figure(figsize=(7, 1 + 0.6 * len(groups)), layout="constrained")
    axes = figure.add_subplot()
    legend = {}
    for place, rows in enumerate(groups.values()):
        for slot, (run, (name, colour)) in enumerate(TRAINERS.items()):
            speeds = [row["tokens_per_second"] / 1e6 for row in rows if row["run"] == run]
            if speeds:
                legend[name] = axes.barh(place + 0.22 * (slot - 1.5), median(speeds), 0.2, color=colour)
                axes.bar_label(legend[name], fmt="%.2f", padding=3, fontsize=8)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.set_xlabel("million tokens a second")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(list(legend.values()), list(legend), frameon=False, loc="center right")
    figure.savefig(path, dpi=110)
