"""The limits of containers, and what the Dockerfile and the RayJob example rely on. Neither is run here."""

import io
import os
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import w2v
from tests.cluster.commands import finish, start
from tests.planted import model_purity
from w2v.cluster import connection
from w2v.config.settings import Settings
from w2v.io import machine
from w2v.orchestration.command_line import compose
from w2v.orchestration.folder import cache_folder
from w2v.training.layout import this_machine

ROOT = Path(__file__).parents[2]


def test_the_images_dashboard_can_be_reached_and_its_cache_is_in_the_volume(monkeypatch):
    dockerfile = (ROOT / "Dockerfile").read_text()
    for name in ("XDG_CACHE_HOME", "W2V_DASHBOARD_HOST"):
        monkeypatch.setenv(name, re.search(rf"{name}=(\S+)", dockerfile)[1])
    settings = Settings.from_dict(compose([]))
    assert settings.ray.dashboard_host == "0.0.0.0"
    assert Path(cache_folder(settings).root).is_relative_to(re.findall(r"WORKDIR (\S+)", dockerfile)[-1])


@pytest.mark.parametrize(("free", "asked"), [(64 << 20, None), (10 << 27, 9 << 27), (1 << 40, None)])
def test_the_object_store_fits_a_small_shared_memory(free, asked, monkeypatch):
    monkeypatch.setattr(connection.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr(connection.psutil, "virtual_memory", lambda: SimpleNamespace(available=64 << 30))
    monkeypatch.setattr(connection, "usable_memory", lambda: 64 << 30)
    assert connection.object_store_bytes() == asked


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 1 << 30}),
        ("0::/slurm/job/step", {"slurm/job/memory.max": 1 << 30, "slurm/job/step/memory.max": "max"}),
        ("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 1 << 30}),
    ],
)
def test_a_cgroups_memory_limit_is_used(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "membership")
    assert this_machine(Settings.from_dict({"train.device": "cpu"})).memory == 1 << 30
    # A store as large as /dev/shm would leave Ray no memory, so Ray chooses.
    monkeypatch.setattr(connection.shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 30))
    assert connection.object_store_bytes() is None


def test_a_cpu_quota_of_version_1_is_used(monkeypatch):
    files = {f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us": "100000" for name in ("quota", "period")}
    real_open, exists = open, os.path.exists
    monkeypatch.setattr(
        os.path, "exists", lambda path: path in files or ("cgroup" not in str(path) and exists(path))
    )
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *a, **k: io.StringIO(files[path]) if path in files else real_open(path, *a, **k),
    )
    assert machine.usable_cores() == 1


@pytest.mark.slow
def test_a_run_needs_no_home_no_writable_install_and_no_short_temporary_folder(planted, tmp_path):
    """Not even root can write below a file. numba is told to look nowhere but in the home folder."""
    home, temporary = tmp_path / "file", tmp_path / ("long" * 20)
    home.touch()
    temporary.mkdir()
    unset = ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "RAY_AUTH_TOKEN_PATH", "RAY_TMPDIR")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"HOME": str(home), "TMPDIR": str(temporary)}
    environment["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserWideCacheLocator"
    output = finish(start("run.py", *planted, "run.dir=run", cwd=tmp_path, env=environment))
    assert "Ray dashboard: http" in output and model_purity(w2v.load(tmp_path / "run")) > 0.95
    assert any((tmp_path / ".cache/w2v").iterdir()) and any(temporary.glob("ray/session_2*/logs"))


def test_the_ray_jobs_entrypoint_is_a_valid_command():
    command, *overrides = shlex.split(
        yaml.safe_load((ROOT / "examples/rayjob.yaml").read_text())["spec"]["entrypoint"]
    )
    assert command == "w2v-train" and Settings.from_dict(compose(overrides)).run.storage.startswith("s3://")
