"""From the command line to config, through Hydra. Mistakes end in a message, not a traceback."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from w2v.errors import SettingsError, W2VError
from w2v.orchestration.run_folder import AlreadyFinished, saved_overrides
from w2v.startup import collect_less

TEXT_KEYS = {
    *(f"corpus.{name}" for name in ("path", "column", "config", "split", "delimiter", "cache")),
    *("tokenizer.path", "run.dir", "run.storage", "tracking.uri", "tracking.experiment", "ray.address"),
}
FILE_LIST_KEYS = {"evaluation.similarity", "evaluation.analogy"}
Job = Callable[[dict[str, Any], list[str]], object]
"""Takes the composed config and the overrides that made it."""


def run_command(job: Job, config_name: str) -> None:
    @hydra.main(config_path="pkg://w2v.conf", config_name=config_name, version_base="1.3")
    def composed(config: DictConfig) -> None:
        _reporting(lambda: job(_plain(config), list(HydraConfig.get().overrides.task)))

    collect_less()
    sweep = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = _reporting(lambda: with_saved_overrides([quoted(word, sweep) for word in sys.argv[1:]]))
    composed()


def compose(overrides: list[str], config_name: str = "config") -> dict[str, Any]:
    """The config that these command-line overrides give, for use from Python."""
    with hydra.initialize_config_module("w2v.conf", version_base="1.3"):
        return _plain(hydra.compose(config_name, [quoted(override) for override in overrides]))


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(argument: str, sweep: bool = False) -> str:
    """Hydra's grammar trips over Korean, commas and brackets, so paths and names are quoted for the user."""
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-"):
        return argument
    is_text = override_key(key) in TEXT_KEYS or (override_key(key) in FILE_LIST_KEYS and value[:1] != "[")
    as_meant = value == "null" or value.startswith(("'", '"', "${")) or (sweep and "," in value)
    if is_text and not as_meant:
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        raise SettingsError(
            f"Cannot read {argument}. Quote the value inside the shell's quotes: "
            f"""'{key}="some value"', or for a list '{key}=["one","another"]'"""
        ) from None
    return argument


def with_saved_overrides(arguments: list[str]) -> list[str]:
    """A resumed run gets the overrides that it last had, so `run.dir=… run.resume=true` is enough."""
    given = {override_key(argument): argument for argument in arguments if "=" in argument}
    if given.get("run.resume", "").partition("=")[2].lower() != "true" or "run.dir" not in given:
        return arguments
    folder = OverridesParser.create().parse_override(given["run.dir"]).value()
    saved = [
        override for override in saved_overrides(Path(str(folder))) if override_key(override) not in given
    ]
    first = next(
        i for i, argument in enumerate(arguments) if "=" in argument and not argument.startswith("-")
    )
    return [*arguments[:first], *saved, *arguments[first:]]


def _plain(config: DictConfig) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise SettingsError(str(error)) from error


def _reporting(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except AlreadyFinished as finished:
        print(finished)
    except (W2VError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
