"""Runs a workflow as a Hydra command, or composes its config from Python. Mistakes end in a message."""

import argparse
import atexit
import gc
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from w2v.config.overrides import config_of, quoted, quoted_text, with_defaults
from w2v.errors import W2VError
from w2v.io.addresses import hidden, masked, without_secrets
from w2v.io.terminal import visible_lines
from w2v.orchestration.request import AlreadyFinished
from w2v.orchestration.sweep import Composed
from w2v.version import __version__


class _Terminated(KeyboardInterrupt):
    """Docker, Slurm and Kubernetes stop a job with SIGTERM. It does what Ctrl-C does."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a job's wrapper may pass on a signal that we also got
    raise _Terminated


def compose(overrides: list[str], config_name: str = "config") -> dict[str, Any]:
    """The config that these command-line overrides give. `config_name` is `search` for a search."""
    with hydra.initialize_config_module("w2v.conf", version_base="1.3"):
        return config_of(hydra.compose(config_name, [quoted(override) for override in overrides]))


def run_command(
    workflow: Callable[[dict[str, Any], list[str]], object],
    config_name: str,
    sweep: Callable[[list[Composed]], None] | None = None,
) -> None:
    """Call `workflow` with the command line's config and overrides. With `-m`, give `sweep` all the jobs.

    `config_name` is `config` for a run and `search` for a search. Under a Hydra launcher other than the basic
    one, each job of a sweep goes to `workflow` instead.
    """
    if "--version" in sys.argv:  # Hydra would print its own
        print(f"w2v {__version__}")
        return
    swept: list[Composed] = []

    def take_job(config: DictConfig) -> None:
        """Hydra calls this for each job. Those of a sweep are only collected, to be run as one."""
        hydra_config = HydraConfig.get()
        job = Composed(config_of(config), list(hydra_config.overrides.task))
        in_this_process = hydra_config.runtime.choices["hydra/launcher"] == "basic"
        if sweep and hydra_config.mode == RunMode.MULTIRUN and in_this_process:
            swept.append(job)
        else:
            workflow(*job)

    @hydra.main(config_path="pkg://w2v.conf", config_name=config_name, version_base="1.3")
    def run_hydra(config: DictConfig) -> None:
        _reporting(lambda: take_job(config))

    # Importing torch and Ray makes millions of lasting objects, which the collector would keep rescanning.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    # Python 3.14's argparse insists that help is a string, and one of Hydra 1.3's is a lazy object.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    signal.signal(signal.SIGTERM, _terminate)

    is_sweep = bool({"-m", "--multirun"} & set(sys.argv))
    words = _hidden_from_hydra(sys.argv[1:], is_sweep)
    sys.argv[1:] = _reporting(lambda: [quoted(word, is_sweep) for word in words])
    if {"--cfg", "-c", "--help", "-h"} & set(words):
        # Hydra prints a config with all its interpolations resolved or with none. We want only the defaults.
        to_yaml = OmegaConf.to_yaml
        with mock.patch.object(
            OmegaConf, "to_yaml", lambda config, **how: to_yaml(with_defaults(config), **how)
        ):
            run_hydra()
        return
    with tempfile.TemporaryDirectory(prefix="w2v-") as scratch:
        # Hydra's own record of a sweep would land outside run.dir. Another launcher needs it to stay.
        if is_sweep and not any(word.startswith("hydra/launcher") for word in words):
            sys.argv[1:] = _with_overrides(sys.argv[1:], [f"hydra.sweep.dir={quoted_text(scratch)}"])
        run_hydra()
    if sweep and swept:
        _reporting(lambda: sweep(swept))


def _hidden_from_hydra(words: list[str], is_sweep: bool) -> list[str]:
    """The command line without its secrets, since Hydra repeats overrides in its errors and its files.

    A word that Hydra has yet to split or to interpolate is no whole address, so it cannot be `hidden`. Its
    secrets become interpolations instead.
    """
    secrets: list[str] = []

    def as_interpolation(secret: str) -> str:
        interpolated, brace, literal = secret.rpartition("}")  # the user's own interpolations stay
        secrets.append(literal)
        return f"{interpolated}{brace}${{secret:{len(secrets) - 1}}}"

    OmegaConf.register_new_resolver("secret", lambda index: secrets[index], replace=True)
    return [
        without_secrets(word, as_interpolation) if is_sweep or "${" in word else hidden(word)
        for word in words
    ]


def _with_overrides(arguments: list[str], overrides: list[str]) -> list[str]:
    """Put more overrides before those among the arguments. argparse wants them all in one stretch."""
    places = (i for i, word in enumerate(arguments) if "=" in word and not word.startswith("-"))
    first = next(places, len(arguments))
    return [*arguments[:first], *overrides, *arguments[first:]]


def _reporting(action: Callable[[], Any]) -> Any:
    """Call `action`. A user's mistake or an interruption ends the process with a message and a status."""
    try:
        return action()
    except AlreadyFinished as finished:
        print(finished)
    except (W2VError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(visible_lines(masked(f"Error: {error}")), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt as stop:
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT))
