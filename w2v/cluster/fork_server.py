"""A server that starts a private cluster's Python workers by forking, after it has imported torch and Ray.

Even a one-worker run needs about ten such processes, and each would spend seconds on the same imports.
Without the server, a run on the demo corpus takes over half as much CPU time again.

This file is also a script, with two commands. `serve` is the server. `start` is what Ray runs in place of
Python: it hands its command line to the server, and then stands in for the fork for as long as that lives.
It starts quickly because this file imports only the standard library.
"""

import contextlib
import ctypes
import gc
import itertools
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator

_PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def fork_server(preloaded: list[str], environment: dict[str, str], temp_folder: str) -> Iterator[str]:
    """Run a server that imports the `preloaded` modules, with `environment` added to its variables.

    Yields the command for Ray's `py_executable`. Requests wait while the server is still importing.
    The server's socket lies within `temp_folder`.
    """
    import shlex  # these imports are here so that `start` does not pay for them
    import subprocess
    import tempfile

    # Only this user can enter the folder, and so reach the socket.
    with (
        tempfile.TemporaryDirectory(prefix="w2v-", dir=temp_folder) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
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
    """Fork for each connection to the socket `descriptor`.

    The server never returns. Each fork does, with the arguments that Ray meant for Python.
    """
    _die_with_parent()
    # Frozen objects are never visited by the garbage collector, so the forks go on sharing their pages.
    gc.disable()
    for module in preloaded:
        __import__(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that forks which have ended leave no zombies
    listener = socket.socket(fileno=descriptor)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            break
        connection.close()
    listener.close()
    _die_with_parent()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    arguments = _take_over_from_client(connection)
    _die_with_peer(connection)
    return arguments


def _take_over_from_client(connection: socket.socket) -> list[str]:
    """Adopt the standard streams, folder and environment that `start` sends, and return its arguments."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    for target, source in enumerate(streams):
        os.dup2(source, target)
        os.close(source)
    with connection.makefile("rb") as stream:
        request = json.loads(stream.readline())
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    return request["arguments"]


def start(path: str, arguments: list[str]) -> None:
    """Have the server at the socket `path` run Python with these arguments, and wait until that ends."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(path)
        except OSError:  # the server is gone, so start the slow way
            os.execv(sys.executable, [sys.executable, *arguments])
        request = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        connection.recv(1)  # this returns when the fork's end of the connection closes


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _die_with_peer(connection: socket.socket) -> None:
    """Exit when `start` does, since Ray may end a worker by killing the process that it started."""
    import threading

    def watch() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_script(arguments: list[str]) -> None:
    """Run a script as `python ARGUMENTS` would, but without Python's own options, such as `-u`."""
    import runpy

    sys.argv = list(itertools.dropwhile(lambda word: word.startswith("-"), arguments))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(sys.argv[2], sys.argv[3:])
    else:
        _run_script(serve(int(sys.argv[2]), sys.argv[3:]))
