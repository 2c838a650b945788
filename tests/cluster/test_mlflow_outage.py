"""A real MLflow server that is down for a while. Its fixture lives here, since a process can have one."""

import threading

import mlflow
import pytest

from w2v.tracking.tracker import Tracker


@pytest.fixture
def tracked(server, monkeypatch):
    """A tracker with a run, and the paths of the requests from then on."""
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    tracker, asked = Tracker(server.uri, "outage"), []
    run = tracker.start_run("run", {}, {})
    run.result()
    server.before_answer = lambda request: asked.append(request["PATH_INFO"])
    return tracker, run, asked


def steps(server, run):
    history = mlflow.MlflowClient(server.uri).get_metric_history(run.result(), "loss")
    return sorted(point.step for point in history)


def test_metrics_that_wait_are_merged(server, tracked):
    (tracker, run, asked), answer = tracked, threading.Event()
    server.before_answer = lambda request: (asked.append(request), answer.wait(20))
    for step in range(50):
        tracker.log_metrics(run, [(step, {"loss": 1})])
    answer.set()
    tracker.flush()
    assert len(asked) <= 2 and steps(server, run) == list(range(50))


def test_metrics_arrive_after_an_outage(server, tracked):
    tracker, run, _ = tracked
    server.is_down = True
    for step in range(3):
        tracker.log_metrics(run, [(step, {"loss": 1})])
    assert tracker.has_run(run.result()).exception()
    server.is_down = False
    tracker.flush()
    assert steps(server, run) == [0, 1, 2] and len(tracker.failures) == 1


def test_a_long_outage_is_not_tried_once_for_each_queued_call(server, tracked, monkeypatch):
    (tracker, run, asked), answer = tracked, threading.Event()
    monkeypatch.setattr("w2v.tracking.calls.PATIENCE_SECONDS", 0)
    server.before_answer = lambda request: (asked.append(request), answer.wait(20))
    server.is_down = True
    for number in range(30):
        tracker.set_tags(run, {"number": str(number)})
    answer.set()
    tracker.flush()
    assert len(asked) == 1 and len(tracker.failures) == 30
    server.is_down = False
    tracker.end_run(run)
    tracker.flush()
    assert mlflow.MlflowClient(server.uri).get_run(run.result()).info.status == "FINISHED"
