"""From overrides, as typed on a command line, to config, through Hydra."""

from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from w2v.errors import SettingsError

TEXT_KEYS = {
    *(f"corpus.{name}" for name in ("path", "column", "config", "split", "revision", "delimiter", "cache")),
    *("tokenizer.path", "run.dir", "run.storage", "tracking.uri", "tracking.experiment", "ray.address"),
    *("tracking.name", "ray.dashboard_host", "train.init"),
    *(f"corpus.{name}" for name in ("user", "item", "time", "source", "target", "weight")),
    *(f"evaluation.{name}" for name in ("sequences", "classes", "labels")),
}
FILE_LIST_KEYS = {"evaluation.similarity", "evaluation.analogy"}


def compose(overrides: list[str], config_name: str = "config") -> dict[str, Any]:
    """The config that these command-line overrides give, for use from Python."""
    with hydra.initialize_config_module("w2v.conf", version_base="1.3"):
        return plain(hydra.compose(config_name, [quoted(override) for override in overrides]))


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(argument: str, sweep: bool = False) -> str:
    """Hydra's grammar trips over Korean, commas and brackets, so paths and names are quoted for the user.

    In a sweep, commas separate the values to try.
    """
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-"):
        return argument
    is_text = override_key(key) in TEXT_KEYS or (override_key(key) in FILE_LIST_KEYS and value[:1] != "[")
    as_meant = value == "null" or value.startswith(("'", '"', "${"))
    if is_text and not as_meant:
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


def quoted_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def plain(config: DictConfig) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise SettingsError(str(error)) from error
