"""How the secrets in the storage's addresses reach Ray's workers, without touching a disk.

Ray may write any task or object to a file: Tune saves its state, and a full object store spills. So these
hold only masked addresses. Each task asks an actor for the full ones, in a message that stays in memory.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from w2v.cluster.ray_internals import on_node
from w2v.io.addresses import hidden, revealed
from w2v.io.folder import Folder

_keeper: Any = None
"""The handle of the `_Keeper` actor, in a process that has secrets to pass on."""


class _Keeper:
    """The actor that holds the full addresses."""

    def keep(self, addresses: list[str]) -> None:
        self._addresses = addresses

    def addresses(self) -> list[str]:
        return self._addresses


@contextmanager
def secrets_shared(folders: Sequence[Folder]) -> Iterator[None]:
    """Offer the secrets of these folders to the tasks that start in this block. Ray must be connected."""
    import ray

    global _keeper
    addresses = [revealed(folder.root) for folder in folders if revealed(folder.root) != folder.root]
    if not addresses:
        yield
        return
    driver_node = on_node(ray.get_runtime_context().get_node_id())
    _keeper = ray.remote(_Keeper).options(num_cpus=0, label_selector=driver_node).remote()
    try:
        # A constructor's arguments would go into the cluster's tables, which Redis may keep on a disk.
        ray.get(_keeper.keep.remote(addresses))
        yield
    finally:
        ray.kill(_keeper)
        _keeper = None


def secret_fetcher() -> Callable[[], None]:
    """A function to send along with a task, which calls it before it uses a `Folder`."""
    keeper = _keeper
    return lambda: _fetch(keeper)


def _fetch(keeper: Any) -> None:
    import ray

    global _keeper
    _keeper = keeper  # for the tasks that this one starts
    if keeper is not None:
        hidden(ray.get(keeper.addresses.remote()))
