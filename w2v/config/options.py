"""The options of `w2v.train`. Most are the last part of a config key."""

import difflib
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from w2v.config.groups import IN_MEMORY
from w2v.config.settings import RULES, Settings
from w2v.errors import SettingsError

OPTIONS = {
    rules.option if isinstance(rules.option, str) else key.rpartition(".")[2]: key
    for key, rules in RULES.items()
    if rules.option
}
"""The config key of each option."""
_GENSIM_NAMES = {
    "vector_size": "dim",
    "size": "dim",
    "sg": "architecture",
    "hs": "loss",
    "negative": "negatives",
    "ns_exponent": "exponent",
    "alpha": "lr",
    "iter": "epochs",
    "max_final_vocab": "max_size",
    "workers": "threads",
    "bucket": "buckets",
}


def settings_from(options: Mapping[str, Any], path: str | None = None) -> Settings:
    """The settings that these options stand for, on one worker. `path` is None for a corpus in memory."""
    given: dict[str, Any] = {"corpus.path": path or IN_MEMORY, "train.workers": 1}
    for name, value in options.items():
        if name not in OPTIONS:
            raise SettingsError(f"w2v.train has no option {name}. {_advice(name)}")
        given[OPTIONS[name]] = _plain(value)
    given["corpus.kind"] = given.get("corpus.kind") or _implied_kind(given)
    if given["corpus.kind"] != "graph":
        given.setdefault("corpus.source", "local")
    return Settings.from_dict(given)


def with_option_names(message: str) -> str:
    """A message that advises settings of the corpus, followed by how `w2v.train` spells the first advice."""
    setting = r"corpus\.(\w+)=('[^']*'|[^\s,]*\w)"
    advice = re.search(rf"(?:[Ss]et|as in)(?: {setting})+", message)
    if not advice:
        return message
    options = ", ".join(f"{name}={_as_python(value)}" for name, value in re.findall(setting, advice[0]))
    return f"{message} In w2v.train, such settings are options, as in {options}."


def _as_python(value: str) -> str:
    if value in ("true", "false"):
        return value.title()
    return value if value.isdecimal() else repr(value.strip("'"))


def _implied_kind(given: Mapping[str, Any]) -> str:
    """The kind of corpus that options such as `user` or `target` belong to."""
    kinds = {RULES[key].kind for key in given}
    if "events" in kinds:
        return "events"
    return "graph" if "graph" in kinds or "corpus.source" in given else "text"


def _plain(value: Any) -> Any:
    """The value with paths and NumPy's numbers as plain Python values."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _advice(name: str) -> str:
    if name in _GENSIM_NAMES:
        return f"Use {_GENSIM_NAMES[name]}, or w2v.gensim.Word2Vec for gensim's options."
    if keys := [key for key, rules in RULES.items() if key.endswith(f".{name}") and not rules.option]:
        return f"{keys[0]} belongs to the workflow, w2v-train."
    close = difflib.get_close_matches(name.rpartition(".")[2], OPTIONS, 1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(OPTIONS)}."
