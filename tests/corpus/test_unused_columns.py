"""A column of times or of weights is read, or an error asks for it."""

from collections import Counter

import pandas as pd
import pytest

from tests.corpus.streams import sequences
from w2v.errors import CorpusError

NEWEST_FIRST = {"user": ["u"] * 3, "item": ["third", "second", "first"]}
IN_ORDER = [["first", "second", "third"]]
MOMENTS = ["2024-02-01 08:00:00", "2024-01-31 12:00:00", "2024-01-31 09:00:00"]
DAYS = [moment[:10] for moment in MOMENTS]
EDGES = {"source": ["hub", "hub"], "target": ["near", "far"]}


@pytest.fixture(params=["memory", "csv", "jsonl", "parquet"])
def saved(request, tmp_path):
    def saved(columns):
        frame, file = pd.DataFrame(columns), tmp_path / f"table.{request.param}"
        if request.param == "memory":
            return frame
        if request.param == "jsonl":
            frame.to_json(file, orient="records", lines=True, date_format="iso")
        else:
            getattr(frame, f"to_{request.param}")(file, index=False)
        return file

    return saved


def share_of_steps_to_near(edges, **options):
    walks = sequences(edges, kind="graph", walks=300, length=2, **options)[0]
    steps = Counter(walk[1] for walk in walks if walk[0] == "hub")
    return steps["near"] / steps.total()


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("created_at", MOMENTS),
        ("InvoiceDate", pd.to_datetime(MOMENTS)),
        ("주문일시", MOMENTS),
        ("t", [1_700_000_300, 1_700_000_200, 1_700_000_100]),
        ("viewedAt", [3, 2, 1]),
        ("x", [20240203, 20240202, 20240201]),
        ("y", [900_000_300, 900_000_200, 900_000_100]),
    ],
)
def test_times_under_any_name_are_asked_for(name, times, saved):
    log = saved(NEWEST_FIRST | {"rating": [5, 3, 4], name: times})
    with pytest.raises(CorpusError, match=rf"'{name}'\. Set corpus\.time"):
        sequences(log)
    assert sequences(log, time=name)[0] == IN_ORDER
    assert sequences(log, time="none")[0] == [NEWEST_FIRST["item"]]


@pytest.mark.parametrize(
    ("name", "clock"),
    [("time", ["8:00", "12:00", "9:00"]), ("Uhrzeit", ["08:00", "12:00", "09:00"]), ("hour", [8, 12, 9])],
)
def test_a_date_and_a_time_of_day_in_two_columns(name, clock, saved):
    log = saved(NEWEST_FIRST | {"date": DAYS, name: clock})
    with pytest.raises(CorpusError, match=r"corpus\.time.*\+"):
        sequences(log)
    assert sequences(log, time=f"date+{name}")[0] == IN_ORDER


@pytest.mark.parametrize("written", ["Feb 3, 2024", "03-Feb-24", "2024年2月3日", "3.2.2024"])
def test_dates_in_any_spelling_are_not_passed_over(written):
    with pytest.raises(CorpusError, match="times in 'bought'"):
        sequences(pd.DataFrame(NEWEST_FIRST | {"bought": written}))


def test_a_duration_named_time_is_not_taken_for_the_order(saved):
    with pytest.raises(CorpusError, match="small numbers, and 'bought'"):
        sequences(saved(NEWEST_FIRST | {"time": [5, 80, 12], "bought": MOMENTS}))


def test_other_columns_are_no_error(saved):
    others = {"rating": [5, 3, 4], "order_id": [1_700_000_300] * 3, "candidate": ["a1", "b2", "c3"]}
    others["sentiment"] = [1, 0, 1]
    assert sequences(saved(NEWEST_FIRST | others))[0] == [NEWEST_FIRST["item"]]
    assert sequences(saved(NEWEST_FIRST | {"time": MOMENTS, "signup_date": DAYS}))[0] == IN_ORDER
    assert 0.4 < share_of_steps_to_near(saved(EDGES | {"id": [9, 1], "kind": "xy", "day": DAYS[:2]})) < 0.6


@pytest.mark.parametrize("name", ["count", "value", "횟수", "times_cited", "travel_time"])
def test_weights_under_any_name_are_asked_for(name, saved):
    edges = saved(EDGES | {name: [9, 1]})
    with pytest.raises(CorpusError, match=rf"'{name}'.*corpus\.weight"):
        share_of_steps_to_near(edges)
    assert share_of_steps_to_near(edges, weight=name) > 0.8 > share_of_steps_to_near(edges, weight="none")


def test_the_advice_on_weights_works_under_unusual_titles(tmp_path):
    (tmp_path / "g.csv").write_text("a,b,count\nhub,near,9\nhub,far,1\n")
    with pytest.raises(CorpusError, match=r"corpus\.weight"):
        share_of_steps_to_near(tmp_path / "g.csv")
    assert share_of_steps_to_near(tmp_path / "g.csv", weight="count") > 0.8


def test_a_repeated_edge_weighs_more_but_one_listed_both_ways_does_not():
    repeated = [("hub", "near")] * 9 + [("hub", "far")]
    assert share_of_steps_to_near(repeated) > 0.8 > share_of_steps_to_near(repeated, weight="none")
    assert 0.4 < share_of_steps_to_near([("hub", "near"), ("near", "hub"), ("hub", "far")]) < 0.6
