"""What derives from a private file stays private.

A file is closed to its group or to others by its own mode, or by a folder above it that they cannot enter.
A folder that holds the output too does not count, since it guards both. So a closed home folder alone changes
no mode inside it.
"""

import stat
import warnings
from collections.abc import Iterable
from pathlib import Path


def guarded(paths: Iterable[Path]) -> tuple[Path, ...]:
    """The few files that can stand for all these in `keep_private`: one of each kind that is not public."""
    kinds = {}
    for path in filter(Path.exists, paths):
        status = path.stat()
        kinds[path.resolve().parent if path.is_symlink() else path.parent, status.st_mode, status.st_gid] = (
            path
        )
    return tuple(path.absolute() for path in kinds.values() if _denied_bits(path))


def keep_private(output: Path, sources: Iterable[Path]) -> None:
    """Close `output` to its group, and to others, unless they can read all the sources.

    `output` is a file or a folder. A closed folder guards all that it holds, so close it before filling it.
    """
    mode = stat.S_IMODE(output.stat().st_mode)
    allowed = mode
    for source in sources:
        allowed &= ~_denied_bits(source, output)
    if allowed == mode:
        return
    try:
        output.chmod(allowed)
    except OSError as error:  # some file systems have no modes
        warnings.warn(f"{output.name!r} comes from a private file, but is not private: {error}", stacklevel=2)


def _denied_bits(source: Path, output: Path | None = None) -> int:
    """The permission bits of those who cannot read `source`: the group's, the others', both or none."""
    source = source.resolve()
    if not source.exists():  # nobody can read it any longer
        return stat.S_IRWXG | stat.S_IRWXO
    above_output = output.resolve().parents if output else ()
    guards = [source, *(folder for folder in source.parents if folder not in above_output)]
    denied = 0
    for guard in guards:
        mode = guard.stat().st_mode
        if output and guard.stat().st_gid != output.stat().st_gid:  # the output's group is among its others
            mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        needed = 0o111 if stat.S_ISDIR(mode) else 0o444  # to enter a folder, or to read a file
        for users in (stat.S_IRWXG, stat.S_IRWXO):
            if not mode & needed & users:
                denied |= users
    return denied
