"""The ranked trials as a table and as a CSV file, and the command that retrains one of them."""

import csv
from pathlib import Path
from typing import Any

from rich.table import Table

from w2v.config.overrides import override_key, unquoted
from w2v.config.settings import Settings
from w2v.evaluation.table import text_table
from w2v.io.commands import shell_command
from w2v.search.ledger import Ledger, Trial

ALWAYS_SHOWN = {
    "loss": "loss.name",
    "architecture": "model.architecture",
    "window": "model.window",
    "sample": "model.sample",
    "negatives": "loss.negatives",
    "exponent": "loss.exponent",
    "lr": "train.lr",
    "epochs": "train.epochs",
}
"""The settings that always have a column, by its title. Any other setting has one if a trial changed it."""


def leaderboard(ledger: Ledger, base: Settings) -> list[dict[str, Any]]:
    """A row for each trial, the best first. `base` is the settings of the search."""
    searched = [key for trial in ledger.trials for key in trial.changes]
    columns = ALWAYS_SHOWN | {key: key for key in searched if key not in ALWAYS_SHOWN.values()}
    rows = []
    for trial in ledger.ranked():
        settings = trial.settings(base)
        values = settings.values()
        if not settings.loss.kind.draws_noise:
            values |= {"loss.negatives": None, "loss.exponent": None}
        if not settings.window_kernel:
            values["train.faster_rare_words"] = None
        row = {
            "trial": trial.number,
            "score": trial.score,
            "seconds": round(trial.seconds, 1),
            "strategy": trial.strategy,
            "status": trial.status,
            **{title: values[key] for title, key in columns.items()},
            "error": trial.error,
        }
        rows.append(row)
    return rows


def write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    """Write the rows that `leaderboard` returns, with their keys as the header."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def leaderboard_table(rows: list[dict[str, Any]]) -> Table:
    """The leaderboard for the terminal, with shorter titles and without the errors."""
    columns = [name for name in rows[0] if name != "error"]
    short_titles = {
        "architecture": "model",
        "negatives": "k",
        "exponent": "exp",
        "train.faster_rare_words": "rare",
    }
    text = [[short_titles.get(name, name) for name in columns]]
    for row in rows:
        text.append([_cell(name, row[name]) for name in columns])
    return text_table(text)


def _cell(column: str, value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if column == "score" else str(value)


def retraining_command(trial: Trial, base: Settings, overrides: list[str], extra: dict[str, Any]) -> str:
    """The `w2v-train` command that trains a trial's model again.

    `base` and `overrides` are the search's settings and overrides. `extra` holds what the search decided for
    all its trials and a run would decide differently.
    """
    changes = trial.changes | extra
    settings = trial.settings(base)
    if "loss.name" in changes and settings.loss.kind.draws_noise:  # a run would take that loss's default
        changes["loss.negatives"] = settings.loss.negatives
    chosen_today = base.changed(trial.changes).chosen()
    if trial.chosen.items() - chosen_today.items():  # the defaults have changed since the trial ran
        changes |= trial.chosen
    dropped = ("tune", "run.", *changes)
    kept = [unquoted(override) for override in overrides if not override_key(override).startswith(dropped)]
    return shell_command("w2v-train", [*kept, *(f"{key}={value}" for key, value in changes.items())])
