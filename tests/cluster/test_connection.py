"""How a private cluster starts: on other operating systems, and on a busy machine."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from w2v.cluster import connection, ray_internals
from w2v.config.groups import RaySettings
from w2v.errors import W2VError

SETTINGS = RaySettings(dashboard=False, fork_server=False)
STARTED = SimpleNamespace(dashboard_url=None)


@pytest.fixture
def without_ray(monkeypatch, tmp_path):
    """Lets `connect` run with a stand-in for Ray's start, apart from the cluster that other tests share."""
    monkeypatch.setattr(os, "environ", os.environ | {"RAY_AUTH_TOKEN_PATH": str(tmp_path)})
    monkeypatch.setattr(connection, "connected", lambda: False)
    monkeypatch.setattr(ray_internals, "shut_down_at_once", lambda: None)
    monkeypatch.setattr(ray_internals, "init", lambda *_, **__: STARTED)


def test_a_cluster_starts_without_signal_masks(without_ray, monkeypatch):
    monkeypatch.delattr(signal, "pthread_sigmask", raising=False)  # as on Windows
    with connection.connect(SETTINGS) as cluster:
        assert cluster.private


def test_the_loopback_interface_is_found_by_its_address(without_ray, monkeypatch):
    interfaces = {
        "Ethernet": [SimpleNamespace(address="192.0.2.7")],
        "Loopback Pseudo-Interface 1": [SimpleNamespace(address="127.0.0.1")],
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    with connection.private_environment() as (_, workers):
        assert workers["GLOO_SOCKET_IFNAME"] == "Loopback Pseudo-Interface 1"


def test_without_a_home_one_token_serves_every_cluster_of_a_sweep(without_ray, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH")
    tokens = set()
    for _ in range(2):
        with connection.connect(SETTINGS) as cluster:
            tokens.add(cluster.token_file.read_text())
    assert len(tokens) == 1


def test_a_failed_start_is_cleared_away_and_tried_again(without_ray, monkeypatch):
    def sleeper(environment):
        return subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env=environment)

    servers = []

    def init(*_, **__):
        if not servers:
            servers.append(sleeper(os.environ))
            raise Exception("The current node timed out during startup.")
        assert servers[0].poll() is not None
        return STARTED

    monkeypatch.setattr(ray_internals, "init", init)
    with sleeper(os.environ) as bystander:
        with connection.connect(SETTINGS) as cluster:
            assert cluster.private
        assert bystander.poll() is None
        bystander.kill()


def test_a_start_that_keeps_failing_gives_its_cause_in_one_line(without_ray, monkeypatch):
    def init(*_, **__):
        raise Exception("The current node timed out\nduring startup.")

    monkeypatch.setattr(ray_internals, "init", init)
    line = r"^Ray did not start .* \d+% busy\): The current node timed out during startup\.$"
    with pytest.raises(W2VError, match=line), connection.connect(SETTINGS):
        pass


IN_THE_AGENTS = """
import os, sys, time

if any(word.endswith(("dashboard/agent.py", "agent/main.py")) for word in sys.orig_argv[:3]):
    {action}
"""
USE_A_CLUSTER = """
from w2v.cluster.connection import connect
from w2v.config.groups import RaySettings
from w2v.errors import W2VError

try:
    with connect(RaySettings(dashboard=False, fork_server=False)):
        import ray

        print("The answer is", ray.get(ray.remote(lambda: 42).remote()))
except W2VError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "printed"),
    [("time.sleep(20)", "The answer is 42"), ("os._exit(1)", "Its node died while starting")],
    ids=["slow", "broken"],
)
def test_a_real_cluster_awaits_slow_agents_and_reports_broken_ones(action, printed, tmp_path):
    """Left to itself, Ray gives its agents 15 seconds."""
    (tmp_path / "sitecustomize.py").write_text(IN_THE_AGENTS.format(action=action))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    command = [sys.executable, "-c", USE_A_CLUSTER]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert printed in done.stdout, done.stdout + done.stderr
