from contextlib import ExitStack
from unittest import mock

import pytest
from w2v.workflows.run import run
from w2v.workflows.tune import tune

from tests.cluster.leaks import Bucket
from tests.planted import planted_text
from tests.tracking.server import mlflow_server
from w2v.cluster import connection
from w2v.config.groups import RaySettings
from w2v.orchestration.command_line import compose

_RUNNING = ExitStack()


@pytest.fixture(scope="session")
def cluster():
    """Shared by the tests that call the workflows as functions."""
    preloaded = [*connection.PRELOADED, "torch._dynamo"]  # or each worker of DDP spends seconds on it
    with mock.patch.object(connection, "PRELOADED", preloaded), _RUNNING:
        _RUNNING.enter_context(connection.connect(RaySettings(dashboard=False)))
        yield


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """This folder's tests come first. After them the idle cluster would only take CPU time."""
    if nextitem and nextitem.path.parent != item.path.parent:
        _RUNNING.close()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture(scope="module")
def s3():
    with Bucket() as bucket:
        yield bucket


@pytest.fixture(scope="session")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture
def server(server_folder):
    with mlflow_server(server_folder) as running:
        yield running


@pytest.fixture(scope="session")
def planted(tmp_path_factory, store):
    """Overrides for a quick run on the planted corpus."""
    file = tmp_path_factory.mktemp("corpus") / "말뭉치, planted.txt"
    file.write_text(planted_text())
    small = ["model.dim=16", "model.sample=0", "train.epochs=2"]
    return ["corpus=local", f"corpus.path={file}", f"tracking.uri={store}", *small]


@pytest.fixture
def train(cluster):
    return lambda *overrides: run(compose(list(overrides)), list(overrides))


@pytest.fixture
def search(cluster):
    return lambda *overrides: tune(compose(list(overrides), "search"), list(overrides))
