"""Event logs in the shapes in which they are published and exported."""

import datetime
import uuid
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2v
from tests.corpus.streams import advice_on, sequences
from w2v.corpus.buckets import read_buckets, write_buckets
from w2v.errors import CorpusError
from w2v.io.folder import Folder

SESSIONS = [["10", "20"], ["30", "40"]]
RATINGS = [(7, 20, 3, 900), (7, 10, 5, 800), (8, 30, 4, 100), (8, 40, 1, 200)]
FRAME = pd.DataFrame(RATINGS, columns=["user", "item", "rating", "time"])


def read(data, **options):
    return sequences(data, **options)[0]


def written(line, top=""):
    return top + "".join(line.format(*row) + "\n" for row in RATINGS)


def one_users(times, delimiter=","):
    """A log whose items are a, b, c and so on in the order of these times, saved backwards."""
    rows = [delimiter.join(["u", "abcdef"[place], time]) for place, time in enumerate(times)]
    return "\n".join([delimiter.join(["user", "item", "time"]), *reversed(rows)])


@pytest.mark.parametrize("missing", ["NA", "NULL", r"\N", "None", "nan"])
def test_a_missing_user_is_left_out_and_an_item_of_that_name_stays(missing, saved_as):
    file = saved_as("log.csv", f"user,item,time\n{missing},a,1\n{missing},b,2\nu,{missing},3\nu,c,4\n")
    assert read(file, warn=(said := []).append) == [[missing, "c"]]
    assert "left out: 2 in all" in said[0]


def test_whole_numbers_are_one_id_however_pandas_wrote_them(saved_as):
    saved_as("log/1.csv", "user,item,time\n7,10,1\n8,30,1\n")
    folder = saved_as("log/2.csv", "user,item,time\n7.0,20.0,2\n,5.0,2\n8.0,40.0,2\n").parent
    assert read(folder) == SESSIONS
    assert read(saved_as("codes.csv", "user,item\nu,250.0\nu,250\nu,250.1\n")) == [["250.0", "250", "250.1"]]


@pytest.mark.parametrize("delimiter", ["\t", "::", ",", " ", "|"], ids=repr)
def test_a_log_without_a_header_gets_advice_that_reads_every_row(delimiter, saved_as):
    file = saved_as("u.data", written(delimiter.join(["{}"] * 4)))
    assert advice_on(file, "has no header") == {"user": "0", "item": "1", "time": "3"}
    assert (
        read(file, user=0, item=1, time=3)
        == read(file, user=0, item=1, time=3, delimiter=delimiter)
        == SESSIONS
    )
    with pytest.raises(CorpusError, match=r"w2v\.train, .* as in user=0, item=1, time=3\.$"):
        w2v.train(file, user="7", item="20")


def test_columns_by_number_pass_over_a_header_or_ask(saved_as):
    assert (
        read(saved_as("a.csv", written("{},{},{},{}", "who,what,stars,when\n")), user=0, item=1, time=3)
        == SESSIONS
    )
    words = saved_as("b.csv", "who,what\nann,milk\nann,tea\n")
    assert read(words, user=0, item=1, **advice_on(words, "'who', 'what'", user=0, item=1)) == [
        ["milk", "tea"]
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (written("{}\t{}\t{}\t{}", "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"), {}),
        (written("1433221332{3},{0},view,{1},", "timestamp,visitorid,event,itemid,transactionid\n"), {}),
        (written('"{}";"{}";"{}";"{}"', '"User-ID";"ISBN";"Book-Rating";"Time"\r\n'), {}),
        (written("{0},2014-04-07T10:51:09.{3}Z,{1},0"), {"user": 0, "time": 1, "item": 2}),
        (written('u{0}\t2009-05-04T23:08:57.{3}Z\t"Weird" Al\t\t{1}'), {"user": 0, "time": 1, "item": 4}),
        (
            written("{0};NA;{1};{3};2016-05-09", "sessionId;userId;itemId;timeframe;eventdate\n"),
            {"user": "sessionId", "time": "timeframe"},
        ),
        (
            written("{0}\t{1}\tTue Apr 03 18:00:09 +0000 2{3}"),
            {"user": 0, "item": 1, "time": 2, "time_format": "%a %b %d %H:%M:%S %z %Y"},
        ),
        (written('"{2}" {0} "{1}" {3}', '"user" "item" "time"\n'), {}),
        (written(";{};{};{};{}", "\ufeffUser and item report;;;;\n;;;;\n;user;item;rating;time\n"), {}),
        (written("user,item,rating,time\n{},{},{},{}"), {}),
        (written('{{"who": {{"id": {0}}}, "item": {1}, "time": {3}}}'), {"user": "who.id"}),
    ],
    ids=[
        "RecBole",
        "Retailrocket",
        "Book-Crossing",
        "YooChoose",
        "Last.fm",
        "Diginetica",
        "Foursquare",
        "R",
        "spreadsheet",
        "joined",
        "nested",
    ],
)
def test_published_shapes(content, options, saved_as):
    assert read(saved_as("log.dat", content), **options) == SESSIONS


def test_a_first_row_of_data_is_never_taken_for_titles(saved_as):
    assert read(saved_as("a.csv", "guest,milk\n7,milk\n7,tea\n"), user=0, item=1) == [
        ["milk"],
        ["milk", "tea"],
    ]
    assert read(saved_as("b.csv", "1,std::map\n1,std::set\n"), user=0, item=1) == [["std::map", "std::set"]]
    assert read(saved_as("c.csv", "user,item\n----,----\n1,a\n1,b\n")) == [["a", "b"]]


def test_uuids_are_ids(tmp_path):
    rows = [(uuid.UUID(int=user), uuid.UUID(int=item), time) for user, item, _, time in RATINGS]
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    pq.write_table(pa.table({name: list(frame[name]) for name in frame}), tmp_path / "log.parquet")
    expected = [[str(uuid.UUID(int=int(item))) for item in session] for session in SESSIONS]
    assert read(rows) == read(frame) == read(tmp_path / "log.parquet") == expected


def test_a_hive_partition_is_a_column_and_enters_the_cache_key(tmp_path, encode):
    frame = FRAME.assign(date=[f"2024/{month}/1" for month in (10, 9, 1, 2)])
    frame[["user", "item", "date"]].to_parquet(tmp_path / "log", partition_cols=["date"])
    assert read(tmp_path / "log") == read(tmp_path / "log", time="date") == SESSIONS
    assert read(tmp_path / "log/*/*.parquet") == SESSIONS
    key = encode(tmp_path / "log", corpus__kind="events").key
    (tmp_path / "log/date=2024%2F9%2F1").rename(tmp_path / "log/date=2025%2F9%2F1")
    assert encode(tmp_path / "log", corpus__kind="events").key != key
    FRAME.assign(date="2024-01-01").to_parquet(tmp_path / "both", partition_cols=["date"])
    assert read(tmp_path / "both") == SESSIONS


def test_polars_frames():
    frame = pl.DataFrame(FRAME.to_dict("list")).with_columns(
        pl.col("item").cast(pl.String).cast(pl.Categorical)
    )
    assert read(frame) == read(frame.lazy()) == SESSIONS
    assert read(pl.LazyFrame({"text": ["red fox"]}), kind="text") == [["red", "fox"]]


@pytest.mark.parametrize(
    "times",
    [
        ["21-07-2015", "05-08-2015", "01-01-2016"],
        ["12/13/2010 8:26", "12/13/2010 10:01", "1/4/2011 9:00"],
        ["1/13/2024 11:05:00 AM", "1/13/2024 1:05:00 PM", "1/14/2024 12:00:00 AM"],
        ["31.01.24 09:00", "01.02.24 08:00", "01.03.24 07:00"],
        ["2024-01-05 오전 11:05:00", "2024-01-05 오후 1:05:00", "2024-01-06 오전 12:00:00"],
        ["31-Jan-24", "01-Feb-24", "01-Apr-24"],
    ],
    ids=lambda times: times[0],
)
def test_other_dates_get_advice_that_orders_them(times, saved_as):
    file = saved_as("log.csv", one_users(times))
    assert read(file, **advice_on(file, "time_format")) == [["a", "b", "c"]]
    with pytest.raises(CorpusError, match=r"does not fit corpus\.time_format=%Y.*Set corpus\.time_format"):
        read(file, time_format="%Y")


@pytest.mark.parametrize(
    "times",
    [
        ["2024/1/12 9:05", "2024/1/12 10:05", "2024/10/2 9:05"],
        ["2024. 1. 12.", "2024. 2. 1.", "2024. 10. 1."],
        ["8000000000", "8500000000", "10000000000"],
        ["0001-01-01", "2024-01-01 10:00:00.5", "9999-12-31 23:59:59.9999999"],
        ["-1.5", "-1.25", "0.5"],
    ],
    ids=lambda times: times[0],
)
def test_times_that_need_no_format(times, saved_as):
    assert read(saved_as("log.csv", one_users(times))) == [["a", "b", "c"]]


@pytest.mark.parametrize("int96", [False, True])
def test_the_first_and_the_last_day_are_in_order(int96, tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1), datetime.datetime(1, 1, 1)]
    table = pa.table({"user": ["u"] * 3, "item": ["c", "b", "a"], "time": times})
    pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=int96)
    assert read(table) == read(tmp_path / "log.parquet") == [["a", "b", "c"]]


def test_a_far_sentinel_does_not_change_the_logs_unit(saved_as):
    file = saved_as("log.csv", one_users(["1700000000", "1700000030", "1700000100", "253402300799"]))
    assert read(file, gap=60) == [["a", "b"], ["c"], ["d"]]


@pytest.mark.parametrize(
    ("times", "delimiter"),
    [
        (["45322.51", "45322.52", "45322.6"], ","),
        (["45322,51", "45322,52", "45322,6"], ";"),
        (["202401311200", "202401311215", "202402010000"], ","),
    ],
    ids=["days", "decimal comma", "digits"],
)
def test_numbers_that_may_be_dates_are_named_if_their_gaps_matter(times, delimiter, saved_as):
    file = saved_as("log.csv", one_users(times, delimiter))
    assert read(file) == [["a", "b", "c"]]
    assert read(file, gap=1800, **advice_on(file, "ambiguous", gap=1800)) == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (one_users(["1700000000000", "1700000001"]), "mix seconds and milliseconds"),
        (one_users(["1.68E+12", "1.69E+12"]), r"time column.*1\.69E\+12.*rounded"),
        ("user,item\nNA,1\nNA,2\n", "Each of the 2 rows.*lacks its user"),
        ("user,item,day,time\n1,a,1,2300\n1,b,2,0800\n", "small numbers, and 'day'"),
        ("user,item\nu,8.80123E+12\nu,5\n", r"item column.*rounded"),
    ],
)
def test_damaged_times_and_ids_are_named(content, message, saved_as):
    with pytest.raises(CorpusError, match=message):
        read(saved_as("log.csv", content))


def test_named_tuples_and_record_arrays_are_read_by_name():
    event = namedtuple("Event", "item user time")
    rows = [event(item, user, time) for user, item, _, time in RATINGS]
    for log in (rows, np.rec.fromrecords(rows, names=event._fields), FRAME.itertuples()):
        assert read(log, user="user", item="item") == SESSIONS
    unusual = namedtuple("Unusual", "a b c")
    assert read([unusual(user, item, time) for user, item, _, time in RATINGS]) == SESSIONS
    assert read(RATINGS, **advice_on(RATINGS, "has no header")) == SESSIONS


def test_one_huge_user_takes_no_more_room_than_its_events(tmp_path):
    batch = pa.record_batch({"user": ["u"] * 20_000})
    for bucket in (0, 100, 255):
        write_buckets(Folder.at(tmp_path), "events", batch, np.full(len(batch), bucket))
        assert (tmp_path / "events").stat().st_size < 2 * batch.nbytes
        assert read_buckets(Folder.at(tmp_path), "events", batch.schema).to_batches() == [batch]


def test_the_account_names_the_chosen_columns(saved_as, encode):
    file = saved_as("log.csv", written("{},{},{},{}", "userId,movieId,rating,timestamp\n"))
    assert (
        "Columns: user 'userId', item 'movieId', time 'timestamp'"
        in encode(file, corpus__kind="events").sentences()
    )
