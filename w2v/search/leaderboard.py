"""The trials as a table and a CSV file, and the winner as a command."""

import csv
from pathlib import Path
from typing import Any

from rich.table import Table

from w2v.config.overrides import override_key
from w2v.config.settings import Settings
from w2v.evaluation.table import text_table
from w2v.io.commands import shell_command
from w2v.search.ledger import Ledger, Trial

SHOWN = {
    "loss": "loss.name",
    "architecture": "model.architecture",
    "window": "model.window",
    "sample": "model.sample",
    "negatives": "loss.negatives",
    "exponent": "loss.exponent",
    "lr": "train.lr",
    "epochs": "train.epochs",
}


def leaderboard(ledger: Ledger, base: Settings) -> list[dict[str, Any]]:
    searched = dict.fromkeys(key for trial in ledger.trials for key in trial.changes)
    columns = SHOWN | {key: key for key in searched if key not in SHOWN.values()}
    rows = []
    for trial in ledger.ranked():
        settings = trial.settings(base)
        values = settings.values()
        if not settings.loss.kind.draws_noise:
            values |= {"loss.negatives": None, "loss.exponent": None}
        row = {"trial": trial.number, "score": trial.score, "seconds": round(trial.seconds, 1)}
        outcome = {"strategy": trial.strategy, "status": trial.status}
        chosen = {name: values[key] for name, key in columns.items()}
        rows.append({**row, **outcome, **chosen, "error": trial.error})
    return rows


def write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def leaderboard_table(rows: list[dict[str, Any]]) -> Table:
    columns = [name for name in rows[0] if name != "error"]
    short = {"architecture": "model", "negatives": "k", "exponent": "exp"}
    text = [[short.get(name, name) for name in columns]]
    for row in rows:
        cells = row | {"score": None if row["score"] is None else f"{row['score']:.4f}"}
        text.append(["" if cells[name] is None else str(cells[name]) for name in columns])
    return text_table(text)


def retraining_command(trial: Trial, base: Settings, overrides: list[str], extra: dict[str, Any]) -> str:
    """The command that trains a trial's model as a run. `overrides` are the search's."""
    changes, settings = trial.changes | extra, trial.settings(base)
    if "loss.name" in changes and settings.loss.kind.draws_noise:  # a run would take that loss's default
        changes["loss.negatives"] = settings.loss.negatives
    if trial.chosen != base.changed(trial.changes).chosen():  # the defaults have changed since it ran
        changes |= trial.chosen
    dropped = ("tune", "run.", *changes)
    own = [override for override in overrides if not override_key(override).startswith(dropped)]
    return shell_command("w2v-train", [*own, *(f"{key}={value}" for key, value in changes.items())])
