"""Samples that are compared: each is what its rows give alone, however the log is read."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import fastroc as fr
from fastroc import cli
from tests import naive

ONE = {"label": "y", "score": "p"}


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, nan_ok=True)


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high, estimate.se


@pytest.fixture
def log():
    (y, p), rng, rows = naive.log(40_000, rate=0.2), np.random.default_rng(0), 40_000
    log = pd.DataFrame({"y": y, "p": p, "arm": rng.choice(["b", "a", "c"], rows), "site": rng.integers(4, size=rows)})
    log = log.assign(user=rng.integers(3000, size=rows), w=rng.lognormal(size=rows), n=rng.integers(1, 4, rows))
    log["ts"] = pd.Timestamp("2026-11-02") + pd.to_timedelta(rng.integers(21 * 24, size=rows), unit="h")
    return log.query("not (arm == 'a' and site == 0 or arm == 'c' and site == 3)")


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"count": "n"}, {"cluster": "user", "also": ["gauc"]}, {"weight": {0: 3}, "ci": "bootstrap"}],
    ids=str,
)
def test_each_sample_is_what_its_rows_give_alone(log, options):
    options = options | {"also": [*options.get("also", ()), "ks", "ece", "recall@fpr=0.1", "calibration_slope", "psi"]}
    report = fr.evaluate(log, **ONE, compare="arm", by="site", **options)
    alone = fr.evaluate(log.query("arm == 'c'"), **ONE, by="site", **options | {"also": options["also"][:-1]})
    for name in (name for name in alone.metrics if "@top" not in name):
        assert numbers(report.get(name, model="c")) == close(numbers(alone[name])), name
        assert numbers(report.get(name, model="c", where={"site": 1})) == close(
            numbers(alone.get(name, where={"site": 1}))
        ), name
        absent = report.get(name, model="c", where={"site": 3})
        assert np.isnan(numbers(absent)).all() and "no rows" in absent.note, name
    slices = report.table("slices").to_pandas().query("metric == 'auc' and model == 'c'")
    assert slices.rows.tolist() == [*alone.table("slices").to_pandas().query("metric == 'auc'").rows, 0]
    assert report.table("roc").to_pandas().query("model == 'c'").tpr.tolist() == alone.table("roc")["tpr"].to_pylist()


def test_the_unpaired_test_of_proc(log):
    report = fr.evaluate(log.iloc[:300], **ONE, compare="arm", baseline="b", ci="delong")
    rows, (ours, theirs) = log.iloc[:300].arm.value_counts(), (report.get("auc", model=arm) for arm in "cb")
    degrees = (ours.se**2 + theirs.se**2) ** 2 / (ours.se**4 / (rows["c"] - 1) + theirs.se**4 / (rows["b"] - 1))
    z = (ours.value - theirs.value) / np.hypot(ours.se, theirs.se)
    assert (report.diff("auc", "c").z, report.diff("auc", "c").p_value) == close((z, 2 * stats.t.sf(abs(z), degrees)))


def test_a_difference_of_proportions_is_newcombes_of_1998():
    columns = {"label": [1] * 4, "pred": [1, 0, 1, 0], "count": [56, 14, 48, 32], "compare": list("bbaa")}
    difference = fr.evaluate(**columns, metrics="recall").diff("recall", "b")
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=5e-5) and difference.p_value < 0.05


@pytest.mark.parametrize("items", [2000, 100_000])
def test_shared_clusters_pair_the_samples(items):
    y, s = naive.log(items)
    other = np.clip(s + np.random.default_rng(1).normal(0, 0.05, items), 0.01, 0.99)
    long = {"label": np.tile(y, 2), "score": np.append(s, other), "cluster": np.tile(np.arange(items), 2)}
    ours, paired = (
        fr.evaluate(**long, compare=np.repeat(["a", "b"], items)),
        fr.evaluate(label=y, score={"a": s, "b": other}),
    )
    for name in ("auc", "average_precision", "f1", "log_loss"):
        left, right = ours.diff(name, "b"), paired.diff(name, "b")
        assert (left.se, left.high - left.low) == pytest.approx((right.se, right.high - right.low), rel=0.04), name


@pytest.mark.parametrize("weighted", [False, True])
def test_the_stability_index(log, weighted):
    log = log.assign(p=np.where(log.arm == "c", np.minimum(log.p, 0.6), log.p), w=log.w**weighted)
    report = fr.evaluate(log, **ONE, weight="w", compare="arm", baseline="b", by="site", metrics="psi")
    for where, rows in ((None, log), ({"site": 2}, log.query("site == 2"))):
        base, later = rows.query("arm == 'b'").sort_values("p", ascending=False), rows.query("arm == 'c'")
        bins = (10 * (base.w.cumsum() - base.w) / base.w.sum() + 1e-12).astype(int)
        edges = base.p.groupby(bins).min().to_numpy()[:-1]
        expected = base.w.groupby(bins).sum().to_numpy() / base.w.sum()
        actual = np.bincount((later.p.to_numpy()[:, None] < edges).sum(axis=1), later.w, 10) / later.w.sum()
        assert actual[0] == 0
        actual[actual == 0] = 0.5 / len(later)
        assert report.get("psi", model="c", where=where).value == close((actual - expected) @ np.log(actual / expected))
        assert report.get("psi", model="b", where=where).value == 0
    with pytest.raises(fr.InputError, match="compare"):
        fr.evaluate(log, **ONE, metrics="psi")


def test_cutoffs_by_the_baseline_or_by_each_sample(log):
    rule = "cost(fn=3,fp=1)"
    alone = {arm: fr.evaluate(rows, **ONE, cutoff=rule)["cutoff"].value for arm, rows in log.groupby("arm")}
    taken = fr.evaluate(log, **ONE, compare="arm", baseline="b", cutoff=rule, by="site")
    assert [taken.get("cutoff", model=arm).value for arm in "abc"] == [alone["b"]] * 3
    rows = log.query("arm == 'c' and site == 1")
    cost = np.mean(np.where(rows.p >= alone["b"], 1 - rows.y, 3 * rows.y))
    assert taken.get("cost", model="c", where={"site": 1}).value == close(cost)
    each = fr.evaluate(log, **ONE, compare="arm", cutoff={"a": rule, "c": rule})
    assert [each.get("cutoff", model=arm).value for arm in "abc"] == [alone["a"], 0.5, alone["c"]]
    unmet = fr.evaluate(log.assign(p=log.p.round(0)), **ONE, compare="arm", cutoff="precision>=0.99")
    assert "no score meets" in unmet.get("f1", model="b").note and np.isnan(unmet.diff("f1", "b").value)


def test_many_samples_are_each_compared_with_the_baseline(log):
    report = fr.evaluate(log, **ONE, compare="ts:day", baseline="2026-11-05", cluster="user", metrics="auc")
    assert len(report.models) == 21 and report.table("diffs").num_rows == 20
    assert report.diff("auc", "2026-11-02").se == close(
        fr.evaluate(log, **ONE, compare="ts:day", filter="ts<2026-11-06", cluster="user")
        .diff("auc", "2026-11-02", "2026-11-05")
        .se
    )


def test_past_the_limit_in_rounds_and_in_an_accumulator(log, tmp_path):
    log = pd.concat([log] * 3).assign(shop=lambda rows: np.where(rows.arm == "a", rows.user % 40, rows.user % 300))
    log["visit"] = np.arange(len(log)) // 2
    log.to_parquet(path := tmp_path / "log.parquet", row_group_size=20_000)
    options = {
        **ONE,
        "compare": "arm",
        "by_each": ["shop", "ts:week"],
        "cluster": "visit",
        "cutoff": "youden",
        "resamples": 50,
    }
    whole = fr.evaluate(path, **options, also=["psi"])
    naive.assert_same_reports(fr.evaluate(path, **options, also=["psi"], memory_limit="2MB"), whole, 1e-7)
    total = fr.Accumulator(**options, also=["psi"])
    for _, rows in log.groupby("arm"):
        total.update(rows)
    naive.assert_same_reports(total.report(), whole, 1e-7)


def test_gates_fail_closed(log):
    report = fr.evaluate(log, **ONE, compare="arm", baseline="b", by="site", also=["psi"])
    report.require("auc>0.7", "auc.diff.high>=0", "psi<0.1")
    for rule, missing in (
        ("auc>0.7", "a has an undefined value where site=0"),
        ("auc.diff.high>=0", "c has .* site=3"),
    ):
        with pytest.raises(fr.RequirementFailed, match=missing):
            report.require(rule, slices=True)
    with pytest.raises(fr.InputError, match="baseline"):
        fr.evaluate(log, **ONE, compare="arm").require("auc.diff.high>=0")


def test_a_slice_that_is_small_in_a_small_sample_is_skipped():
    y, s = naive.log(20_000)
    arm, site = np.arange(len(y)) < 200, np.where(np.arange(len(y)) % 100 == 0, 1, 0)
    y[arm & (site == 1)] = 0
    skipped = []
    fr.evaluate(label=y, score=s, compare=arm, by=site).require("auc>0.6", slices=True, on_skip=skipped.append)
    assert "1 small slice" in skipped[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": "arm=a"}, "only one"),
        ({"baseline": "control"}, "no sample 'control'"),
        ({"cutoff": {"d": 0.3}}, "no sample 'd'"),
        ({"score": ["p", "w"]}, "one model"),
        ({"compare": "w"}, "at most 1,000"),
        ({"folds": 5}, "folds"),
        ({"compare": "gaps"}, "missing"),
        ({"score": "broken", "missing": "drop"}, "Every row of the sample 'c'"),
    ],
)
def test_refusals(log, options, message):
    log = log.assign(gaps=log.arm.where(log.site > 0), broken=log.p.where(log.arm != "c"))
    with pytest.raises(fr.InputError, match=message):
        fr.evaluate(log, **ONE | {"compare": "arm"} | options)


def test_the_command(log, tmp_path):
    log.to_csv(path := tmp_path / "log.csv", index=False)
    command = ["eval", str(path), "--label", "y", "--score", "p", "--compare", "arm", "--json"]
    done = CliRunner().invoke(cli.main, [*command, "--cutoff", "a=top=10%", "--cutoff", "b=specificity>=0.9"])
    document = json.loads(done.stdout)
    cutoffs = [row["value"] for row in document["metrics"] if row["metric"] == "cutoff"]
    expected = fr.evaluate(log, **ONE, compare="arm", cutoff={"a": "top=10%", "b": "specificity>=0.9"})
    assert cutoffs == close([expected.get("cutoff", model=arm).value for arm in "abc"])
    assert document["sample_rows"] == log.arm.value_counts().to_dict()
    assert CliRunner().invoke(cli.main, [*command, "--require", "auc.diff.low>0"]).exit_code == 2


def test_margins_with_a_cutoff_for_each_sample():
    log = {"y": [1, 1, 0, 0] * 2, "margin": [3, 1, 2, -1] * 2, "arm": ["a"] * 4 + ["b"] * 4}
    options = {"label": "y", "score": "margin", "metrics": "recall", "cutoff": {"a": 2.5, "b": 0}}
    report = fr.evaluate(log, compare="arm", **options)
    assert [report.get("recall", model=arm).value for arm in "ab"] == [0.5, 1]
