"""A join gives the report of the table that was joined beforehand."""

import json
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster

import fastroc as fr
from fastroc import cli
from fastroc.inputs import arrow, arrow_distinct
from fastroc.inputs.join_table import IdIndex

BASIC = {"label": "y", "score": "p"}


def log(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    p = (rng.random(rows) * 0.7 + 0.3 * y).round(4)
    return pd.DataFrame(
        {
            "id": np.arange(rows) * 7,
            "p": p,
            "q": 1 - p,
            "arm": rng.choice(["a", "b"], rows),
            "y": y,
            "z": rng.integers(2, size=rows),
            "n": y + rng.integers(1, 4, rows),
            "usage": rng.choice(["public", "private"], rows),
            "day": rng.choice(["2026-01-05", "2026-02-07"], rows),
        }
    )


WHOLE = log(400)
ENTRY = WHOLE[["id", "p", "q", "arm"]]
ANSWERS = WHOLE[["id", "y", "z", "n", "usage", "day"]]
SHUFFLED = ANSWERS.sample(frac=1, random_state=0)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(frame, name):
    writers = {
        "csv": lambda: frame.to_csv(name, index=False),
        "parquet": lambda: frame.to_parquet(name, index=False, row_group_size=max(len(frame) // 4, 1)),
        "jsonl": lambda: frame.to_json(name, orient="records", lines=True),
    }
    writers[name.split(".")[1]]()
    return name


def assert_same(report, expected):
    assert (report.rows, report.dropped) == (expected.rows, expected.dropped)
    assert report.to_dict() == pytest.approx(expected.to_dict(), rel=1e-9)


FORMS = {
    "pandas": lambda frame, name: frame,
    "polars": lambda frame, name: pl.from_pandas(frame).lazy(),
    "reader": lambda frame, name: pa.Table.from_pandas(frame).to_reader(90),
    "duckdb": lambda frame, name: duckdb.connect().from_df(frame),
    "records": lambda frame, name: frame.to_dict("records"),
    **{kind: lambda frame, name, kind=kind: saved(frame, f"{name}.{kind}") for kind in ("csv", "parquet", "jsonl")},
}


@pytest.mark.parametrize("on", ["id", None])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_either_side(form, on):
    answers, expected = SHUFFLED if on else ANSWERS, fr.evaluate(WHOLE, **BASIC)
    assert_same(fr.evaluate(FORMS[form](ENTRY, "a"), join=saved(answers, "b.csv"), on=on, **BASIC), expected)
    assert_same(fr.evaluate(ENTRY, join=FORMS[form](answers, "b"), on=on, **BASIC), expected)


@pytest.mark.parametrize("on", ["id", None])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    "options",
    [
        {"by": ["usage", "arm", "day:month"]},
        {"filter": ["usage=public", "p>0.3"]},
        {"trials": "n"},
        {"weight": "n", "cluster": "id"},
        {"compare": "arm"},
        {"compare": "usage", "by_each": ["arm", "n:2"]},
        {"score": None, "pred": "z"},
        {"score": None, "proba": {0: "q", 1: "p"}},
        {"label": {"y": "y", "z": "z"}, "score": None, "proba": {"y": "p", "z": "q"}},
    ],
    ids=str,
)
def test_other_arguments(options, kind, on):
    options = BASIC | options
    entry, answers = saved(ENTRY, f"a.{kind}"), saved(SHUFFLED if on else ANSWERS, f"b.{kind}")
    report, expected = fr.evaluate(entry, join=answers, on=on, **options), fr.evaluate(WHOLE, **options)
    assert_same(report, expected)
    if options.keys() & {"by", "by_each"}:
        assert report.table("slices")["value"].to_pylist() == pytest.approx(
            expected.table("slices")["value"].to_pylist(), nan_ok=True
        )
    if on and "filter" not in options:
        lost = fr.evaluate(saved(ENTRY[5:], f"c.{kind}"), join=answers, on=on, missing="drop", **options)
        assert lost.rows == fr.evaluate(WHOLE[5:], **options).rows == expected.rows - lost.dropped


def test_a_label_may_share_its_name_with_the_model():
    assert_same(
        fr.evaluate(ENTRY.rename(columns={"p": "y"}), join=ANSWERS, label="y", score={"p": "y"}),
        fr.evaluate(WHOLE, **BASIC),
    )
    lists = {"id": ENTRY.id, "y": ENTRY[["q", "p"]].to_numpy()}
    assert fr.evaluate(lists, join=SHUFFLED, on="id", label="y", proba="y")["auc"].value == pytest.approx(
        fr.evaluate(WHOLE, **BASIC)["auc"].value
    )
    with pytest.raises(fr.InputError, match="is also the label"):
        fr.evaluate(ENTRY, join=ANSWERS, on="id", label="y", score="y")


def test_lists_of_labels():
    labels, probas = WHOLE[["y", "z"]].to_numpy(), WHOLE[["p", "q"]].to_numpy()
    answers = {"id": WHOLE.id[1:].to_numpy(), "y": labels[1:]}
    report = fr.evaluate(
        {"id": WHOLE.id[:-1], "y": probas[:-1]}, join=answers, on="id", label="y", proba="y", missing="drop"
    )
    assert report.dropped == 2
    assert report.to_dict() | {"dropped": 0} == fr.evaluate(label=labels[1:-1], proba=probas[1:-1]).to_dict()


def test_rows_without_a_partner_are_missing():
    entry, answers = saved(ENTRY[3:], "a.csv"), saved(ANSWERS[:-2], "b.csv")
    with pytest.raises(fr.InputError, match=r"missing.*line 397 of .*a\.csv', which has no partner in .*b\.csv"):
        fr.evaluate(entry, join=answers, on="id", **BASIC)
    with pytest.raises(fr.InputError, match=r"missing.*line 2 of .*b\.csv', which has no partner in the data"):
        fr.evaluate(ENTRY[3:-2], join=answers, on="id", **BASIC)
    assert fr.evaluate(entry, join=answers, on="id", missing="drop", **BASIC).dropped == 5
    # With a filter, only the data's rows count, even if it tests a column that they lack.
    assert fr.evaluate(entry, join=answers, on="id", missing="drop", filter="usage=public", **BASIC).dropped == 2


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("on", ["id", None])
def test_rows_that_fail_the_filter_are_not_validated(kind, on):
    entry = ENTRY.assign(p=ENTRY.p.astype(object).where(ENTRY.arm == "a", "oops"))
    answers = ANSWERS.assign(n=ANSWERS.n.astype(object).where(ANSWERS.usage == "public", "oops"))
    options = BASIC | {"weight": "n", "filter": ["arm=a", "usage=public"]}
    report = fr.evaluate(saved(entry, f"a.{kind}"), join=saved(answers, f"b.{kind}"), on=on, **options)
    assert_same(report, fr.evaluate(WHOLE, **options))


def test_ids():
    expected = fr.evaluate(WHOLE, **BASIC)
    for texts in (ENTRY.id.astype(str), ENTRY.id.astype(float), ENTRY.id.astype("category")):
        assert_same(fr.evaluate(ENTRY.assign(id=texts), join=SHUFFLED, on="id", **BASIC), expected)
    entry, answers = (frame.assign(id=frame.id // 70, part=frame.id % 70) for frame in (ENTRY, SHUFFLED))
    assert_same(fr.evaluate(entry, join=answers, on=["id", "part"], **BASIC), expected)
    assert fr.evaluate(pd.concat([ENTRY, ENTRY]), join=SHUFFLED, on="id", **BASIC).rows == 800
    odd = fr.evaluate(
        {"id": ["007", "8", None], "p": [0.1, 0.2, 0.3]},
        join={"id": [7, 8, None, None], "y": [0, 1, 1, 0]},
        on="id",
        missing="drop",
        **BASIC,
    )
    assert (odd.rows, odd.dropped) == (1, 5)


def test_equal_hashes_pair_nothing(monkeypatch):
    monkeypatch.setattr(arrow_distinct, "hash_texts", lambda texts: np.zeros(len(texts), np.int64))
    index = IdIndex(arrow.from_texts(["a", "b", "c"]))
    assert index.first_repeat() is None
    assert index.find(arrow.from_texts(["c", "x", "a", "b"])).tolist() == [2, -1, 0, 1]


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (pd.concat([ANSWERS, ANSWERS[1:2]]), {"on": "id"}, r"id '7' is repeated at line 402 of"),
        (ANSWERS[:-1], {}, "has 399, and the data has more"),
        (pd.concat([ANSWERS, ANSWERS[1:2]]), {}, "has 401, and the data has 400"),
        (ANSWERS[::-1], {}, r"'id' holds '0' at row 1 .* but '2793' at line 2 of"),
        (ANSWERS[:0], {"on": "id"}, "no rows"),
        (ANSWERS, {"on": "key"}, "no column 'key'"),
        (ANSWERS, {"on": []}, "on names the column"),
        (ANSWERS.assign(n=-1), {"on": "id", "weight": "n"}, r"out of range.*joined with line 2 of"),
        (ANSWERS.assign(y=[0, 1, 0.5, 1] * 100), {"on": "id"}, r"0\.5.*joined with line 4 of"),
        (ANSWERS, {"on": "id", "join": None}, "join is missing"),
    ],
)
def test_refusals(answers, options, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(ENTRY, **{"join": saved(answers, "b.csv"), **BASIC, **options})


def test_an_unknown_column_is_reported_for_the_joined_table():
    with pytest.raises(fr.InputError, match=r"^In join: There is no column 'y'\."):
        fr.evaluate(ENTRY, join=ANSWERS.drop(columns="y"), on="id", **BASIC)
    with pytest.raises(fr.InputError, match=r"^In join: In .*b\.csv': There is no column 'y'\."):
        fr.evaluate(ENTRY, join=saved(ANSWERS.drop(columns="y"), "b.csv"), on="id", **BASIC)


def test_frames_whose_indexes_disagree_do_not_pair_by_position():
    with pytest.raises(fr.InputError, match="indexes of data and join"):
        fr.evaluate(ENTRY[["p"]], join=SHUFFLED[["y"]], **BASIC)


def test_lists_are_neither_compared_nor_ids():
    entry, answers = {"p": [0.1, 0.2], "x": [[1, 2], [3, 4]]}, {"y": [0, 1], "x": [[1.0, 2.0], [3.0, 4.0]]}
    assert fr.evaluate(entry, join=answers, **BASIC)["auc"].value == 1
    with pytest.raises(fr.InputError, match="2 values in each row"):
        fr.evaluate(entry, join=answers, on="x", **BASIC)


def test_shared_columns_agree_however_they_are_spelled():
    shared = {"ok": WHOLE.z == 1, "x": WHOLE.z.where(WHOLE.y == 1) * 1.0, "ts": pd.to_datetime(WHOLE.day)}
    report = fr.evaluate(ENTRY.assign(**shared), join=saved(ANSWERS.assign(**shared), "b.csv"), **BASIC)
    assert_same(report, fr.evaluate(WHOLE, **BASIC))


@pytest.mark.parametrize("on", ["id", None])
def test_accumulator(on, tmp_path):
    total = fr.Accumulator(join=saved(SHUFFLED if on else ANSWERS, "b.csv"), on=on, **BASIC)
    total.update(ENTRY[:150])
    (tmp_path / "b.csv").unlink()
    with pytest.raises(fr.InputError, match="no partner" if on else "the data has 150"):
        total.report()
    total = pickle.loads(pickle.dumps(total))
    total.update(ENTRY[150:])
    assert_same(total.report(), fr.evaluate(WHOLE, **BASIC))
    total.reset()
    total.update(ENTRY)
    assert_same(total.report(), fr.evaluate(WHOLE, **BASIC))


def test_merged_accumulators():
    first, second, other = (fr.Accumulator(join=t, on="id", **BASIC) for t in (SHUFFLED, SHUFFLED.copy(), ANSWERS))
    for total, rows in ((first, ENTRY[:150]), (second, ENTRY[150:]), (other, ENTRY[150:])):
        total.update(rows)
    with pytest.raises(fr.InputError, match="the same table"):
        first.merge(other)
    empty = fr.Accumulator(join=SHUFFLED, on="id", **BASIC)
    empty.merge(other)
    with pytest.raises(fr.InputError, match="another table"):
        empty.update(ENTRY[:150])
    first.merge(second)
    assert_same(first.report(), fr.evaluate(WHOLE, **BASIC))


def test_past_the_memory_limit_and_on_dask(tmp_path):
    whole = log(300_000)
    answers = str(tmp_path / saved(whole[["id", "y", "usage"]].sample(frac=1, random_state=0), "b.csv"))
    options = BASIC | {"by": "usage", "missing": "drop"}
    expected = fr.evaluate(whole.assign(p=whole.p.where(whole.index >= 10)), **options)
    cluster = LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        for kind, dask in (("parquet", None), ("parquet", client), ("csv", client)):
            entry = tmp_path / saved(whole[["id", "p"]][10:], f"a.{kind}")
            report = fr.evaluate(entry, join=answers, on="id", memory_limit="4MB", client=dask, **options)
            assert_same(report, expected)
            assert "in this process" not in report.to_text()


def test_the_command():
    files = ["eval", "-", "--join", saved(SHUFFLED, "b.csv"), "--on", "id", "--label", "y", "--score", "new=p"]
    done = CliRunner().invoke(cli.main, [*files, "--json"], input=ENTRY.to_csv(index=False))
    document = json.loads(done.stdout)
    assert (document["rows"], document["source"], document["columns"]["on"]) == (
        400,
        ["standard input", "b.csv"],
        ["id"],
    )
    assert "overwrite" in CliRunner().invoke(cli.main, [*files, "--out", "b.csv"]).stderr
