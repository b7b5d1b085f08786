"""The bands of the ROC, decision and calibration curves cover a known truth, and no curve depends on the machine."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit, logit, ndtr, ndtri

import fastroc as fr

LOGS = 300
GAP = 1.3  # between the classes' mean scores, in standard deviations


def true_rate(score):
    """The model is overconfident, and too high."""
    return expit(0.8 * logit(score) - 0.3)


def draw(rng, rows, share, kept=1.0):
    """A log of normal scores with this share of positives, in which each negative was `kept` with that chance."""
    y = rng.random(rows) < share / (share + kept * (1 - share))
    true_logit = logit(share) + GAP * (rng.standard_normal(rows) + GAP * y) - GAP**2 / 2
    return {"y": y, "p": expit((true_logit + 0.3) / 0.8)}


def true_net_benefit(threshold, share):
    place = (logit(true_rate(threshold)) - logit(share) + GAP**2 / 2) / GAP
    return share * ndtr(GAP - place) - (1 - share) * ndtr(-place) * threshold / (1 - threshold)


def columns(report, kind, *names):
    return [report.table(kind)[name].to_numpy() for name in names]


@pytest.mark.parametrize(
    ("rows", "share", "kept", "rates", "scores"),
    [
        (250, 0.3, 1, [0.05, 0.2, 0.5], [0.1, 0.3, 0.6]),
        (3000, 0.3, 1, [0.01, 0.2, 0.7], [0.05, 0.3, 0.8]),
        (40_000, 0.005, 1, [0.001, 0.02, 0.3], [0.001, 0.005, 0.03]),  # runs of negatives are merged
        (2000, 0.01, 0.05, [0.01, 0.1, 0.4], [0.002, 0.01, 0.05]),
    ],
    ids=["small", "large", "rare", "downsampled"],
)
def test_bands_cover(rows, share, kept, rates, scores):
    rng, rates, scores = np.random.default_rng(0), np.array(rates), np.array(scores)
    covered = {"roc": [], "decision": [], "calibration_curve": []}
    for _ in range(LOGS):
        weight = None if kept == 1 else {False: 1 / kept}
        report = fr.evaluate(
            draw(rng, rows, share, kept), label="y", score="p", weight=weight, metrics=["auc", "log_loss"]
        )
        for kind, column, places, truth in (
            ("roc", "fpr", rates, lambda fpr: ndtr(GAP + ndtri(fpr))),
            ("decision", "threshold", scores, lambda threshold: true_net_benefit(threshold, share)),
            ("calibration_curve", "score", scores, true_rate),
        ):
            x, low, high = columns(report, kind, column, "low", "high")
            at = x.searchsorted(places).clip(max=len(x) - 1)
            covered[kind].append((low[at] <= truth(x[at])) & (truth(x[at]) <= high[at]))
    for kind, hits in covered.items():
        coverage = np.mean(hits, axis=0)
        assert coverage.min() > 0.91 and 0.93 < coverage.mean() < 0.985, (kind, coverage)


def test_the_smooth_curve_follows_a_bend():
    rng = np.random.default_rng(1)
    x = rng.normal(0, 1.5, 60_000)
    report = fr.evaluate(label=rng.random(len(x)) < expit(x - 0.15 * x**2), score=expit(x))
    score, rate = columns(report, "calibration_curve", "score", "observed_rate")
    inner = np.abs(logit(score)) < 2.5
    np.testing.assert_allclose(rate[inner], expit(logit(score) - 0.15 * logit(score) ** 2)[inner], atol=0.02)


@pytest.mark.parametrize(("share", "digits"), [(0.3, 17), (0.01, 17), (0.3, 2), (0.01, 3)])
def test_the_smooth_curve_is_the_same_on_any_machine(share, digits, tmp_path):
    log = draw(np.random.default_rng(2), 200_000, share)
    pq.write_table(pa.table(log | {"p": log["p"].round(digits)}), path := tmp_path / "log.parquet", 20_000)
    first, *others = (
        columns(fr.evaluate(path, label="y", score="p", **options), "calibration_curve", "score", "low", "high")
        for options in ({"threads": 1}, {"threads": 3}, {"memory_limit": "1MB"})
    )
    assert len(first[0]) > 100
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-8)


def test_counts_and_scaled_weights_give_the_same_curve():
    rng = np.random.default_rng(3)
    log, times = draw(rng, 300, 0.3), rng.integers(1, 4, 300)

    def curve(**arrays):
        return columns(fr.evaluate(**arrays), "calibration_curve", "observed_rate", "low", "high")

    given = {"label": log["y"], "score": log["p"]}
    written_out = {name: values.repeat(times) for name, values in given.items()}
    np.testing.assert_allclose(curve(**given, count=times), curve(**written_out), atol=1e-3)
    np.testing.assert_allclose(curve(**given, weight=times * 1e6), curve(**given, weight=times * 1.0), rtol=1e-6)


@pytest.mark.parametrize("options", [{"ci": None}, {"cluster": np.arange(500) // 5}])
def test_rows_that_allow_no_band_still_get_their_curves(options):
    log = draw(np.random.default_rng(4), 500, 0.3)
    report = pickle.loads(pickle.dumps(fr.evaluate(label=log["y"], score=log["p"], **options)))
    for kind, name in (("roc", "tpr"), ("decision", "net_benefit"), ("calibration_curve", "observed_rate")):
        value, low, high = columns(report, kind, name, "low", "high")
        assert len(value) > 50 and np.isfinite(value).all() and np.isnan([low, high]).all()


@pytest.mark.parametrize(
    ("label", "score"),
    [
        (np.arange(200) >= 100, np.linspace(0.01, 0.99, 200)),
        (np.arange(200) % 40 == 0, np.linspace(0.01, 0.99, 200)),
        (np.arange(200) % 3 == 0, np.tile([0.2, 0.7], 100)),
        (np.arange(200) % 3 == 0, np.tile([0.0, 1.0], 100)),
    ],
    ids=["separated", "five positives", "two scores", "certain"],
)
def test_no_smooth_curve_where_none_can_be_fitted(label, score):
    assert fr.evaluate(label=label, score=score).table("calibration_curve").num_rows == 0
