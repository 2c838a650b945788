"""Network interfaces, found by their addresses. Their names differ from one operating system to another."""

import psutil

LOOPBACK = "127.0.0.1"


def interface_with(address: str) -> str | None:
    """The name of this machine's interface that has the address, if any has."""
    for interface, addresses in psutil.net_if_addrs().items():
        if any(assigned.address == address for assigned in addresses):
            return interface
    return None
