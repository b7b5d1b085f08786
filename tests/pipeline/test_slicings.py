"""Several slicings from one read give what a run for each gives."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import fastroc as fr
from fastroc import cli
from fastroc.engine import profile
from fastroc.pipeline import rounds

SLICINGS = {"country": "country", "ts": "ts:week", "device,amount": ("device", "amount:10:50")}
JOB = {"label": "y", "score": ["old", "new"]}


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 6000
    y = rng.random(rows) < 0.3
    old, new = (1 / (1 + np.exp(1 - y - rng.normal(size=rows))) for _ in range(2))
    return pd.DataFrame({
        "y": y, "old": old, "new": new, "country": rng.choice(np.array(["BR", "KR", None]), rows),
        "device": rng.integers(2, size=rows), "amount": rng.lognormal(3, 1, rows), "w": rng.lognormal(size=rows),
        "user": rng.integers(300, size=rows), "fold": rng.integers(3, size=rows),
        "ts": pd.Timestamp("2026-11-02") + pd.to_timedelta(rng.integers(21 * 24, size=rows), unit="h"),
    })  # fmt: skip


def assert_as_separate_runs(report, log, options):
    for kind in ("slices", "slice_diffs"):
        table = report.table(kind).to_pandas().drop(columns="p_holm", errors="ignore")
        assert list(table.slicing.unique()) == list(SLICINGS)
        for name, by in SLICINGS.items():
            alone = fr.evaluate(log, **JOB, by=by, **options).table(kind).to_pandas()
            alone = alone.drop(columns="p_holm", errors="ignore")
            part = table[table.slicing == name].reset_index(drop=True)
            pd.testing.assert_frame_equal(part[alone.columns], alone, check_dtype=False, rtol=1e-7)
            assert part.drop(columns=["slicing", *alone.columns]).isna().all(axis=None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metrics": ["accuracy", "log_loss"]},
        {"cluster": "user", "weight": "w", "also": ["gauc"], "filter": "amount>5"},
        {"folds": "fold"},
        {"folds": 3, "metrics": ["auc"]},
        {"cutoff": "youden", "resamples": 20},
    ],
)
def test_as_separate_runs(log, options):
    assert_as_separate_runs(fr.evaluate(log, **JOB, by_each=list(SLICINGS.values()), **options), log, options)


@pytest.mark.parametrize("way", ["spilled", "rounds", "accumulated", "dask"])
def test_however_the_log_is_held(log, way, tmp_path, monkeypatch):
    big, path = pd.concat([log] * 25, ignore_index=True), tmp_path / "log.parquet"
    big.to_parquet(path, row_group_size=40_000)
    options = {"cluster": "user", "filter": ["amount>5", "ts<2026-11-20"], "metrics": ["auc", "f1"]}
    job = {**JOB, **options, "by_each": list(SLICINGS.values())}
    if way == "accumulated":
        total, other = fr.Accumulator(**job), fr.Accumulator(**job | {"filter": ["ts < 2026-11-20", "amount>5"]})
        total.update(big[:1000])
        other.update(big[1000:])
        total.merge(pickle.loads(pickle.dumps(other)))
        report = total.report()
    elif way == "dask":
        distributed = pytest.importorskip("distributed")
        with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
            report = fr.evaluate(path, **job, client=client)
            with pytest.raises(fr.InputError, match="leaves none"):
                fr.evaluate(path, **job | {"filter": "amount<0"}, client=client)
    else:
        with monkeypatch.context() as patch:
            if way == "rounds":
                patch.setattr(rounds, "LEAST_ROUND_UNITS", 700)
                patch.setattr(rounds, "ROUND_BYTES", 1)
            report = fr.evaluate(path, **job, memory_limit="2MB")
    assert_as_separate_runs(report, big, options)


def test_the_limit_is_on_the_slices_and_not_on_their_cross_product(log, monkeypatch):
    monkeypatch.setattr(profile, "MOST_SLICES", 900)
    assert fr.evaluate(log, **JOB, by_each=["user", "ts"], metrics="f1").table("slice_diffs").num_rows == 300 + 21 * 24
    with pytest.raises(fr.InputError, match="by_each makes more than 900 slices"):
        fr.evaluate(log, **JOB, by_each=["device", ("user", "ts")], metrics="f1")


def test_where_picks_the_slicing_by_its_columns(log):
    report = fr.evaluate(log, label="y", score="new", by_each=["country", "device", ("country", "device")])
    for where, rows in [
        ({"country": None}, log[log.country.isna()]),
        ({"device": 1}, log[log.device == 1]),
        ({"device": 1, "country": None}, log[log.country.isna() & (log.device == 1)]),
    ]:
        assert report.get("auc", where=where).value == pytest.approx(
            fr.evaluate(label=rows.y, score=rows.new)["auc"].value
        )
    with pytest.raises(fr.InputError, match="'country', 'device', 'country,device'"):
        report.get("auc", where={})


def test_holm_adjusts_over_all_slicings(log):
    worse = log.assign(new=log.new.where(log.device == 0, log.new * 0.8))
    report = fr.evaluate(worse, **JOB, by_each=["country", "device"], metrics="log_loss")
    table = report.table("slice_diffs").to_pandas().sort_values("p_value")
    np.testing.assert_allclose(table.p_holm, np.maximum.accumulate(table.p_value * [5, 4, 3, 2, 1]).clip(upper=1))
    assert all(f"{p:.3f}" in report.to_text() for p in table.p_holm if p >= 0.001)


def test_gates_and_dropped_rows_cover_every_slicing(log):
    broken = log.assign(new=np.where(log.ts >= "2026-11-16", np.nan, np.where(log.device == 1, 1 - log.new, log.new)))
    report = fr.evaluate(broken, label="y", score="new", by_each=["country", "ts:week", "device"], missing="drop")
    with pytest.raises(fr.RequirementFailed) as failure:
        report.require("auc>0.4", slices=True)
    lost, device = broken.new.isna(), broken.device == 1
    _, *misses = str(failure.value).splitlines()
    assert len(misses) == 2 and f"no rows left where ts=2026-11-16 ({lost.sum():,} dropped" in misses[0]
    assert f"where device=1 ({(device & ~lost).sum():,} rows, and {(device & lost).sum():,} dropped)" in misses[1]


def test_arrays_and_cross_validation(log):
    arrays = {"label": log.y, "score": log.new, "metrics": "auc"}
    named = fr.evaluate(**arrays, by_each={"a": log.fold, "b": log.device}).table("slices")
    assert named["slicing"].to_pylist() == ["a"] * 3 + ["b"] * 2
    fold, device = log.fold.to_numpy(), log.device.to_numpy()
    bare = fr.evaluate(**arrays, by_each=[fold, (fold, device)]).table("slices")
    assert bare["slicing"].to_pylist() == ["by1"] * 3 + ["by1,by2"] * 6
    job = {"model": LogisticRegression(), "X": log[["old", "device", "fold"]], "y": log.y, "cv": 3, "metrics": "auc"}
    both, alone = fr.cross_validate(**job, by_each=["fold", "device"]), fr.cross_validate(**job, by="device")
    assert both.get("auc", where={"device": 1}).value == pytest.approx(alone.get("auc", where={"device": 1}).value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "user", "by_each": ["device"]}, "by and by_each cannot"),
        ({"by_each": [("user", "device"), ("device", "user")]}, "repeats itself"),
        ({"by_each": [()]}, "without columns"),
        ({"by_each": 3}, "list of slicings"),
        ({"by_each": [{"a": "user"}, {"a": "device"}]}, "to two columns"),
    ],
)
def test_what_is_refused(log, options, message):
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(log, **JOB, **options)


def test_the_command(log, tmp_path):
    for hour in (8, 9):
        (tmp_path / f"hour={hour}").mkdir()
    (tmp_path / "hour=8/a.parquet").write_text("still being written")
    log.assign(y=log.y * 2, views=3).to_parquet(tmp_path / "hour=9/a.parquet")
    flags = "--label y --trials views --score new --by-each ts:week --by-each country,device --json"
    flags += " --filter hour>8 --filter country=BR,KR --require auc>0.5 --in-slices"
    done = CliRunner().invoke(cli.main, ["eval", str(tmp_path), *flags.split()])
    assert done.exit_code == 0, done.output
    document = json.loads(done.stdout)
    assert document["rows"] == 3 * log.country.notna().sum()
    assert {key: document["slices"][0][key] for key in ("slicing", "ts", "country")} == {
        "slicing": "ts", "ts": "2026-11-02", "country": None,
    }  # fmt: skip
    assert document["slices"][-1]["slicing"] == "country,device"
