"""A small process that ends a private cluster's processes once the driver is gone, even if it was killed.

Without it, Ray's agents would stay for a minute, trying to report the cluster's death to the cluster.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def reaper(processes: list[psutil.Process]) -> Iterator[None]:
    """Have these processes killed when the block ends, or when this process dies."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    # In a session of its own, the reaper does not get the terminal's Ctrl-C.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _main(pids: list[str]) -> None:
    # psutil notes when each process started, and so never kills a later one that has the same id.
    processes = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # this returns when the driver's end of the pipe closes
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _main(sys.argv[1:])
