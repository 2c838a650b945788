"""What Python 3.14 does differently, imitated so that any Python tests it."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from w2v.config.groups import EvaluationSettings
from w2v.errors import FormatError
from w2v.evaluation import benchmarks
from w2v.evaluation.run import asked_benchmarks

ROOT = Path(__file__).parents[1]
WITH_CHECKED_HELP = """
import argparse, runpy, sys

container = argparse._ActionsContainer
if not hasattr(container, "_check_help"):
    add_argument = container.add_argument

    def add_and_check(self, *names, **options):
        action = add_argument(self, *names, **options)
        self._check_help(action)
        return action

    def check_help(self, action):
        if action.help is not None and not isinstance(action.help, str):
            raise ValueError("badly formed help string")

    container.add_argument, container._check_help = add_and_check, check_help

del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_workflow_starts_where_argparse_checks_each_help_text():
    """Since 3.14 `add_argument` calls `_check_help`, which refuses the lazy object that Hydra gives it."""
    command = [sys.executable, "-c", WITH_CHECKED_HELP, ROOT / "workflows/run.py", "--cfg", "job"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "architecture: skipgram" in done.stdout, done.stderr


@pytest.mark.parametrize(("python", "required"), [("3.13", True), ("3.14", False)])
def test_gensim_is_required_only_where_pip_can_install_it(python, required):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    gensim = next(found for found in map(Requirement, listed) if found.name == "gensim")
    assert (gensim.marker is None or gensim.marker.evaluate({"python_version": python})) == required


def test_without_gensim_a_run_goes_on_but_an_evaluation_is_refused(monkeypatch):
    monkeypatch.setattr(benchmarks, "find_spec", lambda _: None)
    with pytest.warns(UserWarning, match="come with gensim"):
        assert asked_benchmarks(EvaluationSettings()) == []
    with pytest.raises(FormatError, match="come with gensim"):
        benchmarks.load_benchmarks()
