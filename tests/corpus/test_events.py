import datetime
import json
import tempfile
from itertools import groupby, pairwise
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import w2v
from tests.corpus.streams import sequences
from tests.planted import events_csv, planted_events
from w2v.corpus import buckets
from w2v.corpus.sources import events, tables
from w2v.errors import CorpusError

START = datetime.datetime(2024, 1, 31, 9, tzinfo=datetime.UTC)
TIMES = {
    "seconds": lambda moment: int(moment.timestamp()),
    "milliseconds": lambda moment: int(moment.timestamp()) * 1000,
    "nanoseconds": lambda moment: int(moment.timestamp()) * 10**9,
    "fractions": lambda moment: moment.timestamp() + 0.25,
    "iso": lambda moment: moment.isoformat(),
    "zones": lambda moment: moment.astimezone(
        datetime.timezone(datetime.timedelta(hours=moment.second % 9))
    ).isoformat(),
    "utc": lambda moment: moment.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "slashes": lambda moment: f"{moment:%Y/%m/%d} {moment.hour}:{moment:%M:%S}",
}
EVENT = st.tuples(
    st.sampled_from(["a", "b", "김", "007", "7"]),
    st.sampled_from(["whole milk", "01", "null", 'x,"y']),
    st.integers(0, 300),
)


@settings(max_examples=40)
@given(
    st.lists(EVENT, max_size=30),
    st.sampled_from(list(TIMES)),
    st.sampled_from(["csv", "tsv.gz", "jsonl", "parquet", "frame", "tuples"]),
    st.sampled_from([None, 30]),
)
def test_any_log_gives_each_users_sessions_in_order(rows, form, saved, gap):
    rows = [("z", "first", 0), ("z", "second", 1), *rows]
    expected = []
    for _, own in groupby(sorted(rows, key=lambda row: (row[0], row[2])), lambda row: row[0]):
        for before, (_, item, time) in pairwise([None, *own]):
            expected += [[]] if before is None or time - before[2] > (gap or 999) else []
            expected[-1].append(item)
    timed = [(user, item, TIMES[form](START + datetime.timedelta(seconds=time))) for user, item, time in rows]
    frame = pd.DataFrame(timed, columns=["User ID", "item_id", "timestamp"])
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for module, name in ((buckets, "ROWS_AT_ONCE"), (events, "ROWS_AT_ONCE"), (tables, "ROWS")):
            patch.setattr(module, name, 8)
        log = {"frame": frame, "tuples": timed}.get(saved, Path(folder, f"log.{saved}"))
        if saved == "jsonl":
            log.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
        elif saved == "parquet":
            frame.to_parquet(log)
        elif isinstance(log, Path):
            frame.to_csv(log, sep="," if saved == "csv" else "\t")
        assert sequences(log, gap=gap) == [sorted(expected), []]


def test_each_users_last_item_is_held_out_and_never_trained():
    log = [("a", item, time) for time, item in enumerate("pqpqr")] + [
        ("b", item, time) for time, item in enumerate("qpq")
    ]
    trained, held = sequences([*log, ("c", "p", 0)], holdout=0.05)
    assert trained == [["p"], ["p", "q", "p", "q"], ["q", "p"]]
    assert held == [["q", "p", "q"]], "the last of a is unknown, and the one before it was trained"


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["01/02/2024", "03/04/2024"], {}, "'01/02/2024'.*ambiguous: the day or the month"),
        (
            ["2024-01-01 10:00"] * 9 + ["2024-01-01T11:00Z"] + ["2024-01-02"] * 5,
            {},
            "T11:00Z'.*ambiguous beside",
        ),
        (["1", "2", "yesterday", "4"], {}, "'yesterday'.*neither an ISO date nor a number"),
        (["20240131", "20240201"], {"gap": 60}, "ambiguous"),
        (["1", ""], {}, "no time"),
        (["1", "2"], {"user": "who"}, "no column 'who'. Set corpus.user to one of: 'user'"),
        (["1", "2"], {"time": "none", "gap": 5}, "corpus.gap needs times"),
        (["1", "2"], {"user": "item"}, "two roles"),
    ],
)
def test_what_cannot_be_ordered_is_refused(times, options, message, tmp_path):
    (tmp_path / "log.csv").write_text(events_csv([("a", "b", time) for time in times]))
    with pytest.raises(CorpusError, match=message):
        sequences(tmp_path / "log.csv", **options)


def test_rows_without_a_key_and_logs_without_times_are_mentioned():
    said = []
    assert sequences(pd.DataFrame({"user": [1, 1, None, 1], "item": [5, 4, 3, None]}), said.append)[0] == [
        ["5", "4"]
    ]
    assert "taken in order" in said[0] and said[1].endswith("2 in all.")


@pytest.mark.parametrize("options", [{}, {"column": "user"}])
def test_a_log_given_as_text_gets_a_hint(options, tmp_path):
    (tmp_path / "log.csv").write_text(events_csv(planted_events(20)))
    with pytest.raises(CorpusError, match="corpus=events"):
        w2v.train(tmp_path / "log.csv", **options)
