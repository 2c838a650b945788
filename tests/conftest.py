import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", AWS_EC2_METADATA_DISABLED="true"
)
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
# Many tests compare bits, which a GPU does not repeat. tests/gpu shows the GPUs to a process of its own.
_VISIBLE_GPUS = os.environ.setdefault("W2V_TESTS_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
os.environ["CUDA_VISIBLE_DEVICES"] = ""
if hasattr(os, "SCHED_BATCH"):
    # On busy cores gloo's network thread otherwise preempts the holder of its lock, and spins out its turn.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def hidden_gpus():
    """`CUDA_VISIBLE_DEVICES` as it was before the tests, or None if it was not set."""
    return None if _VISIBLE_GPUS == "all" else _VISIBLE_GPUS


def pytest_collection_modifyitems(items):
    """The slow files first, so that both processes end together."""
    slow = ["cluster", "gpu", "training", "dropin"]
    items.sort(
        key=lambda item: min(
            (slow.index(part) for part in item.nodeid.split("::")[0].split("/") if part in slow),
            default=len(slow),
        )
    )
