import configparser
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import w2v

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The unpacked wheel of a copy of the source."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("benchmarks", "conf", "w2v", "workflows"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def files(folder):
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file.as_posix() for file in found if "__pycache__" not in file.parts}


def test_the_wheel_holds_the_product_and_no_benchmark(installed):
    product = {name for name in files(ROOT / "w2v") if not name.startswith("benchmark/")}
    product |= {f"conf/{name}" for name in files(ROOT / "conf")}
    product |= {f"workflows/{name}.py" for name in ("__init__", "run", "tune")}
    assert files(installed / "w2v") == product
    assert {entry.name.partition("-")[0] for entry in installed.iterdir()} == {"w2v"}
    assert (installed / f"w2v-{w2v.__version__}.dist-info").is_dir()


@pytest.mark.parametrize(
    ("command", "arguments", "shown"),
    [
        ("w2v", ["--help"], "export"),
        ("w2v", ["--version"], f"w2v {w2v.__version__}\n"),
        ("w2v-train", ["--version"], f"w2v {w2v.__version__}\n"),
        ("w2v-train", ["--cfg", "job", "+experiment=cbow"], "architecture: cbow"),
        ("w2v-tune", ["--cfg", "job"], "trials: 23"),
    ],
)
def test_its_commands_run(command, arguments, shown, installed):
    entries = configparser.ConfigParser()
    entries.read(next(installed.glob("*.dist-info/entry_points.txt")))
    module, function = entries["console_scripts"][command].split(":")
    program = f"import {module} as m; assert m.__file__.startswith({str(installed)!r}); m.{function}()"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=installed, capture_output=True, text=True
    )
    assert done.returncode == 0 and shown in done.stdout, done.stderr


def test_the_huggingface_extra_allows_the_tokenizers_that_transformers_needs():
    """transformers 5.27 asks for `tokenizers<0.24`, and model2vec 0.13 for `tokenizers<1`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (tokenizers,) = project["optional-dependencies"]["huggingface"]
    assert "0.23.3" in Requirement(tokenizers).specifier
