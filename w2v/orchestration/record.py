"""`run.json`: the record from which a run or a search is resumed."""

import json
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from w2v.config.dotted import flatten
from w2v.corpus.tokenizers import RULES_VERSION
from w2v.errors import SettingsError
from w2v.io import addresses
from w2v.io.folder import Folder

RECORD_FILE = "run.json"
PASSWORDS_FILE = ".passwords.json"
"""The file in which earlier releases kept an unfinished run's passwords. It is read, and never written."""
VERSION = 2


def new_identity() -> str:
    """A name for a new run, which sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"


@dataclass(kw_only=True)
class Record:
    """The content of `run.json`. Its fields are a stored format."""

    version: int = VERSION
    kind: Literal["run", "search"]
    id: str
    """The name from `new_identity`. Under `run.storage`, it names the folder of the checkpoints."""
    storage: str | None
    """`run.storage`, as an absolute address."""
    overrides: list[str]
    """The overrides as typed, for the command that retrains a search's winner."""
    settings: dict[str, Any]
    """Every setting as it was asked for, defaults included."""
    tune: dict[str, Any] | None
    """A search's `TuneSettings`. A run has none."""
    corpus_key: str
    """The cache key of the corpus as it was at the start, by which a resume detects a changed corpus."""
    source: dict[str, str] | None = None
    """The `name` and `fingerprint` of the corpus's source. With them a resume needs only the cache."""
    job: dict[str, Any] | None = None
    """A run's `Job`, once it is prepared. A search's trials each keep their own."""
    workers: int | None = None
    """The number of workers that last trained. A resumed run with `train.workers=auto` asks for as many."""
    started: bool = False
    """Whether the run or search got as far as training. Until then its folder holds nothing of value."""
    finished: bool = False
    mlflow_run: str | None = None
    tracking_uri: str | None = None
    logged: int = 0
    """The last step of the training curves that was sent to MLflow, counted in tokens trained."""
    working_folder: str | None = None
    """The folder in which the command was given, from which its relative paths start."""
    versions: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    """What the result depends on apart from the settings, as in `Model.info`."""

    # Only `migrate` gives these other values.
    tokenizer_version: int = RULES_VERSION
    keeps_tree: bool = True
    """Whether continued training goes on with the earlier model's tree, or builds a new one."""
    unranked_scores: list[str] = field(default_factory=list)
    """The scores that a search's `auto` objective must pass over."""
    began_with_0_1: bool = False
    """Whether release 0.1 began the search. To stay comparable, its further trials keep that release's space,
    and are ranked by the benchmarks' plain mean on raw vectors."""

    def masked_addresses(self) -> dict[str, str]:
        """The addresses that a resume connects to and whose secrets are not saved, by their setting's key."""
        values = flatten(self.settings)
        given = {key: values.get(key) or "" for key in ("run.storage", "corpus.cache", "tracking.uri")}
        return {key: address for key, address in given.items() if addresses.is_masked(address)}


def stored_json(path: Path) -> dict[str, Any] | None:
    """The record in a folder as it is stored, whatever its version. None if there is none.

    The secrets that an earlier release saved become known, unless this process has been given newer ones.
    """
    if not path.is_dir():
        return None
    folder = Folder.at(path)
    try:
        text = json.dumps(folder.read_json(RECORD_FILE))
        passwords = folder.read_json(PASSWORDS_FILE) or {}
    except ValueError as error:
        raise SettingsError(f"{path / RECORD_FILE} is damaged: {error}") from None
    for masked_part, password in passwords.items():  # a part such as `://user:***@host`
        full_part = masked_part.replace(addresses.MASK, password)
        text = text.replace(json.dumps(masked_part)[1:-1], json.dumps(full_part)[1:-1])
    given = dict(addresses.known)
    stored = addresses.hidden(json.loads(text))
    addresses.known.update(given)
    return stored


def has_started(path: Path) -> bool:
    """Whether a folder holds a run or a search that got as far as training."""
    return bool((stored_json(path) or {}).get("started"))


def mlflow_run_of(source: str | None) -> tuple[str, str | None]:
    """The MLflow store and the id of the run that made a run folder, a model folder or a vector file.

    Returns `("", None)` if neither `source` nor its parent folder holds a record that names them.
    """
    if not source:
        return "", None
    path = Path(source).expanduser()
    stored = stored_json(path) or stored_json(path.parent) or {}
    return stored.get("tracking_uri") or "", stored.get("mlflow_run")
