"""Ends a private cluster's processes when the driver is gone, even if it was killed.

Ray's agents would stay for a minute, trying to report the cluster's death to the cluster.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def reaper(processes: list[psutil.Process]) -> Iterator[None]:
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


if __name__ == "__main__":
    watched = []  # psutil notes when each started, and so never kills a later process with the same id
    for pid in sys.argv[1:]:
        with contextlib.suppress(psutil.Error):
            watched.append(psutil.Process(int(pid)))
    sys.stdin.read()  # until the driver's end of the pipe closes
    for process in watched:
        with contextlib.suppress(psutil.Error):
            process.kill()
