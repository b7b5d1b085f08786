"""A filter keeps the rows that pandas keeps, whatever holds the log, and asks nothing of the others."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import fastroc as fr
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.source import open_source

ONE = {"label": "y", "score": "p"}
FORMS = ["pandas", "polars", "arrow", "reader", "parquet", "feather", "csv", "european", "jsonl"]


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame({
        "y": rng.integers(2, size=rows), "p": np.arange(rows) / rows, "hour": rng.integers(24, size=rows),
        "country": rng.choice(["BR", "KR", "NA", "a,b"], rows), "amount": rng.integers(40, size=rows) / 2,
        "paid": rng.random(rows) < 0.5,
        "ts": pd.Timestamp("2026-11-02") + pd.to_timedelta(rng.integers(96, size=rows), unit="h"),
    })  # fmt: skip
    for column in ("country", "amount", "ts"):
        frame.loc[rng.random(rows) < 0.1, column] = None
    return frame


def held_as(form, frame, folder):
    table, path = pa.Table.from_pandas(frame, preserve_index=False), folder / f"log.{form.replace('european', 'csv')}"
    if form in FORMS[:4]:
        return {"pandas": frame, "polars": pl.from_arrow(table), "arrow": table, "reader": table.to_reader(100)}[form]
    {
        "parquet": lambda: pq.write_table(table, path, row_group_size=100),
        "feather": lambda: feather.write_feather(table, path),
        "csv": lambda: frame.to_csv(path, index=False),
        "european": lambda: frame.to_csv(path, index=False, sep=";", decimal=","),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso", double_precision=15),
    }[form]()
    return path


def scores_kept(data, conditions):
    source = open_source(data, **ONE, filter=conditions, rules=ClassRules())
    batches = [load() for fragment in source.fragments for load in fragment.loaders(128)]
    return [score for batch in batches if batch.scores for score in batch.scores[0].tolist()]


def places_kept(column, condition):
    rows = len(column)
    return scores_kept({"y": np.zeros(rows, int), "p": np.arange(rows), "x": column}, condition)


@pytest.mark.parametrize("form", FORMS)
def test_the_rows_are_those_that_pandas_keeps(log, form, tmp_path):
    cases = {
        "country=KR,NA": "country in ('KR', 'NA')",
        "country != 'BR', \"a,b\"": "country in ('KR', 'NA')",
        "country>BR": "country in ('KR', 'NA', 'a,b')",
        "hour<9": "hour < 9",
        "hour>=9.5": "hour >= 10",
        "hour==3,4.0,4.5": "hour in (3, 4)",
        "amount<=9.5": "amount <= 9.5",
        "amount!=10": "amount < 10 or amount > 10",
        "paid=true": "paid",
        "paid!=1": "not paid",
        "ts>2026-11-03": "ts > '2026-11-03'",
        "ts<=2026-11-04T06:00": "ts <= '2026-11-04 06:00'",
        ("p>0.5", "y=1", "hour!=3"): "p > 0.5 and y == 1 and hour != 3",
    }
    for conditions, query in cases.items():
        assert scores_kept(held_as(form, log, tmp_path), conditions) == pytest.approx(log.query(query).p.tolist()), (
            query
        )


SEOUL = pd.to_datetime(["2026-11-01 23:30", "2026-11-02 00:30", None]).tz_localize("Asia/Seoul")
GRADES = pd.Categorical(["low", "high", None, "mid"], ["low", "mid", "high"], ordered=True)


@pytest.mark.parametrize(
    ("column", "condition", "kept"),
    [
        (np.array([0.7, 0.6, np.nan], np.float32), "x>=0.7", [0]),
        (np.array([2**60, 2**60 + 1]), f"x>{2**60}", [1]),
        (np.array([1, 200], np.uint8), "x<1000", [0, 1]),
        (np.array([1, 200], np.uint8), "x<inf", [0, 1]),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "x!=1", [2]),
        ([decimal.Decimal("0.10"), decimal.Decimal("0.30"), None], "x>0.1", [1]),
        (["9", "10", "n/a", None, " 11 "], "x>9", [1, 4]),
        ([str(2**60), str(2**60 + 1)], f"x>{2**60}", [1]),
        (["7", "007", "7.0"], "x=7", [0]),
        (["", "a"], 'x=""', [0]),
        ([datetime.date(2026, 11, 1), datetime.date(2026, 11, 2)], "x>2026-11-01T12:00", [1]),
        (pd.Series(SEOUL), "x>=2026-11-02", [1]),
        (pd.Series(SEOUL), "x<2026-11-01T15:00Z", [0]),
        (["2026-11-01T23:30+09:00", "2026-11-02T00:30+09:00"], "x>=2026-11-02", [1]),
        (["2026-11-01T23:30+09:00", "2026-11-01T23:30Z"], "x>2026-11-01T20:00Z", [1]),
        (["2026-11-01T00:00:00.000000001", "2026-11-01"], "x>2026-11-01", [0]),
        (GRADES, "x>=mid", [1, 3]),
        (pa.chunked_array([pa.array(part).dictionary_encode() for part in (["a", "b"], ["b", "c"])]), "x=b", [1, 2]),
        (pa.nulls(2), "x!=1", []),
    ],
)
def test_values_take_the_columns_type(column, condition, kept):
    assert places_kept(column, condition) == kept


def test_a_text_file_may_spell_a_number_in_another_way(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,p,x\n0,0,7\n0,1,007\n0,2,7.0\n0,3,NA\n0,4,7E0\n")
    assert [scores_kept(path, rule) for rule in ("x=7", "x=007", "x!=7", "x=NA")] == [[0, 1, 2], [1], [4], [3]]
    with pytest.raises(fr.InputError, match="holds numbers, which cannot be compared with 'ten'"):
        scores_kept(path, "x<ten")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        *((text, "Cannot read the filter") for text in ("hour", "=3", "hour=", "hour<1,2", "hour=>3", "hour<>3")),
        ("country!=KR and hour=3", "a filter of its own"),
        ({"hour": 3}, "filter is text"),
        ("hours=3", "Did you mean 'hour'"),
        ("hour=noon", "cannot be compared with 'noon'"),
        ("ts>2026-02-30", "cannot be compared with '2026-02-30'"),
        ("ts>2026-11-03T00:00Z", "without a zone"),
        ("country>3", "which is not a number, at row"),
        ("country=XX", "the filter 'country=XX' leaves none"),
    ],
)
def test_what_is_refused(log, condition, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(log, **ONE, filter=condition)


@pytest.mark.parametrize(("name", "place"), [("a.csv", "line 6"), ("a.jsonl", "line 5"), (None, "row 5")])
def test_failing_rows_are_not_checked_and_others_keep_their_place(name, place, tmp_path):
    rows = [
        ("a", 1, 0.9, "1"),
        ("b", "?", "broken", "x"),
        ("b", None, None, "1"),
        ("a", 0, 0.1, "1"),
        ("c", 1, None, "1"),
    ]
    records = [dict(zip(("part", "y", "p", "n"), row, strict=True)) for row in rows]
    data = pd.DataFrame(records, dtype=object)
    if name == "a.csv":
        data.to_csv(tmp_path / name, index=False)
    elif name:
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    data = tmp_path / name if name else data
    report = fr.evaluate(data, **ONE, filter=["n>0", "part!=b"], missing="drop")
    assert (report.rows, report.dropped, report["auc"].value) == (2, 1, 1)
    with pytest.raises(fr.InputError, match=f"missing value .* at {place}"):
        fr.evaluate(data, **ONE, filter="part!=b")


def test_lists_in_failing_rows_size_the_batches_but_need_not_agree():
    lists = [[0.01] * 100] * 5000 + [[0.2, 0.8], [0.7, 0.3]]
    job = {"data": pa.table({"y": [7] * 5000 + [1, 0], "p": lists}), "label": "y", "proba": "p", "filter": "y<7"}
    assert open_source(**job, rules=ClassRules()).fragments[0].row_bytes > 100 * 8
    assert fr.evaluate(**job)["accuracy"].value == 1


def test_arrays_go_by_their_names():
    arrays = {"label": [0, 1, 0, 1], "score": [0.1, 0.2, 0.3, 0.4], "by": {"site": ["a", "a", "a", "b"]}}
    assert fr.evaluate(**arrays, filter=["site=a", "score>0.1"]).rows == 2
    with pytest.raises(fr.InputError, match="no array 'hour'"):
        fr.evaluate(**arrays, filter="hour=1")


def test_files_in_failing_folders_are_not_opened(log, tmp_path):
    for folder in (
        "dt=2026-11-01/h=09",
        "dt=2026-11-02/h=09",
        "dt=2026-11-02/h=10",
        "dt=__HIVE_DEFAULT_PARTITION__/h=09",
    ):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.parquet").write_text("still being written")
    log.to_parquet(tmp_path / "dt=2026-11-02/h=09/a.parquet")
    assert fr.evaluate(tmp_path, **ONE, by="dt:week", filter=["dt>=2026-11-02", "h=9"]).rows == len(log)
    with pytest.raises(fr.InputError, match="excludes the folder of every file"):
        fr.evaluate(tmp_path, **ONE, filter="h>10")
    total = fr.Accumulator(**ONE, filter=["dt>=2026-11-02", "h<10"])
    for data in (tmp_path / "dt=2026-11-01", log.assign(dt="2026-11-01", h=9), tmp_path):
        total.update(data)
    assert total.report().rows == len(log)


@pytest.mark.parametrize("kind", [pa.int32(), pa.float32(), pa.date32(), pa.timestamp("ns"), pa.timestamp("ms", "UTC")])
def test_row_groups_are_skipped_by_their_statistics(kind, tmp_path):
    size = 1000
    day = pa.array(np.arange(3 * size, dtype=np.int32) // size)
    timed = pa.types.is_temporal(kind)
    table = pa.table(
        {"y": np.arange(3 * size) % 2, "p": day, "x": (day.cast(pa.date32()) if timed else day).cast(kind)}
    )
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=size)
    for sign, days in {"<": [0], "<=": [0, 1], "=": [1], ">=": [1, 2], ">": [2]}.items():
        condition = f"x{sign}{'1970-01-02' if timed else 1}"
        source = open_source(path, **ONE, filter=condition, rules=ClassRules())
        assert [group for fragment in source.fragments for group in fragment.groups] == days
        assert fr.evaluate(path, **ONE, filter=condition, metrics="auc").rows == size * len(days)
    with pytest.raises(fr.InputError, match="leaves none"):
        fr.evaluate(path, **ONE, filter=f"x>{'1971-01-01' if timed else 5}")
