import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from scipy import special, stats
from scipy.special import expit, logit, ndtr, ndtri

import fastroc as fr
from fastroc import cli

PAIR = {"label": "y", "score": ["old", "new"], "by": "site"}


def equal_models(sizes, seed=0, rate=0.3):
    """A log with sites of these sizes. Each model's score is the sigmoid of the label plus standard normal noise."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    y = rng.random(len(site)) < rate
    old, new = special.expit(y - 0.5 + 0.8 * rng.standard_normal(len(y)) + 0.6 * rng.standard_normal((2, len(y))))
    return {"y": y, "old": old, "new": new, "site": site}


def misses(report, *rules):
    try:
        report.require(*rules, slices=True)
    except fr.RequirementFailed as failure:
        return str(failure)
    return ""


def test_a_dead_slice_fails():
    log = equal_models([2000, 2000, 10])
    log["new"][log["site"] > 0] = 0.01
    report = fr.evaluate(log, **PAIR, metrics=["f1"])
    strict, lenient = misses(report, "f1.low>=0.1"), misses(report, "f1.high>=0.1")
    assert "has 0 where site=1" in strict and "site=2" in strict
    assert "site=1" in lenient and "site=2" not in lenient


@pytest.mark.parametrize(("rows", "small"), [(79, True), (80, False)])
def test_a_slice_of_one_class_is_skipped_only_if_it_is_small(rows, small):
    y, site = np.arange(1000) < 250, np.arange(1000) >= 1000 - rows
    report = fr.evaluate(label=y, score=y * 0.5, by=site, weight={False: 100})
    assert ("undefined value" not in misses(report, "auc>0.6")) == small


def test_dropped_rows_count_towards_a_slices_size():
    log = equal_models([2000, 2000])
    log["new"][2001:] = np.nan
    assert "site=1 (1 row, and 1,999 dropped)" in misses(fr.evaluate(log, **PAIR, missing="drop"), "auc>0.6")


@pytest.mark.parametrize("way", ["memory", "spilled", "accumulated", "counted"])
def test_a_slice_that_lost_every_row_fails_however_small(way, tmp_path):
    log = equal_models([30_000, 30_000, 3, 2000]) | {"n": np.full(62_003, 2)}
    log["new"][60_000:] = np.nan
    log["site"] = np.array(["a", "b", "c", None], object)[log["site"]]
    table, options = pa.table(log), {**PAIR, "missing": "drop", "count": "n" if way == "counted" else None}
    if way == "accumulated":
        total = fr.Accumulator(**options)
        for batch in table.to_batches(1000):
            total.update(batch)
        report = total.report()
    elif way == "spilled":
        pq.write_table(table, tmp_path / "log.parquet", row_group_size=1000)
        report = fr.evaluate(tmp_path / "log.parquet", **options, memory_limit="1MB")
    else:
        report = fr.evaluate(table, **options)
    times = 2 if way == "counted" else 1
    assert [line.split(" where ")[1] for line in misses(report, "auc>0.6").splitlines()[1:]] == [
        f"site=(missing) ({2000 * times:,} dropped for missing values)",
        f"site=c ({3 * times} dropped for missing values)",
    ]
    assert "Every row was dropped in 2 slices" in str(report)


def test_a_lost_crossing_of_keys_that_occur_elsewhere():
    log = equal_models([2000, 2000]) | {"day": np.arange(4000) % 2}
    log["new"][2001::2] = np.nan
    report = fr.evaluate(log, label="y", score="new", by=["site", "day"], missing="drop")
    assert misses(report, "auc>0.6").endswith("site=1, day=1 (1,000 dropped for missing values)")


def test_to_skip_every_slice_is_a_miss():
    log = equal_models([1] * 500)
    assert "could not be checked in any slice" in misses(fr.evaluate(log, **PAIR), "auc>0.6")


@pytest.mark.parametrize(("rule", "status"), [("auc>0.6", 0), ("auc>0.99", 1)])
def test_the_command_counts_the_skipped_slices(rule, status, tmp_path):
    pq.write_table(pa.table(equal_models([3998, 1, 1])), path := tmp_path / "log.parquet")
    flags = [
        "--label",
        "y",
        "--score",
        "new",
        "--by",
        "site",
        "--in-slices",
        "--require",
        "rows>=10",
        "--require",
        rule,
    ]
    done = CliRunner().invoke(cli.main, ["eval", str(path), *flags])
    assert done.exit_code == status and "Skipped 2 small slices of 3, with 0.050% of the rows" in done.stderr


@pytest.mark.parametrize(
    ("sizes", "clustered"),
    [([200] * 40, False), (1500 // np.arange(1, 151), False), ([400] * 15, True)],
    ids=["equal", "unequal", "clusters"],
)
def test_equal_models_seldom_fail_a_rule_that_asks_for_no_proof_of_harm(sizes, clustered):
    rules = ["auc.diff.high>=0", "f1.diff.high>=0", "log_loss.diff.low<=0%"]
    rules += [f"auc.high>={special.ndtr(0.5**0.5)}", f"fpr.low<={special.ndtr(-0.5)}"]
    failures = np.zeros(len(rules))
    for seed in range(100):
        log = equal_models(sizes, seed)
        if clustered:  # 40 clusters in each site, each of 10 copies of one row
            log = {name: column[::10].repeat(10) for name, column in log.items()} | {"user": np.arange(6000) // 10}
        report = fr.evaluate(log, **PAIR, metrics="auc,f1,log_loss,fpr", cluster="user" if clustered else None)
        failures += [bool(misses(report, rule)) for rule in rules]
    assert failures.max() <= 11 and failures.sum() >= 5


def test_real_harm_in_one_of_many_slices_is_found():
    log = equal_models([500] * 50)
    log["new"] -= 0.15 * ((log["site"] == 7) & log["y"])
    report = fr.evaluate(log, **PAIR, metrics=["auc"])
    for rule in ("auc.diff.high>=0", "auc.high>=0.74"):
        assert re.findall("site=[0-9]+", misses(report, rule)) == ["site=7"]


def test_a_proportions_simultaneous_bound_is_clopper_and_pearsons():
    pred = np.ones(1000, int)
    pred[:30] = 0
    report = fr.evaluate(label=np.ones(1000, int), pred=pred, by=np.arange(1000) // 100, metrics=["recall"])
    bound = stats.binomtest(70, 100).proportion_ci(1 - 0.05 / 10).high
    assert not misses(report, f"recall.high>={bound - 1e-6}") and misses(report, f"recall.high>={bound + 1e-6}")


def test_means_over_folds_get_students_simultaneous_bound():
    log = equal_models([3000] * 4) | {"fold": np.arange(12_000) % 10}
    log["new"] -= 0.15 * ((log["site"] == 0) & log["y"])
    report = fr.evaluate(log, **PAIR, folds="fold", metrics=["auc"])
    harm = report.diff("auc", "new", where={"site": 0})
    bound = harm.value + stats.t.isf(0.025 / 4, 9) * harm.se
    assert not misses(report, f"auc.diff.high>={bound - 1e-9}") and misses(report, f"auc.diff.high>={bound + 1e-9}")


@pytest.mark.parametrize("rule", ["calibration_ratio.low<=10", "f1.high>=0.1"])
def test_two_positives_do_not_excuse_a_slice_that_lost_the_others(rule):
    log = equal_models([5000] * 10)
    log["y"][:5000] = False
    log["y"][np.argsort(log["new"][:5000])[-2:]] = True
    assert "site=0" in misses(fr.evaluate(log, **PAIR), rule)


def test_true_points_and_calibration_lines_pass_in_many_slices():
    """Each of 30 slices of a calibrated model would miss one time in 40 with its ordinary bound."""
    rng, gap, site = np.random.default_rng(0), 1.5, np.arange(30).repeat(400)
    truths = {
        "calibration_slope": 1,
        "calibration_intercept": 0,
        "oe_ratio": 1,
        "net_benefit@cutoff=0.2": 0.2 * ndtr(gap / 2) - 0.8 * ndtr(-gap / 2) / 4,
        "sensitivity@fpr=0.1": ndtr(gap + ndtri(0.1)),
    }
    rules = [f"{name}.{end}{truth}" for name, truth in truths.items() for end in ("high>=", "low<=")]
    failures, logs = dict.fromkeys(rules, 0), 200
    for _ in range(logs):
        y = rng.random(len(site)) < 0.2
        p = expit(logit(0.2) + gap * (rng.standard_normal(len(y)) + gap * y) - gap**2 / 2)
        report = fr.evaluate(label=y, score=p, by=site, metrics=list(truths))
        for rule in rules:
            try:
                report.require(rule, slices=True)
            except fr.RequirementFailed:
                failures[rule] += 1
    assert max(failures.values()) < 0.1 * logs and sum(failures.values()) > 0.02 * logs * len(rules), failures
