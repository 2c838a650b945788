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
if hasattr(os, "SCHED_BATCH"):
    # On busy cores gloo's network thread otherwise preempts the holder of its lock, and spins out its turn.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


def pytest_collection_modifyitems(items):
    """The slow files first, so that both processes end together."""
    slow = ["cluster", "gpu", "training", "test_gensims_own_suite.py"]
    items.sort(
        key=lambda item: min(
            (slow.index(part) for part in item.nodeid.split("::")[0].split("/") if part in slow),
            default=len(slow),
        )
    )
