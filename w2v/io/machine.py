"""How much of this machine the process may use. A container or a Slurm job gets less than there is."""

import os
from pathlib import Path, PurePosixPath

import psutil

CGROUPS, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file that holds a group's limit, by the controller's name. Version 2 has no name for it."""


def usable_cores() -> int:
    """The cores that this process may use, by its affinity, its container and its Slurm allocation."""
    import joblib  # sets an environment variable, which `w2v.train` must be there to take back

    cores = joblib.cpu_count()
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(cores, int(allocated)) if allocated.isdecimal() and int(allocated) else cores


def usable_memory() -> int:
    """The machine's bytes of memory, or the lowest limit of this process's cgroup and of those above it."""
    limits = [psutil.virtual_memory().total]
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller not in _MEMORY_LIMIT_FILES:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            file = CGROUPS / controller / folder / _MEMORY_LIMIT_FILES[controller]
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdecimal():
                limits.append(int(limit))
    return min(limits)
