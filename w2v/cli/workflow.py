"""Runs a workflow as a Hydra command. Mistakes end in a message, not a traceback."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from w2v import __version__
from w2v.config.overrides import override_key, plain, quoted
from w2v.errors import W2VError
from w2v.io.addresses import hidden, masked
from w2v.runs.folder import AlreadyFinished, saved_overrides

Job = Callable[[dict[str, Any], list[str]], object]
"""Takes the composed config and the overrides that made it."""


class _Terminated(KeyboardInterrupt):
    """Docker, Slurm and Kubernetes stop a job with SIGTERM. It does what Ctrl-C does."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a job's wrapper may pass on a signal that we also got
    raise _Terminated


def run_command(job: Job, config_name: str) -> None:
    if "--version" in sys.argv:  # Hydra would print its own
        print(f"w2v {__version__}")
        return

    @hydra.main(config_path="pkg://w2v.conf", config_name=config_name, version_base="1.3")
    def composed(config: DictConfig) -> None:
        _reporting(lambda: job(plain(config), list(HydraConfig.get().overrides.task)))

    # Importing torch and Ray makes millions of lasting objects, which the collector would keep rescanning.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    sweep = bool({"-m", "--multirun"} & set(sys.argv))
    # Hydra repeats overrides in its errors. An interpolation is hidden later, once it has a value.
    words = [word if "${" in word else hidden(word) for word in sys.argv[1:]]
    signal.signal(signal.SIGTERM, _terminate)
    sys.argv[1:] = _reporting(lambda: with_saved_overrides([quoted(word, sweep) for word in words]))
    # Python 3.14's argparse insists that help is a string, and one of Hydra 1.3's is a lazy object.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    composed()


def with_saved_overrides(arguments: list[str]) -> list[str]:
    """A resumed run gets the overrides that it last had, so `run.dir=… run.resume=true` is enough."""
    given = {override_key(argument): argument for argument in arguments if "=" in argument}
    if given.get("run.resume", "").partition("=")[2].lower() != "true" or "run.dir" not in given:
        return arguments
    folder = OverridesParser.create().parse_override(given["run.dir"]).value()
    saved = [old for old in saved_overrides(Path(str(folder))) if override_key(old) not in given]
    first = next(i for i, word in enumerate(arguments) if "=" in word and not word.startswith("-"))
    return [*arguments[:first], *saved, *arguments[first:]]


def _reporting(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except AlreadyFinished as finished:
        print(finished)
    except (W2VError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(masked(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt as stop:
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT))
