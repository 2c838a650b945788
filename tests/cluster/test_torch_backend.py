import os
from types import SimpleNamespace

import psutil
import pytest

from w2v.cluster.torch_backend import bind_gloo_to

INTERFACES = {"lo": ["127.0.0.1"], "docker0": ["198.51.100.1"], "eth0": ["fe80::1%eth0", "192.0.2.7"]}


@pytest.mark.parametrize(
    ("address", "named", "chosen"),
    [
        ("192.0.2.7", None, "eth0"),
        ("192.0.2.7", "lo", "eth0"),
        ("192.0.2.7", "ib0", "ib0"),
        ("127.0.0.1", None, "lo"),
        ("203.0.113.9", None, None),  # behind address translation
    ],
)
def test_gloo_takes_the_interface_that_ray_reaches_the_node_by(monkeypatch, address, named, chosen):
    interfaces = {
        name: [SimpleNamespace(address=a) for a in addresses] for name, addresses in INTERFACES.items()
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(os, "environ", {"GLOO_SOCKET_IFNAME": named} if named else {})
    bind_gloo_to(address)
    assert os.environ.get("GLOO_SOCKET_IFNAME") == chosen


def test_the_loopback_interface_is_replaced_whatever_its_name(monkeypatch):
    interfaces = {
        "lo1": [SimpleNamespace(address="127.0.0.1")],
        "en0": [SimpleNamespace(address="192.0.2.7")],
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(os, "environ", {"GLOO_SOCKET_IFNAME": "lo1"})
    bind_gloo_to("192.0.2.7")
    assert os.environ["GLOO_SOCKET_IFNAME"] == "en0"
