"""Processes that compile different shapes at once must not take each other's place in numba's cache."""

import os
import subprocess
import sys

# Both processes have read the index, and found it empty, before either writes. The one that writes the index
# last writes its code first.
PROGRAM = """
import sys, time
from pathlib import Path
import numpy as np
from numba.core.caching import IndexDataCacheFile as Files
from kernel import mean_of_first_row
from w2v.kernels.cpu.simd import Shape, native_lanes

dim, steps = int(sys.argv[1]), sys.argv[2:]

def in_turn(write, step):
    def waiting(*arguments):
        Path(f"ready-{dim}").touch()
        wanted = ["ready-16", "ready-64", *([f"done-{step - 1}"] if step else [])]
        while not all(Path(name).exists() for name in wanted):
            time.sleep(0.01)
        write(*arguments)
        Path(f"done-{step}").touch()
    return waiting

if steps:
    Files._save_index = in_turn(Files._save_index, int(steps[0]))
    Files._save_data = in_turn(Files._save_data, int(steps[1]))
table, composed, before = np.ones((3, 64, dim), np.float32)
composed[:] = 0
mean_of_first_row(Shape(dim, 0, False, native_lanes(), 0), table, np.zeros(16, np.int32), composed, before)
print(int(composed.sum()), sum(mean_of_first_row.stats.cache_hits.values()))
"""
KERNEL = """
import numpy as np
from w2v.io.numba_cache import cached
from w2v.kernels.cpu.compose import _mean
from w2v.kernels.cpu.simd import compiled

@cached
@compiled
def mean_of_first_row(shape, table, rows, composed, before):
    _mean(shape, table, rows, 1, np.float32(1), composed, before)
"""


def test_each_shape_gets_its_own_code(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)

    def start(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    def outputs(*processes):
        return [process.communicate(timeout=200)[0].strip() for process in processes]

    assert outputs(start(16, 0, 3), start(64, 1, 2)) == ["16 0", "64 0"]
    assert outputs(start(16), start(64)) == ["16 1", "64 1"]
