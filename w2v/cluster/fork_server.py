"""Starts a private cluster's Python processes by forking one that has already imported torch and Ray.

A one-worker run needs nine such processes, and each would spend seconds on the same imports. Ray is given
this file as its Python: `start` hands the command line to the server, and stays as long as the fork lives.
As a script it needs the standard library alone.
"""

import contextlib
import ctypes
import gc
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator

_PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def fork_server(preloaded: list[str], environment: dict[str, str]) -> Iterator[str]:
    """Yields the command for Ray's `py_executable`. Requests wait while the server is still importing."""
    import shlex
    import subprocess
    import tempfile

    # Only this user can enter the folder, and so reach the socket.
    with tempfile.TemporaryDirectory(prefix="w2v-") as folder, socket.socket(socket.AF_UNIX) as listener:
        path = os.path.join(folder, "fork")
        listener.bind(path)
        listener.listen(128)
        command = [sys.executable, "-P", __file__, "serve", str(listener.fileno()), *preloaded]
        server = subprocess.Popen(
            command, env=os.environ | environment, pass_fds=[listener.fileno()], start_new_session=True
        )
        listener.close()
        try:
            yield shlex.join([sys.executable, "-I", "-S", __file__, "start", path])
        finally:
            server.kill()
            server.wait()


def serve(descriptor: int, preloaded: list[str]) -> list[str]:
    """Returns only in a fork, with the arguments that Python would have had."""
    _die_with_parent()
    gc.disable()
    for module in preloaded:
        __import__(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    listener = socket.socket(fileno=descriptor)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            break
        connection.close()
    listener.close()
    _die_with_parent()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for target, source in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(source, target)
        os.close(source)
    with connection.makefile("rb") as stream:
        request = json.loads(stream.readline())
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    _die_with_peer(connection)
    return request["arguments"]


def start(path: str, arguments: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(path)
        except OSError:  # the server is gone, so start the slow way
            os.execv(sys.executable, [sys.executable, *arguments])
        request = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        connection.recv(1)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _die_with_peer(connection: socket.socket) -> None:
    """Ray may end a worker by killing the process that it started, which is `start`."""
    import threading

    def watch() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(sys.argv[2], sys.argv[3:])
    else:
        import runpy

        given = serve(int(sys.argv[2]), sys.argv[3:])
        sys.argv = given[next(i for i, word in enumerate(given) if not word.startswith("-")) :]
        runpy.run_path(sys.argv[0], run_name="__main__")
