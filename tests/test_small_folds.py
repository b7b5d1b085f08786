"""Folds that lack classes give pooled values, since a mean over them would say nothing of the model."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, LeavePOut, cross_val_predict

import fastroc as fr
from tests import naive

Y, SCORE = naive.log(3000)
METRICS = ["kappa", "average_precision", "auc"]


def plain(rows):
    y, score = Y[rows], SCORE[rows]
    return [sk.cohen_kappa_score(y, score >= 0.5), sk.average_precision_score(y, score), sk.roc_auc_score(y, score)]


def says_pooled(report):
    return "pooled over all rows" in " ".join(report.to_text().split())


def test_leave_one_out():
    X, y, model = SCORE[:50, None] * 5, Y[:50], LogisticRegression()
    score = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="predict_proba")[:, 1]
    report, expected = fr.cross_validate(model, X, y, cv=LeaveOneOut()), fr.evaluate(label=y, score=score)
    for metric in METRICS:
        assert (report[metric].value, report[metric].low) == pytest.approx(
            (expected[metric].value, expected[metric].low)
        )
        assert report.get(metric, pooled=True).value == report[metric].value
    assert says_pooled(report) and "means over 50" not in report.to_text()


def test_rows_that_are_tested_again_and_again_get_no_interval():
    y = np.arange(8) % 2
    report = fr.cross_validate(LogisticRegression(), 9.0 * y[:, None], y, cv=LeavePOut(2))
    assert says_pooled(report) and report["kappa"].value == 1 and np.isnan(report["kappa"].low)


@pytest.mark.parametrize(
    "folds",
    [
        np.arange(3000),
        np.arange(3000) // 4,
        np.where((Y == 1) & (Y.cumsum() <= 2), 9, np.arange(3000) % 5),
        2 * (np.arange(3000) % 5) + Y,
    ],
    ids=["one row", "four rows", "one stray fold", "one class in each"],
)
def test_logged_folds(folds):
    report = fr.evaluate(label=Y, score=SCORE, folds=folds)
    assert [report[metric].value for metric in METRICS] == pytest.approx(plain(slice(None)))
    assert says_pooled(report)


@pytest.mark.parametrize("options", [{}, {"ci": "bootstrap"}, {"memory_limit": "100KB"}])
def test_folds_of_single_rows_give_the_report_without_folds(options):
    shared = {"label": Y, "score": SCORE, "by": {"site": np.arange(3000) % 200}, **options}
    report, expected = fr.evaluate(folds=np.arange(3000), **shared), fr.evaluate(**shared)
    for table in ("metrics", "slices"):
        values = [result.table(table)["value"].to_numpy() for result in (report, expected)]
        np.testing.assert_allclose(*values, atol=1e-12)
    assert "3,000 folds" not in report.to_text()


def test_small_folds_that_hold_every_class_give_means():
    folds = fr.KFold(100).assign(Y)
    report = fr.evaluate(label=Y, score=SCORE, folds=folds)
    expected = np.mean([plain(folds == fold) for fold in range(100)], axis=0)
    assert [report[metric].value for metric in METRICS] == pytest.approx(expected) and not says_pooled(report)


def test_only_the_small_slice_is_pooled():
    folds, small = np.arange(3000) % 10, np.arange(3000) < 20
    scores = {"old": SCORE.round(1), "new": SCORE}
    report = fr.evaluate(label=Y, score=scores, folds=folds, by={"small": small})
    means = np.mean([plain(~small & (folds == fold)) for fold in range(10)], axis=0)
    for key, expected in ((True, plain(small)), (False, means)):
        estimates = [report.get(metric, model="new", where={"small": key}) for metric in METRICS]
        assert [estimate.value for estimate in estimates] == pytest.approx(expected)
        assert all(("pooled" in estimate.note) == key for estimate in estimates)
    gain = plain(small)[2] - sk.roc_auc_score(Y[small], scores["old"][small])
    assert report.diff("auc", "new", where={"small": True}).value == pytest.approx(gain)
