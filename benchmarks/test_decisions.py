"""Operating points and calibration lines on 10 million rows, beside the standard report; and twelve labels."""

import numpy as np
import pytest
from scipy.special import expit, logit

import fastroc as fr
from benchmarks import logs, peers
from benchmarks.conftest import race, share_of

ROWS, HEADS = 10**7, 12
POINTS = ["recall@fpr=0.001", "recall@fpr=0.01", "recall@fpr=0.05", "precision@top=500", "recall@precision=0.5"]
LOGS = [(0.3, "float64"), (0.02, "float32")]


@pytest.mark.parametrize(("rate", "dtype"), LOGS)
def test_five_points(rate, dtype):
    y, s = logs.binary(ROWS, dtype, rate)
    calls = (lambda also=also: fr.evaluate(label=y, score=s, also=also) for also in (POINTS, ()))
    report, _ = share_of(f"five points, {rate:.0%} positives", *calls, "the standard report", 0.7)
    assert report["recall@fpr=0.01"].value == pytest.approx(np.mean(s[y] > np.quantile(s[~y], 0.99)), abs=1e-4)


@pytest.mark.parametrize(("rate", "dtype"), LOGS)
def test_slope_and_intercept(rate, dtype):
    y, s = logs.binary(ROWS, dtype, rate)
    s = (s**1.2).astype(dtype)  # the right slope is no longer 1, where the search starts
    lines = ["calibration_slope", "calibration_intercept"]
    calls = (lambda also=also: fr.evaluate(label=y, score=s, also=also) for also in (lines, ()))
    report, _ = share_of(f"slope and intercept, {rate:.0%} positives", *calls, "the standard report", 0.33)
    fitted = expit(logit(s.astype(float)) + report["calibration_intercept"].value)
    assert fitted.mean() == pytest.approx(y.mean(), rel=1e-8)


@pytest.mark.parametrize("ci", [None, "auto"])
def test_twelve_labels(ci):
    rng = np.random.default_rng(0)
    y = rng.random((10**6, HEADS)) < np.geomspace(0.003, 0.3, HEADS)
    p = expit(1.5 * y - 2 + rng.normal(size=y.shape)).astype(np.float32)
    race(
        f"AUC of {HEADS} labels, 1M rows" + ", with intervals" * bool(ci),
        lambda: fr.evaluate(label=y, proba=p, metrics="auc", ci=ci)["auc"].value,
        {"NumPy on each": lambda: np.mean([peers.numpy_auc(y[:, k], p[:, k]) for k in range(HEADS)])},
        None if ci else 2,
    )
