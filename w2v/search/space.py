"""The space that a search draws its trials from."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from w2v.config.dotted import flatten
from w2v.config.losses import LOSSES
from w2v.config.settings import FIELDS, RULES, Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError


class Space:
    def __init__(
        self, tune: TuneSettings, base: Settings, pinned: Collection[str] = (), items: bool = False
    ) -> None:
        """`pinned` keys keep the value that they have in `base`, and pinned ranges stay for items too."""

        def free(tree: Mapping[str, Any] | None) -> dict[str, Any]:
            leaves = flatten(tree or {}, is_value=lambda group: "low" in group or "high" in group)
            return {key: leaf for key, leaf in leaves.items() if leaf is not None and key not in pinned}

        def suited(ranges: dict[str, Any]) -> dict[str, Any]:
            given = [key for key in pinned if key.startswith(("tune.space", "tune.per_loss"))]
            wanted = free(tune.items) if items else {}
            return ranges | {
                key: leaf
                for key, leaf in wanted.items()
                if key in ranges and not any(key in own for own in given)
            }

        self.common = suited(free(tune.space))
        if base.model.context == "line":
            self.common.pop("model.window", None)
        self.losses = _choices("loss.name", self.common.pop("loss.name", base.loss.name))
        if base.model.tied or base.export.strategy not in ("W", "best"):  # a tree has no V
            self.losses = [
                loss for loss in self.losses if loss not in LOSSES or not LOSSES[loss].has_tree
            ] or self.losses
        for loss in tune.per_loss:
            Settings().changed({"loss.name": loss})
        self.per_loss = {loss: suited(free(tune.per_loss.get(loss))) for loss in self.losses}
        for loss, own in self.per_loss.items():
            for key, leaf in ({"loss.name": loss} | self.common | own).items():
                if key in RULES and not RULES[key].searchable:
                    searchable = ", ".join(key for key, rules in RULES.items() if rules.searchable)
                    raise SettingsError(f"{key} cannot be searched. These can: {searchable}")
                for value in _choices(key, leaf):
                    base.changed({"loss.name": loss, key: value})

    def keys(self) -> set[str]:
        return {*self.common, *(key for own in self.per_loss.values() for key in own)}

    def largest(self, base: Settings) -> Iterator[Settings]:
        """For each loss, architecture and optimizer, settings with the largest dim that a trial can draw."""
        for loss, ranges in self.per_loss.items():
            space = base.values() | self.common | ranges
            dim = int(max(_choices("model.dim", space["model.dim"])))
            keys = ("model.architecture", "train.optimizer")
            for values in product(*(_choices(key, space[key]) for key in keys)):
                yield base.changed(
                    {"loss.name": loss, "model.dim": dim, **dict(zip(keys, values, strict=True))}
                )

    def draw(self, trial: Any) -> dict[str, Any]:
        """Changes to the settings, from an Optuna trial."""
        loss = trial.suggest_categorical("loss.name", self.losses)
        own = self.per_loss[loss]
        changes = {key: _suggest(trial, key, leaf) for key, leaf in self.common.items() if key not in own}
        # Under names of their own, so that Optuna models each loss's rate apart from the others'.
        changes |= {key: _suggest(trial, f"{loss}:{key}", leaf) for key, leaf in own.items()}
        return {"loss.name": loss} | changes


def _choices(key: str, leaf: Any) -> list[Any]:
    """The values of a choice, or the ends of a range."""
    if leaf == []:
        raise SettingsError(f"The search space has no choices for {key}")
    if not isinstance(leaf, Mapping):
        return leaf if isinstance(leaf, list) else [leaf]
    ends = [leaf.get("low"), leaf.get("high")]
    numbers = all(isinstance(end, int | float) for end in ends) and set(leaf) <= {"low", "high", "log"}
    if not numbers or leaf["low"] > leaf["high"] or (leaf.get("log") and leaf["low"] <= 0):
        raise SettingsError(
            f"The range of {key} must be {{low, high, log}} with low ≤ high, and low > 0 for log: {leaf}"
        )
    return ends


def _suggest(trial: Any, name: str, leaf: Any) -> Any:
    if isinstance(leaf, list):
        return trial.suggest_categorical(name, leaf)
    if not isinstance(leaf, Mapping):
        return leaf
    low, high, log = leaf["low"], leaf["high"], leaf.get("log", False)
    group, field_name = FIELDS[name.rpartition(":")[2]]
    if int in group.types(field_name):
        return trial.suggest_int(name, int(low), int(high), log=log)
    return float(f"{trial.suggest_float(name, low, high, log=log):.3g}")  # short enough to type again
