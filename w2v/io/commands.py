"""Commands that w2v prints for the user to run."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path


def shell_command(program: str, arguments: Iterable[str]) -> str:
    """A command line, quoted for a shell, that runs one of this Python environment's programs.

    The program is given by its full path if `PATH` would not find this environment's copy.
    """
    beside_python = shutil.which(program, path=Path(sys.executable).parent)
    if beside_python and beside_python != shutil.which(program):
        program = beside_python
    return shlex.join([program, *arguments])
