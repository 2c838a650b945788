"""The space that a search draws its trials from.

Each searched setting has a domain: a list of choices, a range `{low, high, log}`, or one fixed value.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from w2v.config.dotted import flatten
from w2v.config.losses import LOSSES
from w2v.config.settings import FIELDS, RULES, Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError

Domains = dict[str, Any]
"""The domains of some settings, by dotted key."""


class Space:
    """The losses to try, the domains common to all of them, and each loss's own domains."""

    def __init__(
        self, tune: TuneSettings, base: Settings, pinned: Collection[str] = (), items: bool = False
    ) -> None:
        """Build the space, and refuse it if it holds an invalid setting.

        `base` is the settings of the search. `pinned` holds the keys of the user's overrides, and a pinned
        setting is not searched. `items` says that the corpus holds items or a graph, so that `tune.items`
        replaces the domains that the user did not override.
        """
        item_domains = _item_domains(tune, pinned) if items else {}

        def domains_in(tree: Mapping[str, Any] | None) -> Domains:
            domains = _unpinned_domains(tree, pinned)
            return {key: item_domains.get(key, domain) for key, domain in domains.items()}

        self.common = domains_in(tune.space)
        if base.model.context == "line":
            self.common.pop("model.window", None)
        self.losses = _usable_losses(self.common.pop("loss.name", base.loss.name), base)
        for loss in tune.per_loss:
            Settings().changed({"loss.name": loss})  # this refuses a misspelt name
        self.per_loss = {loss: domains_in(tune.per_loss.get(loss)) for loss in self.losses}
        self._check(base)

    def keys(self) -> set[str]:
        """The dotted keys of the searched settings, apart from the name of the loss."""
        return set(self.common).union(*self.per_loss.values())

    def largest(self, base: Settings) -> Iterator[Settings]:
        """The settings with the largest dim that can be drawn, for each loss, architecture and optimizer."""
        for loss, loss_domains in self.per_loss.items():
            domains = base.values() | self.common | loss_domains
            dim = int(max(_extremes("model.dim", domains["model.dim"])))
            architectures = _extremes("model.architecture", domains["model.architecture"])
            optimizers = _extremes("train.optimizer", domains["train.optimizer"])
            for architecture, optimizer in product(architectures, optimizers):
                model = {"model.dim": dim, "model.architecture": architecture}
                yield base.changed({"loss.name": loss, **model, "train.optimizer": optimizer})

    def draw(self, proposal: Any) -> dict[str, Any]:
        """Draw one trial's changes to the settings. `proposal` is an `optuna.Trial`."""
        loss = proposal.suggest_categorical("loss.name", self.losses)
        loss_domains = self.per_loss[loss]
        changes = {"loss.name": loss}
        for key, domain in self.common.items():
            if key not in loss_domains:
                changes[key] = _suggest(proposal, key, key, domain)
        for key, domain in loss_domains.items():
            # The name holds the loss, so that Optuna models each loss's learning rate apart from the others.
            changes[key] = _suggest(proposal, f"{loss}:{key}", key, domain)
        return changes

    def _check(self, base: Settings) -> None:
        for loss, loss_domains in self.per_loss.items():
            for key, domain in ({"loss.name": loss} | self.common | loss_domains).items():
                if key in RULES and not RULES[key].searchable:
                    searchable = ", ".join(key for key, rules in RULES.items() if rules.searchable)
                    raise SettingsError(f"{key} cannot be searched. These can: {searchable}")
                for value in _extremes(key, domain):
                    base.changed({"loss.name": loss, key: value})  # this refuses an invalid value


def _unpinned_domains(tree: Mapping[str, Any] | None, pinned: Collection[str]) -> Domains:
    """The domains in a nested group of `tune`, without the null ones and those of pinned settings."""
    domains = flatten(tree or {}, is_value=lambda group: "low" in group or "high" in group)
    return {key: domain for key, domain in domains.items() if domain is not None and key not in pinned}


def _item_domains(tune: TuneSettings, pinned: Collection[str]) -> Domains:
    """The domains of `tune.items`, without those of settings whose domain the user has overridden."""
    overridden = [key for key in pinned if key.startswith(("tune.space", "tune.per_loss"))]
    return {
        key: domain
        for key, domain in _unpinned_domains(tune.items, pinned).items()
        if not any(key in override for override in overridden)
    }


def _usable_losses(domain: Any, base: Settings) -> list[str]:
    """The losses in a domain, without those that have no V if the settings need one."""
    losses = _extremes("loss.name", domain)
    needs_V = base.model.tied or base.export.strategy not in ("W", "best")
    if not needs_V:
        return losses
    with_V = [loss for loss in losses if loss not in LOSSES or not LOSSES[loss].has_tree]
    return with_V or losses  # with none left, checking the settings says what is wrong


def _extremes(key: str, domain: Any) -> list[Any]:
    """The values that stand for a domain: all its choices, or the two ends of its range."""
    if domain == []:
        raise SettingsError(f"The search space has no choices for {key}")
    if isinstance(domain, list):
        return domain
    if not isinstance(domain, Mapping):
        return [domain]
    if not _is_valid_range(domain):
        raise SettingsError(
            f"The range of {key} must be {{low, high, log}} with low ≤ high, and low > 0 for log: {domain}"
        )
    return [domain["low"], domain["high"]]


def _is_valid_range(domain: Mapping[str, Any]) -> bool:
    low, high = domain.get("low"), domain.get("high")
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        return False
    if domain.get("log") and low <= 0:
        return False
    return low <= high and set(domain) <= {"low", "high", "log"}


def _suggest(proposal: Any, name: str, key: str, domain: Any) -> Any:
    """Draw a value of the setting `key`, which Optuna knows as `name`."""
    if isinstance(domain, list):
        return proposal.suggest_categorical(name, domain)
    if not isinstance(domain, Mapping):
        return domain
    low, high, log = domain["low"], domain["high"], domain.get("log", False)
    group, field_name = FIELDS[key]
    if int in group.types(field_name):
        return proposal.suggest_int(name, int(low), int(high), log=log)
    value = proposal.suggest_float(name, low, high, log=log)
    return float(f"{value:.3g}")  # three digits are short enough to type again
