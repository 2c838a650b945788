"""Runs the real commands in processes of their own, each with its private Ray cluster."""

import contextlib
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def start(script, *arguments, cwd, **options):
    command = [sys.executable, str(WORKFLOWS / script), *map(str, arguments)]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def is_worker(process):
    """A living Ray Train worker."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name().startswith("ray::RayTrainW") and process.status() != psutil.STATUS_ZOMBIE


def wait_for(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found
