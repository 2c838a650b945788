"""Runs the real commands in processes of their own, each with its private Ray cluster."""

import subprocess
import sys
import time
from pathlib import Path

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def start(script, *arguments, cwd, **options):
    command = [sys.executable, str(WORKFLOWS / script), *map(str, arguments)]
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


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found
