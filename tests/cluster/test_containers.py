"""What the Dockerfile and the RayJob example rely on. Neither is run here."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from w2v.cluster import connection
from w2v.config.settings import Settings
from w2v.orchestration.command_line import compose
from w2v.orchestration.folder import cache_folder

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
    assert connection.object_store_bytes() == asked


def test_the_ray_jobs_entrypoint_is_a_valid_command():
    command, *overrides = shlex.split(
        yaml.safe_load((ROOT / "examples/rayjob.yaml").read_text())["spec"]["entrypoint"]
    )
    assert command == "w2v-train" and Settings.from_dict(compose(overrides)).run.storage.startswith("s3://")
