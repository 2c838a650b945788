"""The options of `w2v.train`. Each is the last part of a config key."""

import difflib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from w2v.config.losses import LOSSES
from w2v.config.schema import flatten
from w2v.config.settings import KIND_KEYS, Settings
from w2v.errors import SettingsError

IN_MEMORY = "(in memory)"
"""In place of a path."""
_ALL_KEYS = flatten(Settings().to_dict())
_OF_THE_WORKFLOW = (
    *("run.", "ray.", "tracking.", "corpus.path", "corpus.config", "corpus.split"),
    *("corpus.revision", "train.version", "evaluation.labels"),
    *("train.workers", "train.merge", "train.wire", "train.checkpoint_", "train.max_failures"),
)
_RENAMED = {
    **{"loss.name": "loss", "tokenizer.name": "tokenizer", "tokenizer.path": "tokenizer_path"},
    **{"phrases.passes": "phrases", "phrases.min_count": "phrases_min_count"},
}
_KIND_DEFAULTS: dict[str, dict[str, Any]] = {
    "events": {"corpus.holdout": 0.05, "model.dim": 64, "model.sample": 0.01, "train.epochs": 20},
    "graph": {"corpus.source": None, "vocab.min_count": 1, "model.sample": 0},
}
"""As in conf/corpus."""
_OWN_KEYS = [key for key in _ALL_KEYS if not key.startswith(_OF_THE_WORKFLOW)]
OPTIONS = {_RENAMED.get(key, key.rpartition(".")[2]): key for key in _OWN_KEYS}
_IN_GENSIM = {
    **{"vector_size": "dim", "size": "dim", "sg": "architecture", "hs": "loss", "negative": "negatives"},
    **{"ns_exponent": "exponent", "alpha": "lr", "iter": "epochs", "max_final_vocab": "max_size"},
    **{"workers": "threads", "bucket": "buckets"},
}


def settings_from(options: Mapping[str, Any], path: str | None = None) -> Settings:
    """The settings that the workflow would have with these keys, for files at `path`."""
    marks = {"events": KIND_KEYS["events"], "graph": ("source", *KIND_KEYS["graph"])}
    kind = options.get("kind") or next((kind for kind in marks if options.keys() & marks[kind]), "text")
    changes: dict[str, Any] = {}
    if path or kind != "text":
        changes = {"corpus.source": "local", "corpus.path": path or IN_MEMORY, "corpus.kind": kind}
    if kind in _KIND_DEFAULTS:
        changes |= _KIND_DEFAULTS[kind] | {"evaluation.builtin": False}
    if options.get("loss") in LOSSES:
        changes["loss.negatives"] = LOSSES[options["loss"]].negatives
    for name, value in options.items():
        if name not in OPTIONS:
            raise SettingsError(f"w2v.train has no option {name}. {_advice(name)}")
        changes[OPTIONS[name]] = _plain(value)
    return Settings().changed(changes)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _advice(name: str) -> str:
    if name in _IN_GENSIM:
        return f"Use {_IN_GENSIM[name]}, or w2v.gensim.Word2Vec for gensim's options."
    if keys := [key for key in _ALL_KEYS if key.endswith(f".{name}") and key.startswith(_OF_THE_WORKFLOW)]:
        return f"{keys[0]} belongs to the workflow, w2v-train."
    close = difflib.get_close_matches(name.rpartition(".")[2], OPTIONS, 1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(OPTIONS)}."
