"""A Hydra sweep: jobs that run one after another in one folder, and end with one table and one link."""

import copy
import re
import shlex
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from w2v.config.groups import EvaluationSettings
from w2v.config.overrides import override_key, settings_of
from w2v.config.settings import RULES
from w2v.corpus.sources import open_source
from w2v.errors import SettingsError, W2VError
from w2v.evaluation.stored import load_outcomes
from w2v.evaluation.study import Run, Study
from w2v.evaluation.table import study_table
from w2v.io.addresses import masked, without_secrets
from w2v.io.commands import shell_command
from w2v.io.terminal import Terminal
from w2v.io.text import visible
from w2v.orchestration.record import has_started, mlflow_run_of, new_identity, stored_json
from w2v.orchestration.request import AlreadyFinished, read_request
from w2v.tracking.tracker import Tracker, known_run
from w2v.vectors.model import load

SHARED_KEYS = ("run.dir", "run.resume", "tracking.uri", "tracking.experiment")
"""The settings that all jobs of a sweep must have in common."""


Workflow = Callable[[dict[str, Any], list[str], str], object]
"""Runs one job, given its config, its overrides and its name."""


class Composed(NamedTuple):
    """One job as Hydra composed it."""

    config: dict[str, Any]
    overrides: list[str]


@dataclass
class _Outcome:
    name: str
    folder: Path
    error: str | None = None


def run_sweep(workflow: Workflow, jobs: Sequence[Composed]) -> None:
    """Run each job in a folder of its own under `run.dir`. A job that fails stops no other."""
    for job in jobs:
        _check(job)
    settings, terminal = settings_of(jobs[0].config), Terminal(sys.stdout)
    root = Path(settings.run.dir or f"outputs/{new_identity()}").expanduser().resolve()
    resuming = f"repeat the command with {shlex.quote(f'run.dir={root}')} run.resume=true"
    names = job_names([job.overrides for job in jobs])
    outcomes = [
        _Outcome(name, folder) for name, folder in zip(names, job_folders(root, jobs, names), strict=True)
    ]
    if not settings.run.resume and any(has_started(outcome.folder) for outcome in outcomes):
        raise SettingsError(f"{root} already holds jobs of this sweep. Choose a new folder, or {resuming}")

    for number, (job, outcome) in enumerate(zip(jobs, outcomes, strict=True), 1):
        terminal.say(f"Job {number} of {len(jobs)}: {visible(outcome.name)}")
        config = copy.deepcopy(job.config)
        config["run"] |= {"dir": str(outcome.folder), "resume": has_started(outcome.folder)}
        try:
            workflow(config, job.overrides, outcome.name)
        except AlreadyFinished as finished:
            terminal.say(str(finished))
        except Exception as error:
            if not isinstance(error, W2VError | OSError):
                terminal.say(masked(traceback.format_exc()))
            outcome.error = masked(str(error)) or type(error).__name__
            terminal.say(f"Error: {outcome.error}")
        except KeyboardInterrupt:
            terminal.say(f"Stopped. To go on, {resuming}")
            raise
        terminal.say()

    if finished_jobs := [outcome for outcome in outcomes if not outcome.error]:
        _show_scores(finished_jobs, settings.evaluation, terminal)
        terminal.say(f"Output: {root}")
        terminal.say(_viewing(finished_jobs, settings.tracking.experiment))
    if failed := [outcome for outcome in outcomes if outcome.error]:
        raise W2VError(
            f"{len(failed)} of {len(jobs)} jobs failed. {visible(failed[0].name)}: {failed[0].error}"
        )


def _check(job: Composed) -> None:
    """Refuse a wrong setting or a missing corpus now, and not after the jobs before this one have trained."""
    as_new = job.config | {"run": job.config["run"] | {"resume": False}}
    settings = read_request(as_new, job.overrides).settings
    if settings.corpus.location == "local" and Path(str(settings.corpus.path)).is_fifo():
        raise SettingsError(
            f"A sweep cannot read the pipe {settings.corpus.path} once for each job. Save it to a file."
        )
    if not job.config["run"].get("resume"):  # a finished job no longer needs its corpus
        open_source(settings.corpus)


def job_names(overrides: Sequence[list[str]]) -> list[str]:
    """Name each job by those of its overrides that not every job has, such as `model.dim=32,seed=1`."""
    common = set(overrides[0]).intersection(*overrides[1:])
    varied = [[override for override in job if override not in common] for job in overrides]
    for key in map(override_key, varied[0]):
        if key in SHARED_KEYS:
            raise SettingsError(
                f"{key} cannot be swept. Put a value that has a comma in quotes: \"{key}='a,b'\""
            )
    return [",".join(without_secrets(o).lstrip("+").replace("'", "") for o in job) or "job" for job in varied]


def job_folders(root: Path, jobs: Sequence[Composed], names: Sequence[str]) -> list[Path]:
    """Each job's folder. A job that has run before keeps its own, even if added values changed its name."""
    earlier: dict[frozenset[str], Path] = {}
    for folder in sorted(root.glob("*")):
        if has_started(folder):
            earlier.setdefault(_identity((stored_json(folder) or {})["overrides"]), folder)
    return [
        earlier.pop(_identity(without_secrets(job.overrides)), root / folder_name)
        for job, folder_name in zip(jobs, folder_names(names), strict=True)
    ]


def _identity(overrides: list[str]) -> frozenset[str]:
    """Those of a job's overrides that shape its model or its scores."""
    operational = {key for key, rules in RULES.items() if not rules.reported}
    return frozenset(override for override in overrides if override_key(override) not in operational)


def folder_names(names: Sequence[str]) -> list[str]:
    """The jobs' names as every file system takes them. Those that come out alike are numbered."""
    folders: list[str] = []
    for name in names:
        folder = plain = re.sub(r"[^\w.,=+-]+", "_", name)[:80].rstrip(".")
        copies = 1
        while folder.lower() in map(str.lower, folders):
            copies += 1
            folder = f"{plain}-{copies}"
        folders.append(folder)
    return folders


def _show_scores(finished: Sequence[_Outcome], scoring: EvaluationSettings, terminal: Terminal) -> None:
    """Show the study of the jobs, and the command that gives its table for a paper."""
    runs = []
    for outcome in finished:
        if evaluation := load_outcomes(outcome.folder):
            runs.append(Run.of(outcome.name, load(outcome.folder), evaluation))
    if runs:
        terminal.show(study_table(Study(runs)))
    folders = [str(outcome.folder) for outcome in finished]
    arguments = ["evaluate", *folders, *evaluate_options(scoring), "--table", "markdown"]
    terminal.say(f"For a paper: {shell_command('w2v', arguments)}")


def evaluate_options(scoring: EvaluationSettings) -> list[str]:
    """The options with which `w2v evaluate` scores as these settings do."""
    options = [f"--similarity={file}" for file in scoring.similarity]
    options += [f"--analogy={file}" for file in scoring.analogy]
    default = EvaluationSettings()
    for name in ("sequences", "classes", "analogy_vocabulary"):
        if (value := getattr(scoring, name)) != getattr(default, name):
            options.append(f"--{name.replace('_', '-')}={value}")
    flags = {
        f"-k{scoring.k}": scoring.k != default.k,
        "--no-builtin": not scoring.builtin,
        "--center": scoring.center,
    }
    return options + [flag for flag in flags if flags[flag]]


def _viewing(outcomes: Sequence[_Outcome], experiment: str) -> str:
    """The instructions for comparing the jobs' parent runs in MLflow."""
    runs = [mlflow_run_of(str(outcome.folder)) for outcome in outcomes]
    tracker = Tracker(runs[-1][0], experiment)
    tracker.check()
    tracker.compared = [known_run(run_id) for uri, run_id in runs if run_id and uri == tracker.uri]
    return tracker.viewing()
