"""Intervals cover known truths, and tests raise false alarms, about as often as they say. `pytest -s` prints the rates.

Among 2,000 logs, an honest 95% interval covers under 92% or over 99.5% far less than once in a million tries.
"""

import re
from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pytest

from tests.inference import worlds
from tests.inference.worlds import Binary, Classes

LOGS, LOGS_CALLED_SINGLY = 2000, 300
TABLE = "accuracy,sensitivity,precision,f1,kappa,mcc,balanced_accuracy,lr_plus"
RANKING = "auc,average_precision,ks,pauc@0.1,ece"
LOSSES = "log_loss,brier,normalized_entropy,calibration_ratio"
ALL = f"{TABLE},{RANKING},{LOSSES}"
POINTS = "sensitivity@fpr=0.05,specificity@sensitivity=0.7,precision@top=10%,sensitivity@precision=0.6,f1@cutoff=0.3"
CLINICAL = "calibration_slope,calibration_intercept,oe_ratio,net_benefit@cutoff=0.2"
OF_CLASSES = "accuracy,kappa,f1,precision,balanced_accuracy,auc,average_precision,log_loss"

# Each with its cut-off, and its metrics.
WORLDS = {
    "500 rows": (Binary(500), 0.5, ALL),
    "20 rows": (Binary(20), 0.5, ALL.replace("pauc@0.1,", "")),
    "8 positives in 800": (Binary(800, 0.01, 2), 0.1, ALL),
    "3 errors in 200": (Binary(200, 0.5, 4.3), 0.5, "accuracy,f1,kappa,mcc,auc,brier"),
    "overconfident scores": (Binary(400, 0.4, 3, boldness=3), 0.5, f"ece,{LOSSES}"),
    "a weak model": (Binary(600, gap=0.15), 0.3, f"{RANKING},kappa"),
    "1 negative in 50 kept": (Binary(800, 0.02, 2, kept=0.02), 0.4, ALL),
    "lognormal(1.5) weights": (Binary(600, weight_spread=1.5), 0.5, ALL.replace("pauc@0.1,", "")),
    "10 equal users": (Binary(500, users=10), 0.5, ALL),
    "60 lognormal(1.5) users": (Binary(800, users=60, user_spread=1.5), 0.5, ALL),
    "points and calibration lines, 600 rows": (Binary(600, boldness=1.5), None, f"{POINTS},{CLINICAL}"),
    "the same, 1 negative in 10 kept": (Binary(1500, 0.03, 2, kept=0.1), None, f"{POINTS},{CLINICAL}"),
    "the same, 40 lognormal(1) users": (Binary(800, users=40, user_spread=1), None, f"{POINTS},{CLINICAL}"),
    "3 classes, 200 rows": (Classes(200, 3), None, OF_CLASSES),
    "20 unequal classes, 400 rows": (Classes(400, 20), None, OF_CLASSES),
}
BINARY_WORLDS = [name for name, (world, _, _) in WORLDS.items() if isinstance(world, Binary)]


def coverage(table, metric, truth, cls=None):
    """Of the logs in which the metric is defined. One without an interval does not cover."""
    value, low, high = (worlds.column(table, metric, name, cls) for name in ("value", "low", "high"))
    return np.mean(((low <= truth) & (truth <= high))[~np.isnan(value)])


def assert_rates(name, rates, least, most):
    print(
        f"\n{name}: {min(rates.values()):.1%} to {max(rates.values()):.1%}",
        *(f"{m} {r:.1%}" for m, r in rates.items()),
        sep=" | ",
    )
    assert {metric: rate for metric, rate in rates.items() if not least <= rate <= most} == {}


def truth_of(report, metric):
    return round(report[metric].value, 6)  # the quadrature leaves a calibrated model an error of 1e-8


def singly(world, rng, kind="metrics", halves=False, **options):
    def table(seed):
        log = world.draw(rng, 1)
        del log["by"]
        if halves:
            log["compare"] = np.arange(world.rows) % 2
        return worlds.evaluate(log, seed=seed, resamples=300, threads=1, **world.options, **options).table(kind)

    return pa.concat_tables(map(table, range(LOGS_CALLED_SINGLY)))


@pytest.mark.parametrize("name", WORLDS)
def test_closed_forms_cover(name):
    world, cutoff, metrics = WORLDS[name]
    log = world.draw(np.random.default_rng(0), LOGS)
    table, truths = (
        worlds.evaluate(log, metrics=metrics, cutoff=cutoff, **world.options).table("slices"),
        worlds.truths(world, metrics, cutoff),
    )
    rates = {metric: coverage(table, metric, truth_of(truths, metric)) for metric in metrics.split(",")}
    assert_rates(name, rates, 0.92, 0.995)


@pytest.mark.parametrize("name", BINARY_WORLDS)
def test_equal_models_seldom_differ(name):
    world, cutoff, metrics = WORLDS[name]
    log = world.draw(np.random.default_rng(1), LOGS, ("old", "new"))
    table = worlds.evaluate(log, score=["old", "new"], metrics=metrics, cutoff=cutoff, **world.options).table(
        "slice_diffs"
    )
    rates = {metric: np.mean(worlds.column(table, metric, "p_value") < 0.05) for metric in metrics.split(",")}
    assert_rates(f"false alarms, {name}", rates, 0, 0.07)
    assert np.count_nonzero(table["p_holm"].to_numpy() < 0.01) <= 1  # the far tails hold too


def test_a_real_gain_is_seen_about_as_often_as_the_standard_error_allows():
    log = Binary(1500).draw(np.random.default_rng(2), 500, ("old", "new"))
    log["new"] = np.where(log["label"], log["new"] ** 0.9, log["new"])
    table = worlds.evaluate(log, score=["old", "new"], metrics="auc,average_precision,f1,log_loss").table("slice_diffs")
    for metric in ("auc", "average_precision", "f1", "log_loss"):
        by_z = np.mean(np.abs(worlds.column(table, metric, "z")) > 1.96)
        assert by_z > 0.3 and np.mean(worlds.column(table, metric, "p_value") < 0.05) > 0.92 * by_z, metric


def test_each_class_among_unequal_users():
    world, metrics = Classes(500, 4, users=30), "sensitivity,precision,f1,auc"
    table = worlds.evaluate(world.draw(np.random.default_rng(3), LOGS), metrics=metrics).table("slices")
    truths = worlds.truths(world, metrics)
    rates = {metric: coverage(table, metric, truths.get(metric, cls=2).value, 2) for metric in metrics.split(",")}
    assert_rates("one class, 30 unequal users", rates, 0.92, 0.995)


@pytest.mark.parametrize(
    ("name", "world", "ci"),
    [
        ("stratified", Binary(600, 0.2, stratified=True), "auto"),
        ("bootstrap", Binary(400), "bootstrap"),
        ("BCa", Binary(400), "bca"),
        ("bootstrap, unequal users", Binary(500, users=40, user_spread=1.5), "bootstrap"),
    ],
)
def test_intervals_of_the_whole_log(name, world, ci):
    metrics = "auc,average_precision,precision,f1,log_loss"
    table, truths = singly(world, np.random.default_rng(4), metrics=metrics, ci=ci), worlds.truths(world, metrics)
    assert_rates(
        name, {metric: coverage(table, metric, truths[metric].value) for metric in metrics.split(",")}, 0.91, 0.99
    )


@pytest.mark.parametrize("rule", ["youden", "f1", "specificity>=0.9"])
def test_what_a_chosen_cutoff_will_do_on_new_rows(rule):
    world = Binary(600)
    table = singly(world, np.random.default_rng(5), metrics="sensitivity,specificity,youden", cutoff=rule)
    population = world.population()
    positives, negatives = (np.where(population["label"] == side, population["weight"], 0) for side in (True, False))
    flagged = population["score"] >= worlds.column(table, "cutoff", "value")[:, None]
    tpr, fpr = flagged @ positives / positives.sum(), flagged @ negatives / negatives.sum()
    truths = {"sensitivity": tpr, "specificity": 1 - fpr, "youden": tpr - fpr}
    assert_rates(
        f"cut-off by {rule}", {metric: coverage(table, metric, truth) for metric, truth in truths.items()}, 0.9, 0.99
    )


def two_samples(world, rng, smaller, shared_users=False):
    """Two samples of one population in each log. The second has a share of the rows of the first."""
    log = world.draw(rng, LOGS)
    if world.users and not shared_users:
        return log | {"compare": log["cluster"] % 2}
    return log | {"compare": (rng.random(len(log["by"])) < smaller).astype(int)}


@pytest.mark.parametrize(
    ("name", "world", "smaller", "shared_users"),
    [
        ("two samples of 300 rows", Binary(600), 0.5, False),
        ("a sample of 10 positives against one of 90", Binary(1000, 0.1, 1.8), 0.1, False),
        ("two samples, 1 negative in 20 kept", Binary(1000, 0.03, 2, kept=0.05), 0.5, False),
        ("two samples of 25 unequal users", Binary(800, users=50, user_spread=1), 0.5, False),
        ("two samples of the same 40 users", Binary(800, users=40, user_spread=1), 0.5, True),
    ],
)
def test_samples_of_one_population_seldom_differ(name, world, smaller, shared_users):
    log, metrics = two_samples(world, np.random.default_rng(8), smaller, shared_users), f"{ALL},selection_rate"
    table = worlds.evaluate(log, metrics=metrics, cutoff=0.3, **world.options).table("slice_diffs")
    rates = {metric: np.mean(worlds.column(table, metric, "p_value") < 0.05) for metric in metrics.split(",")}
    assert_rates(f"false alarms, {name}", rates, 0, 0.07)
    assert max(rates.values()) > 0.035 and np.count_nonzero(table["p_holm"].to_numpy() < 0.01) <= 1
    assert_rates(name, {metric: coverage(table, metric, 0) for metric in ("auc", "f1", "log_loss")}, 0.92, 0.995)


@pytest.mark.parametrize(
    "options", [{"cutoff": "youden"}, {"cutoff": "specificity>=0.9"}, {"ci": "bootstrap"}], ids=str
)
def test_samples_at_the_baselines_cutoff_or_resampled_seldom_differ(options):
    metrics = "auc,sensitivity,specificity,youden"
    table = singly(Binary(600), np.random.default_rng(9), "diffs", halves=True, metrics=metrics, **options)
    rates = {metric: np.mean(worlds.column(table, metric, "p_value") < 0.05) for metric in metrics.split(",")}
    assert max(rates.values()) < 0.09


def several_labels(world, rng, heads, models=("proba",)):
    """Labels that mostly agree, and whose scores share much of their noise."""
    first, other = world.draw(rng, LOGS, models), [world.draw(rng, LOGS, models) for _ in range(heads)]
    copies = [rng.random(len(first["by"])) < 0.7 for _ in other]
    pairs = list(zip(copies, other, strict=True))
    return first | {
        name: np.stack([np.where(copy, first[name], head[name]) for copy, head in pairs], axis=1)
        for name in ("label", *models)
    }


@pytest.mark.parametrize(
    ("name", "world", "heads"),
    [("3 labels", Binary(300), 3), ("8 labels of 12 positives", Binary(300, 0.04, 2), 8)],
)
def test_averages_over_labels_that_share_rows(name, world, heads):
    log = several_labels(world, np.random.default_rng(10), heads, ("old", "new"))
    plain, options = "auc,average_precision,f1,log_loss", {"proba": ["old", "new"], "cutoff": 0.3}
    metrics = f"{plain},auc_weighted,auc_micro,f1_micro"
    report, truths = worlds.evaluate(log, metrics=metrics, **options), worlds.truths(world, plain, 0.3)
    table, diffs = report.table("slices"), report.table("slice_diffs")
    rates = {
        metric: coverage(table, metric, truths[re.sub("_weighted|_micro", "", metric)].value)
        for metric in metrics.split(",")
    }
    assert_rates(name, rates, 0.92, 0.999)
    rates = {metric: np.mean(worlds.column(diffs, metric, "p_value") < 0.05) for metric in metrics.split(",")}
    assert_rates(f"false alarms, {name}", rates, 0, 0.07)


def test_within_clusters():
    world = Binary(800, users=60, user_spread=1.5)
    table = worlds.evaluate(world.draw(np.random.default_rng(6), LOGS), metrics="gauc").table("slices")
    assert_rates(
        "within users", {"gauc": coverage(table, "gauc", NormalDist().cdf(world.gap / 0.8 / 2**0.5))}, 0.92, 0.99
    )


def test_means_over_folds_err_on_the_wide_side():
    world = Binary(400)
    log = world.draw(np.random.default_rng(7), LOGS)
    table = worlds.evaluate(log | {"fold": np.arange(400 * LOGS) % 5}, folds="fold", metrics="auc").table("slices")
    assert_rates("5 folds", {"auc": coverage(table, "auc", worlds.truths(world, "auc")["auc"].value)}, 0.95, 0.995)
