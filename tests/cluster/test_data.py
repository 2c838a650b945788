"""The corpus stages on Ray Data."""

import io
import time
from functools import partial

import pytest

from w2v.corpus.mappers import advance
from w2v.errors import CorpusError, SettingsError
from w2v.io.terminal import Terminal


def test_running_tasks_report_their_progress(cluster, tmp_path, monkeypatch):
    from w2v.cluster.data import RayMapper

    seen, shown = tmp_path / "seen", []

    class Log(io.StringIO):
        def write(self, text):
            shown.extend(filter(None, [text.strip().removeprefix("Reading a: ")]))
            if "tokenize 0/2, 1.00 MB at " in text:
                seen.touch()

    monkeypatch.setattr("w2v.io.terminal.LOG_SECONDS", 0)

    def work(item):
        """The first ends only once the driver has shown its bytes."""
        advance(item)
        deadline = time.monotonic() + 60
        while item and not seen.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
            advance()
        advance(item)
        return item

    def fail(item):
        raise CorpusError("bad row")

    mapper = RayMapper(2, False, partial(Terminal(Log()).stage_bar, "a"))
    assert mapper("tokenize", work, [1_000_000, 0]) == [1_000_000, 0]
    assert seen.exists() and shown[-1].startswith("tokenize 2/2, 2.00 MB")
    with pytest.raises(CorpusError, match=r"^bad row$"):
        mapper("count", fail, [0])


def test_a_task_may_outlast_ray_datas_guard_against_no_progress(cluster, monkeypatch):
    """The guard's 30 minutes are cut to a second."""
    from ray.data import DataContext

    from w2v.cluster.data import RayMapper

    monkeypatch.setattr(DataContext.get_current(), "execution_no_progress_timeout_s", 1)
    assert RayMapper(1, False)("tokenize", lambda seconds: time.sleep(seconds) or seconds, [6]) == [6]


def test_encoding_says_that_other_jobs_hold_all_cpus_and_stops_on_time(cluster, monkeypatch):
    import ray

    from w2v.cluster.data import RayMapper

    monkeypatch.setattr("w2v.cluster.data.HANDOVER_SECONDS", 0)
    held, said = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}]), []
    try:
        ray.get(held.ready())
        with pytest.raises(SettingsError, match=r"hold them all\. Gave up after ray\.wait_seconds=2"):
            RayMapper(2, True, wait_seconds=2, say=said.append)("tokenize", abs, [1])
    finally:
        ray.util.remove_placement_group(held)
    assert len(said) == 1 and "Waiting up to 2 s" in said[0]
