"""The space that a search draws its trials from.

Each searched setting has a domain: a list of choices, a range `{low, high, log}`, or one fixed value.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from w2v.config.dotted import flatten
from w2v.config.losses import LOSSES
from w2v.config.settings import RULES, Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError

Domains = dict[str, Any]
"""The domains of some settings, by dotted key."""
SOFTMAX_WORDS = 3300
"""On a vocabulary of this size, an epoch of full softmax takes about twice as long as one of another loss.
Its time grows with the vocabulary, so on a larger one it gets fewer epochs."""


class Space:
    """The losses to try, the domains common to all of them, and each loss's own domains."""

    def __init__(
        self,
        tune: TuneSettings,
        base: Settings,
        pinned: Collection[str] = (),
        items: bool = False,
        words: int | None = None,
    ) -> None:
        """Build the space, and refuse it if it holds an invalid setting.

        `base` is the settings of the search. `pinned` holds the keys of the user's overrides, and a pinned
        setting is not searched. `items` says that the corpus holds items or a graph, so that `tune.items`
        replaces the domains that the user did not override. Given `words`, the size of the vocabulary, the
        space is also made fair to each loss.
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
        self.notices: list[str] = []
        """What the user should know about the losses that are searched."""
        self.alike: dict[str, Any] = {}
        """The settings whose defaults differ by loss, at the one value with which all losses are compared."""
        if words:
            self._fit_full_softmax(base, words, is_required="tune.space.loss.name" in pinned)
            self._scale_learning_rates(base, pinned)
            self.alike = _alike(self.losses, base, pinned)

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

    def domains(self, loss: str) -> Domains:
        """The domains of all the settings that are searched for a loss."""
        return self.common | self.per_loss[loss]

    def fixed(self, loss: str) -> dict[str, Any]:
        """The changes that every trial of a loss starts from: its name, `alike`, and the plain values."""
        kind = LOSSES[loss]
        idle = {"loss.negatives": not kind.draws_noise, "train.faster_rare_words": kind.scores_all_words}
        alike = {key: value for key, value in self.alike.items() if not idle[key]}
        plain = {key: domain for key, domain in self.domains(loss).items() if not varies(domain)}
        return {"loss.name": loss} | alike | plain

    def _scale_learning_rates(self, base: Settings, pinned: Collection[str]) -> None:
        """Move the default ranges, which suit skip-gram, as far as the given settings move a default."""
        for loss, domains in self.per_loss.items():
            domain = domains.get("train.lr")
            is_given = any(
                key.startswith((f"tune.per_loss.{loss}", "tune.items")) and "train.lr" in key
                for key in pinned
            )
            if isinstance(domain, Mapping) and not is_given:
                own = base.changed(self.fixed(loss) | {"train.lr": "auto"})
                factor = own.lr / Settings().changed({"loss.name": loss}).lr
                domains["train.lr"] = {
                    **domain,
                    "low": domain["low"] * factor,
                    "high": domain["high"] * factor,
                }

    def _fit_full_softmax(self, base: Settings, words: int, is_required: bool) -> None:
        """Give full softmax the epochs that it can afford beside other losses.

        If those are none it is left out, unless it `is_required`, and then it gets one.
        """
        if len(self.losses) == 1:
            return
        epochs = int(base.train.epochs)
        affordable = max(int(is_required), epochs * SOFTMAX_WORDS // words)
        for loss in [loss for loss in self.losses if LOSSES[loss].scores_all_words]:
            if "train.epochs" in self.domains(loss) or affordable >= epochs:
                continue
            if affordable:
                self.per_loss[loss]["train.epochs"] = affordable
                outcome = f"gets {affordable} of the {epochs} epochs"
            else:
                self.losses.remove(loss)
                del self.per_loss[loss]
                outcome = "is left out"
            self.notices.append(
                f"loss={loss} {outcome}, since it scores all {words:,} words at every step. To choose its "
                f"epochs, set tune.per_loss.{loss}.train.epochs."
            )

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
    losses = list(_extremes("loss.name", domain))
    needs_V = base.model.tied or base.export.needs_V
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


def varies(domain: Any) -> bool:
    """Whether a domain is a choice or a range, and not one value."""
    return isinstance(domain, list | Mapping)


def _alike(losses: list[str], base: Settings, pinned: Collection[str]) -> dict[str, Any]:
    """The values that all losses share, unless the user gave others.

    Each loss gets the most noise words that any has by default, and faster rare words if any has them.
    """
    alike: dict[str, Any] = {}
    kinds = [LOSSES[loss] for loss in losses]
    if len(kinds) == 1:
        return alike
    if "loss.negatives" not in pinned and base.loss.negatives == base.loss.kind.negatives:
        alike["loss.negatives"] = max(kind.negatives for kind in kinds)
    if base.train.faster_rare_words == "auto":
        alike["train.faster_rare_words"] = any(kind.faster_rare_words for kind in kinds)
    return alike
