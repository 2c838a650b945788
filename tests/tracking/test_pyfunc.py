import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from w2v import Vectors
from w2v.corpus.tokenizers import Tokenizer
from w2v.tracking.pyfunc import Embedder, save_pyfunc
from w2v.vectors.model import Model

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

# Python's -S leaves out the hook of an editable install, and the folder given first holds no w2v.
LOAD = """
import json, sys
sys.path.append(sys.argv[1])
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[2])
frame = pandas.DataFrame({"text": ["King", "the king and 서울!", "unheardof", None]})
answers = [model.predict(frame).tolist(), model.predict(["서울"]).tolist()]
print(json.dumps([*answers, sys.modules["w2v"].__file__, "torch" in sys.modules or "ray" in sys.modules]))
"""


def test_another_process_loads_the_model_without_w2v_installed(tmp_path, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    W = np.array([[2, 0], [0, 4]], np.float32)
    model = Model(["king", "서울"], np.array([2, 1]), W, W, Tokenizer("words"), {})
    save_pyfunc(model.vectors("sum"), tmp_path / "vectors")
    assert os.listdir(tmp_path) == ["vectors"] and not list(tmp_path.rglob("*.pkl"))
    required = {line.split("==")[0] for line in (tmp_path / "vectors/requirements.txt").read_text().split()}
    assert required == {"mlflow", "numpy", "pyarrow", "safetensors"}

    packages = tmp_path / "packages"
    packages.mkdir()
    for entry in os.scandir(os.path.dirname(os.path.dirname(np.__file__))):
        if "w2v" not in entry.name:
            (packages / entry.name).symlink_to(entry.path)
    command = [sys.executable, "-S", "-E", "-c", LOAD, packages, tmp_path / "vectors"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    frame, single, source, heavy = json.loads(done.stdout.splitlines()[-1])
    assert frame == [[4, 0], [2, 4], [0, 0], [0, 0]] and single == [[0, 8]]
    assert source.startswith(str(tmp_path / "vectors")) and not heavy


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([200, "100", 1], [[0, 4], [2, 0], [0, 0]]),
        (np.array([100, 200]), [[2, 0], [0, 4]]),
        ([[100, 200], []], [[1, 2], [0, 0]]),
        (pd.DataFrame({"item": [100, None]}), [[2, 0], [0, 0]]),
        ({"id": [7], "word": ["200"]}, [[0, 4]]),
        ("100 200", [[1, 2]]),
        ([], []),
    ],
)
def test_predict_takes_ids_lists_and_tables(given, expected):
    embedder = Embedder(Vectors(["100", "200"], np.array([[2, 0], [0, 4]])))
    assert embedder.predict(given).tolist() == expected


def test_an_ambiguous_table_is_refused():
    with pytest.raises(ValueError, match="one column"):
        Embedder(Vectors(["a"], np.ones((1, 2)))).predict(pd.DataFrame({"x": ["a"], "y": ["a"]}))


def test_only_our_own_mlflow_model_is_replaced(tmp_path):
    vectors = Vectors(["a"], np.ones((1, 2)))
    for _ in range(2):
        save_pyfunc(vectors, tmp_path / "ours")
    (tmp_path / "theirs/data").mkdir(parents=True)
    (tmp_path / "theirs/data/log.csv").write_text("mine")
    with pytest.raises(ValueError, match="not replaced"):
        save_pyfunc(vectors, tmp_path / "theirs")
    assert (tmp_path / "theirs/data/log.csv").exists()
