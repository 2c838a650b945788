"""`outcomes.npz`: a run's results item by item, from which runs are compared without their corpus."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from w2v.errors import FormatError
from w2v.evaluation.outcomes import Outcomes
from w2v.evaluation.scores import Evaluation
from w2v.io.atomic import new_file

FILE = "outcomes.npz"


def save_outcomes(evaluation: Evaluation, folder: Path) -> None:
    """Write the file. An array is named by a JSON list: its score's name, its field, and any scorer."""
    arrays = {"strategies": np.array(evaluation.strategies), "center": np.array(evaluation.center)}
    for name, items in evaluation.outcomes.items():
        for field, value in vars(items).items():
            if isinstance(value, np.ndarray | int):
                arrays[json.dumps([name, field])] = np.asarray(value)
        for scorer, values in items.values.items():
            arrays[json.dumps([name, "values", scorer])] = values
    with new_file(folder / FILE) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def load_outcomes(folder: Path) -> Evaluation | None:
    """The evaluation that a run saved in its folder, if it is a run that saved one."""
    if not (folder / FILE).is_file():
        return None
    try:
        with np.load(folder / FILE) as file:
            arrays = dict(file)
        strategies, center = tuple(arrays.pop("strategies").tolist()), bool(arrays.pop("center"))
        fields: dict[str, dict] = {}
        for key, array in arrays.items():
            name, field, *scorer = json.loads(key)
            of_score = fields.setdefault(name, {"values": {}})
            if scorer:
                of_score["values"][scorer[0]] = array
            else:
                of_score[field] = array if array.ndim else array.item()
        outcomes = {name: Outcomes(**of_score) for name, of_score in fields.items()}
    except (BadZipFile, EOFError, ValueError, TypeError, LookupError) as error:
        raise FormatError(f"{folder / FILE} is damaged ({error}). Delete it to go on without it.") from error
    return Evaluation(strategies, outcomes, center=center)
