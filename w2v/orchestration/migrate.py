"""Brings what an older release stored up to date.

Version 1 of `run.json` held a config whose `auto`s were resolved anew on each resume. Two releases wrote it.
The second named its rules in `train.version` and `corpus.version`, and the first had those of version 1.
The defaults and rules here are theirs, and must never change.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from w2v.config.dotted import flatten, nested
from w2v.config.groups import TrainSettings
from w2v.config.overrides import override_key
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.folder import Folder
from w2v.orchestration.record import VERSION, Record
from w2v.training.checkpoint import Checkpointer, LazyArrays, checkpoint_name, load_checkpoint
from w2v.training.continued import EarlierModel, open_earlier_model

_VERSION_KEYS = ("corpus.version", "train.version")
_LATER_SETTINGS = {
    "corpus": {
        **dict.fromkeys(("revision", "user", "item", "time", "gap", "target", "weight")),
        "quoting": "auto",
        "kind": "text",
        "directed": False,
        "walks": 10,
        "length": 80,
        "p": 1.0,
        "q": 1.0,
        "version": 1,
    },
    "evaluation": {"encoding": "utf-8"},
    "phrases": {"passes": 0, "threshold": 10.0, "min_count": 5},
    "model": {"context": "both", "min_n": 3, "max_n": 0, "buckets": 2_000_000, "jamo": False},
    "train": {"init": None, "freeze": False, "slow_old_words": True, "version": 1},
}
"""The settings that a stored config may lack, with the values at which they behave as its release did."""
_LATER_TUNE_SETTINGS = {"seeds": 1, "items": {}, "trials_per_gpu": "auto", "demo_epochs": 3}
_SGD_RATES = {"skipgram": 0.025, "classic": 0.05, "exact": 0.15}
_FUSED_RATES = {
    "sampled_softmax": {"skipgram": 0.025, "classic": 0.07, "exact": 0.2},
    "nce": {"skipgram": 0.035, "classic": 0.06, "exact": 0.18},
}


def migrate(stored: dict[str, Any]) -> Record:
    """Today's record for a stored one of any version. Nothing is written."""
    if stored["version"] > VERSION:
        raise SettingsError("This run was started by a newer w2v. Upgrade to continue it.")
    if stored["version"] == VERSION:
        return Record(**stored)
    old = _old_settings(stored)
    values = {key: value for key, value in old.items() if key not in _VERSION_KEYS}
    record = Record(
        kind=stored["kind"],
        id=stored["id"],
        storage=stored["storage"],
        overrides=[
            override for override in stored["overrides"] if override_key(override) not in _VERSION_KEYS
        ],
        settings=nested(values),
        tune=_tune(stored["config"]["tune"], old) if stored["kind"] == "search" else None,
        corpus_key=stored["corpus_key"],
        workers=stored.get("plan", stored).get("workers"),
        **{
            key: stored[key]
            for key in ("started", "finished", "mlflow_run", "tracking_uri", "logged")
            if key in stored
        },
        tokenizer_version=old["corpus.version"],
        keeps_tree=False,
        began_with_0_1=True,
        unranked_scores=["next_hit_rate", "next_ndcg"] if old["corpus.version"] == 1 else [],
    )
    if plan := stored.get("plan"):
        settings = Settings.restored(nested(values | _chosen(old) | {"train.workers": plan["workers"]}))
        record.job = {"settings": settings.to_dict(), "plan": {"final_rate": 1e-4, "held_epochs": 0.0} | plan}
    return record


def migrate_files(stored: dict[str, Any], path: Path, state: Folder) -> None:
    """Update an older release's ledgers in the run folder `path`, and its checkpoint files in `state`.

    It is safe to call this again after an interruption.
    """
    if stored["version"] == VERSION:
        return
    old = _old_settings(stored)
    for name in ("trials.json", "repeats.json"):
        if trials := Folder.at(path).read_json(name):
            pinned = [trial | {"chosen": _chosen(old | trial["changes"])} for trial in trials]
            Folder.at(path).write_json(name, pinned, durable=True)
    workers = stored.get("plan", {}).get("workers", 1)
    if workers > 1 and old["train.version"] == 1 and _chosen(old)["train.engine"] == "fused":
        _add_worker_files(state, workers)


def _old_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Every setting of a stored config, by dotted key, with those that it took from an earlier model."""
    config = {group: values for group, values in stored["config"].items() if group != "tune"}
    old = flatten(_LATER_SETTINGS) | flatten(config)
    if old["train.init"] and not stored.get("finished"):
        old |= EarlierModel(open_earlier_model(old["train.init"]), old["train.freeze"]).fixed_settings
    return old


def _chosen(old: dict[str, Any]) -> dict[str, Any]:
    """The engine, the optimizer and the learning rate that the release chose for these settings."""
    loss, engine, optimizer, lr = (
        old[key] for key in ("loss.name", "train.engine", "train.optimizer", "train.lr")
    )
    form = "skipgram" if old["model.architecture"] == "skipgram" else old["model.cbow_gradient"]
    fused_rate = _FUSED_RATES.get(loss, _SGD_RATES)[form]

    if engine == "auto" and loss == "negative_sampling" and not old["model.tied"]:
        engine = "fused" if optimizer in ("auto", "sgd") else "autograd"
    elif engine == "auto":
        suits_adagrad = (
            loss not in ("negative_sampling", "softmax") and lr != "auto" and lr > max(0.1, 1.5 * fused_rate)
        )
        asks_for_autograd = suits_adagrad or (optimizer, old["train.batch"]) != ("auto", "auto")
        engine = "autograd" if old["train.version"] == 1 or asks_for_autograd else "fused"

    if optimizer == "auto" and engine == "fused":
        optimizer = "adagrad" if loss == "softmax" else "sgd"
    elif optimizer == "auto":
        optimizer = "sgd" if loss == "negative_sampling" else "adagrad"

    if lr == "auto" and optimizer == "sgd":
        lr = fused_rate if engine == "fused" else _SGD_RATES[form]
        lr = max(lr, 0.035) if old["model.max_n"] else lr
    elif lr == "auto":
        lr = {"adagrad": 0.3 if engine == "fused" else 0.2, "adam": 0.01}[optimizer]
    return {"train.engine": engine, "train.optimizer": optimizer, "train.lr": lr}


def _tune(stored: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """A search's settings. Its ranges of learning rates suit the engine that its release gave each loss."""
    tune: dict[str, Any] = copy.deepcopy(_LATER_TUNE_SETTINGS | stored)
    for loss, ranges in tune["per_loss"].items():
        if ranges and _chosen(old | {"loss.name": loss})["train.engine"] == "autograd":
            ranges["train"] = {"engine": "autograd"} | (ranges.get("train") or {})
    return tune


def _add_worker_files(state: Folder, workers: int) -> None:
    """The first release merged every row before a checkpoint, so its workers had no changes to save."""
    checkpoint = load_checkpoint(state)
    if checkpoint is None:
        return
    progress, tables = checkpoint
    if state.has(checkpoint_name(progress.rounds, rank=0)):  # a later release saved it
        return
    no_changes: LazyArrays = {}
    for name, table in tables.items():
        no_changes |= {
            f"{name}.rows": np.zeros(0, np.int32),
            f"{name}.updates": np.zeros(len(table), np.float32),
        }
    with Checkpointer(TrainSettings(), state) as checkpointer:
        for rank in reversed(range(workers)):
            checkpointer.save_worker_file(progress, no_changes, rank)
