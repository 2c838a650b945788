"""From overrides, as typed on a command line, through Hydra to a config.

A config is nested plain data that holds only what was given, by an override or by a file in `conf/`. Hydra
gets the keys from `Settings`, each with the interpolation `${default:KEY}`. That shows the default under
`--cfg job`, and marks the key as not given.
"""

import copy
import typing
from collections.abc import Mapping
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from w2v.config.dotted import flatten, nested
from w2v.config.losses import LOSSES
from w2v.config.settings import FIELDS, Settings, presets
from w2v.errors import SettingsError

_NOT_GIVEN = "${default:"
_SWEEP_FUNCTIONS = ("choice(", "range(", "sort(", "shuffle(")


def register_with_hydra() -> None:
    """Give Hydra every key of `Settings`, and an option `loss=NAME` for each loss."""
    store = ConfigStore.instance()
    store.store("w2v_settings", nested({key: f"{_NOT_GIVEN}{key}}}" for key in FIELDS}))
    for name in LOSSES:
        store.store(name, {"name": name}, group="loss")
    OmegaConf.register_new_resolver("default", _default, replace=True)


def settings_of(config: Mapping[str, Any]) -> Settings:
    """The settings of a workflow's config. Groups that are no settings, such as `tune`, are passed over."""
    given = {name: group for name, group in config.items() if name not in ("tune", "benchmark")}
    return Settings.from_dict(given, _demo_defaults(flatten(config)))


def config_of(composed: DictConfig) -> dict[str, Any]:
    """What Hydra composed, as plain data with interpolations resolved, and without the keys not given."""
    try:
        resolved: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise SettingsError(str(error)) from error
    for key, value in _as_written(composed).items():
        if _is_not_given(value):
            group, _, name = key.rpartition(".")
            del (resolved[group] if group else resolved)[name]
    return resolved


def with_defaults(composed: DictConfig) -> DictConfig:
    """A copy with each default in place of its interpolation. The user's stay: they may hold passwords."""
    filled = copy.deepcopy(composed)
    for key, value in _as_written(composed).items():
        if _is_not_given(value):
            OmegaConf.update(filled, key, OmegaConf.select(composed, key), merge=False)
    return filled


def override_key(override: str) -> str:
    """The key of an override such as `+model.dim=3`."""
    return override.partition("=")[0].lstrip("+~")


def quoted(argument: str, sweep: bool = False) -> str:
    """Quote the path or name in an override, since Hydra's grammar trips over Korean, commas and brackets.

    `argument` is one word of the command line. A flag, or an override that needs no quotes, is returned as it
    is. Raises `SettingsError` if Hydra cannot read it. In a sweep, commas separate the values to try.
    """
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-"):
        return argument
    is_as_meant = value == "null" or value.startswith(("'", '"', "${"))
    if sweep and value.startswith(_SWEEP_FUNCTIONS):
        is_as_meant = True
    if _takes_text(override_key(key), value) and not is_as_meant:
        choices = value.split(",") if sweep else [value]
        return f"{key}={','.join(choice if choice == 'null' else quoted_text(choice) for choice in choices)}"
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        raise SettingsError(
            f"Cannot read {argument}. Quote the value inside the shell's quotes: "
            f"""'{key}="some value"', or for a list '{key}=["one","another"]'"""
        ) from None
    return argument


def unquoted(override: str) -> str:
    """An override as a user would type it, without those quotes that `quoted` puts back."""
    key, _, value = override.partition("=")
    plain = f"{key}={value[1:-1]}"
    is_quoted_text = value.startswith("'") and _takes_text(override_key(key), value)
    return plain if is_quoted_text and quoted(plain) == override else override


def quoted_text(text: str) -> str:
    """Any text as a value in Hydra's grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def _takes_text(key: str, value: str) -> bool:
    """Whether the setting is free text, or a list of files that is given one file."""
    if key not in FIELDS:
        return False
    group, name = FIELDS[key]
    types = group.types(name)
    return str in types or (typing.get_origin(types[0]) is tuple and not value.startswith("["))


def _default(key: str, *, _root_: DictConfig) -> Any:
    """The value of `${default:KEY}`: what the key comes to, given the rest of the config."""
    given = {name: value for name, value in _as_written(_root_).items() if not _is_not_given(value)}
    group, name = FIELDS[key]
    default = group.model_fields[name].get_default(call_default_factory=True)
    value = (presets(given) | _demo_defaults(given)).get(key, default)
    return ListConfig(list(value)) if isinstance(value, tuple) else value


def _demo_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """The epochs of a search on the demo corpus, which trains dozens of models and should be quick."""
    is_demo = given.get("corpus.source", "demo") == "demo" and given.get("corpus.kind", "text") == "text"
    return {"train.epochs": given["tune.demo_epochs"]} if is_demo and "tune.demo_epochs" in given else {}


def _as_written(composed: DictConfig) -> dict[str, Any]:
    """The config by dotted key, with its interpolations as text."""
    return flatten(OmegaConf.to_container(composed))  # type: ignore[arg-type]


def _is_not_given(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_NOT_GIVEN)
