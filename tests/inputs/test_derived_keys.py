"""Periods and bins, against their definitions for one value."""

import bisect
import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastroc as fr
from fastroc.inputs.categorical import as_list
from fastroc.inputs.derivations import PERIODS, Edges, Period
from fastroc.inputs.derived_keys import derive

ONE = {"label": "y", "score": "p"}


def keys_of(column, derivation):
    codes, values = derive(column, derivation)
    values = as_list(values)
    assert sorted(set(codes.tolist())) == list(range(len(values)))
    return [values[code] for code in codes]


def start_of(time, period):
    if time is None:
        return None
    if period == "hour":
        return time.replace(minute=0, second=0, microsecond=0)
    day = time.date()
    return {"day": day, "week": day - datetime.timedelta(day.weekday()), "month": day.replace(day=1)}[period]


def in_utc(keys):
    return [key.astimezone(datetime.UTC) if getattr(key, "tzinfo", None) else key for key in keys]


@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Asia/Kathmandu", "America/Santiago"])
def test_periods_of_timestamps_and_of_their_text(zone, period):
    rng = np.random.default_rng(0)
    # Around changes of the clocks, one of them at midnight, and around 1970.
    days = pd.to_datetime(["2026-03-08", "2026-11-01", "2026-09-06", "2026-04-05", "1970-01-01"], utc=True)
    instants = [
        day.to_pydatetime() + datetime.timedelta(seconds=s) for day in days for s in rng.uniform(-1e5, 1e5, 300)
    ]
    times = [time.astimezone(ZoneInfo(zone)) if zone else time.replace(tzinfo=None) for time in instants] + [None]
    expected = in_utc([start_of(time, period) for time in times])
    columns = [pa.array(times, pa.timestamp(unit, zone)) for unit in ("us", "ns")]
    columns.append(pa.array([time and time.isoformat() for time in times]))
    if zone is None:
        columns.append(np.array(times, "M8[ms]"))
    for column in columns:
        assert in_utc(keys_of(column, Period(period))) == expected


def test_dates_and_fixed_offsets():
    sunday, monday = datetime.date(2026, 11, 1), datetime.date(2026, 10, 26)
    for column in (pa.array([sunday]), pa.array([sunday], pa.date64()), pa.array(["20261101"]), np.array([sunday])):
        assert keys_of(column, Period("week")) == [monday]
    late = pa.array([datetime.datetime(2026, 10, 31, 20)], pa.timestamp("s")).cast(pa.timestamp("s", "+09:00"))
    assert keys_of(late, Period("day")) == [sunday]


@pytest.mark.parametrize("form", [np.float32, np.float64, str])
def test_bins_are_closed_on_the_left(form):
    edges, values = ("-1", "0.7", "10", "1e3"), [-np.inf, -1, 0.5, 0.7, 9.99, 10, 1000, np.inf]
    expected = [bisect.bisect_right(list(map(float, edges)), value) for value in values]
    assert keys_of(np.array([*values, np.nan]).astype(form), Edges(edges)) == [*expected, None]


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(1), 2000
    return pd.DataFrame({
        "y": rng.integers(2, size=rows), "p": rng.random(rows), "amount": rng.lognormal(3, 2, rows), "word": "soon",
        "ts": pd.Timestamp("2026-10-20") + pd.to_timedelta(rng.integers(30 * 86_400, size=rows), unit="s"),
    })  # fmt: skip


def test_bins_keep_their_order_and_are_found_by_their_labels(log):
    report = fr.evaluate(log, **ONE, by="amount:5:20:100", metrics="auc")
    assert report.table("slices")["amount"].to_pylist() == ["(-inf, 5)", "[5, 20)", "[20, 100)", "[100, inf)"]
    alone = fr.evaluate(log.query("20 <= amount < 100"), **ONE)["auc"]
    assert report.get("auc", where={"amount": "[20, 100)"}).value == pytest.approx(alone.value)


def test_a_period_is_found_however_it_is_written(log):
    report = fr.evaluate(log, **ONE, by_each=["ts:day", "ts:week"], metrics="auc")
    alone = fr.evaluate(log.query("'2026-11-02' <= ts < '2026-11-09'"), **ONE)["auc"].value
    for key in ("2026-11-02", datetime.date(2026, 11, 2), pd.Timestamp("2026-11-02"), np.datetime64("2026-11-02")):
        assert report.get("auc", where={"ts:week": key}).value == pytest.approx(alone)


def test_the_hour_that_occurs_twice_is_two_slices():
    times = pd.date_range("2026-11-01 05:00", periods=4, freq="30min", tz="UTC").tz_convert("America/New_York")
    report = fr.evaluate({"y": [0, 1, 1, 0], "p": [0.1, 0.9, 0.1, 0.9], "ts": times}, **ONE, by="ts:hour")
    assert [report.get("auc", where={"ts": f"2026-11-01T01:00-0{hours}:00"}).value for hours in (4, 5)] == [1, 0]


def test_a_period_as_the_cluster(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    expected = fr.evaluate(log.assign(day=log.ts.dt.date), **ONE, cluster="day")["auc"].se
    for data in (log, tmp_path / "log.csv"):
        assert fr.evaluate(data, **ONE, cluster="ts:day")["auc"].se == pytest.approx(expected)


def test_a_column_with_a_colon_is_taken_whole(log, tmp_path):
    frame = log.assign(**{"ts:day": "whole", "at:utc": log.ts})
    frame.to_parquet(tmp_path / "log.parquet")
    for data in (frame, pa.table(frame).to_reader(), tmp_path / "log.parquet"):
        table = fr.evaluate(data, **ONE, by=["ts:day", "at:utc:month"], metrics="auc").table("slices")
        assert table["ts:day"].to_pylist() == ["whole"] * 2
        assert [key.month for key in table["at:utc"].to_pylist()] == [10, 11]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("ts:fortnight", "neither a period .hour, day, week, month."),
        ("amount:10:x", "nor the edges"),
        ("amount:10:inf", "finite"),
        ("amount:10:10", "must rise"),
        ("amount:day", "which have no day"),
        ("ts:10", "cannot be binned"),
        ("word:day", "'soon', which is not an ISO date or time, at row 1 "),
        ("word:1", "'soon', which is not a number"),
        ("time:day", "no column 'time'"),
    ],
)
def test_what_is_refused(log, key, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(log, **ONE, by=key)
