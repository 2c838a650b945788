"""The search's settings, and the space that they describe."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from w2v.config.losses import LOSSES
from w2v.config.schema import bounded, flatten
from w2v.config.settings import Auto, Settings
from w2v.errors import SettingsError

SEARCHABLE = ("model.", "loss.", "train.lr", "train.epochs", "train.optimizer", "train.batch", "train.engine")
"""Trials share one encoded corpus and one layout of workers, so those cannot vary."""


@dataclass(frozen=True)
class TuneSettings:
    trials: int = bounded(16, 1)
    objective: tuple[str, ...] = ("auto",)
    """The scores whose mean ranks the trials."""
    milestones: int = bounded(4, 1, 100)
    """How often a trial is scored, at equal shares of its training. ASHA may stop it at any but the last."""
    seeds: int = bounded(3, 1, 100)
    """On how many each loss's best trial is trained, its own included."""
    trials_per_gpu: int | Auto = bounded("auto", 1, 64)
    demo_epochs: int = bounded(3, 1)
    """What `train.epochs` is on the demo corpus, unless it is given."""
    space: dict[str, Any] = field(default_factory=dict)
    per_loss: dict[str, Any] = field(default_factory=dict)
    items: dict[str, Any] = field(default_factory=dict)
    """For items and graphs, the ranges in place of those above."""

    @property
    def sharing_a_gpu(self) -> int:
        """Trials on each GPU. Processes take turns on one, so `auto` gives each trial its own."""
        return 1 if self.trials_per_gpu == "auto" else self.trials_per_gpu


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
                if not key.startswith(SEARCHABLE):
                    raise SettingsError(f"{key} cannot be searched. These can: {', '.join(SEARCHABLE)}")
                for value in _choices(key, leaf):
                    base.changed({"loss.name": loss, key: value})

    def keys(self) -> set[str]:
        return {*self.common, *(key for own in self.per_loss.values() for key in own)}

    def largest(self, base: Settings) -> Iterator[Settings]:
        """For each loss, architecture and optimizer, settings with the largest dim that a trial can draw."""
        for loss, ranges in self.per_loss.items():
            space = flatten(base.to_dict()) | self.common | ranges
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
    if name.endswith(("dim", "window", "negatives", "epochs", "batch", "min_n", "max_n", "buckets")):
        return trial.suggest_int(name, int(low), int(high), log=log)
    return float(f"{trial.suggest_float(name, low, high, log=log):.3g}")  # short enough to type again
