"""How a private cluster starts: on other operating systems, and on a busy machine."""

import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from w2v.cluster import connection, ray_internals
from w2v.config.settings import RaySettings

SETTINGS = RaySettings(dashboard=False, fork_server=False)
STARTED = SimpleNamespace(dashboard_url=None)


@pytest.fixture
def without_ray(monkeypatch, tmp_path):
    """Lets `connect` run with a stand-in for Ray's start, apart from the cluster that other tests share."""
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "RAY_AUTH_TOKEN_PATH": str(tmp_path)})
    monkeypatch.setattr(connection, "connected", lambda: False)
    monkeypatch.setattr(ray_internals, "shut_down_at_once", lambda: None)
    monkeypatch.setattr(ray_internals, "init", lambda *_, **__: STARTED)
    # The shared cluster's agents are children of this process too, and must not be taken for ours.
    monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [])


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
