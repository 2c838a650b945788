"""The interface as data: what `interface.json` holds for the release, worked out for the code at hand."""

import argparse
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path
from unittest import mock

import w2v.conf

from w2v.orchestration.command_line import compose

NAMES = [
    *(f"w2v:{name}" for name in ("load", "load_vectors", "Model", "Vectors", "W2VError")),
    *(f"w2v.errors:{name}Error" for name in ("W2V", "Settings", "Corpus", "Format", "Diverged")),
    "w2v.evaluation.benchmarks:load_benchmarks",
    "w2v.evaluation.scores:evaluate",
    "w2v.evaluation.scores:Evaluation",
    "w2v.kernels.gpu_tuning:Tuning",
    "w2v.orchestration.command_line:compose",
    "w2v.settings:Settings",
    "w2v.vectors.formats:load_vectors",
    "w2v.vectors.formats:write_vectors",
    "w2v.vectors.keys:UnknownWordError",
    "w2v.vectors.model:load",
    "w2v.workflows.run:run",
    "w2v.workflows.run:main",
    "w2v.workflows.tune:tune",
    "w2v.workflows.tune:main",
]
COMMANDS = [
    "w2v.cli",
    "workflows.gpu_prepare",
    "workflows.gpu_check",
    "w2v.benchmark.staleness",
    "w2v.benchmark.gpu_compile",
]


def parameters(function):
    """Each parameter's place, or None if it is keyword-only, and its default."""
    return {
        name: {"place": None if p.kind is p.KEYWORD_ONLY else place, "default": repr(p.default)}
        for place, (name, p) in enumerate(inspect.signature(function).parameters.items())
    }


def described(name):
    found = pkgutil.resolve_name(name)
    if not isinstance(found, type):
        return parameters(found)
    if issubclass(found, Exception):
        return {base.__name__: True for base in found.__mro__}
    members = {name: getattr(found, name) for name in dir(found) if not name.startswith("_")}
    return {"()": parameters(found)} | {
        name: parameters(member) if callable(member) else {} for name, member in members.items()
    }


def flags(parser):
    found = {}
    for action in parser._actions:
        if isinstance(action.choices, dict):
            found |= {name: flags(command) for name, command in action.choices.items()}
        else:
            names = action.option_strings or [action.dest]
            found |= dict.fromkeys(names, f"{action.nargs} {action.default}")
    return found


def command_flags(module):
    class Parsing(Exception):
        pass

    def stop(parser, *_):
        raise Parsing(parser)

    try:
        with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
            import_module(module).main()
    except Parsing as parsing:
        return flags(parsing.args[0])


def interface():
    options = [
        f"{'+' * (file.parent.name == 'experiment')}{file.parent.name}={file.stem}"
        for file in sorted(Path(w2v.conf.__file__).parent.glob("*/*.yaml"))
        if file.stem != "default"
    ]
    defaults = compose([])

    def changed(config, base):
        if not isinstance(config, dict):
            return config
        return {k: changed(v, base.get(k, {})) for k, v in config.items() if v != base.get(k, ...)}

    return {
        "python": {name: described(name) for name in NAMES},
        "commands": {module: command_flags(module) for module in COMMANDS},
        "keys": defaults
        | {"tune": compose([], "search")["tune"], "benchmark": compose([], "benchmark")["benchmark"]},
        "options": {option: changed(compose([option]), defaults) for option in options},
    }
