"""A pool of threads that each take whole tasks, in place of BLAS's threads inside each matrix product.

The comparisons between the products then run in parallel too, and on a busy machine no product waits for
a thread that has lost its core.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8


@contextmanager
def task_threads() -> Iterator[ThreadPoolExecutor]:
    """A pool of as many threads as BLAS may use, so that `OMP_NUM_THREADS` still holds."""
    blas = ThreadpoolController().select(user_api="blas")
    allowed = max((library["num_threads"] for library in blas.info()), default=1)
    threads = min(allowed, _MOST_THREADS)
    with blas.limit(limits=allowed // threads), ThreadPoolExecutor(threads, "w2v-evaluation") as pool:
        yield pool
