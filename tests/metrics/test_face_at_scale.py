"""Inputs that are cut into pieces, ranges and stretches."""

import numpy as np
import pytest

from fastroc import metrics as ours
from tests.metrics.reference import assert_agrees, assert_same

ROWS = 300_000
rng = np.random.default_rng(0)
Y = (rng.random(ROWS) < 0.3).astype(np.int64)
SCORE = 1 / (1 + np.exp(-rng.normal(Y)))
WHOLE = rng.integers(3, size=ROWS)
CURVES = ["roc_curve", "precision_recall_curve", "det_curve"]


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize(
    ("scores", "weight", "thinned"),
    [
        (SCORE, None, True),
        ((SCORE - 0.5).astype(np.float32), None, False),
        (SCORE.round(5), WHOLE, True),
        (SCORE.round(2), None, True),
        (SCORE + Y, None, True),
    ],
    ids=["distinct", "float32", "weighted", "few", "separated"],
)
def test_curves(name, scores, weight, thinned):
    assert_agrees(name, Y, scores, sample_weight=weight, drop_intermediate=thinned)


def test_weighted_curves_never_step_back():
    weight = np.random.default_rng(1).lognormal(sigma=3, size=ROWS)
    scores = SCORE + 0.6 * Y
    tn, fp, fn, tp, _ = ours.confusion_matrix_at_thresholds(Y, scores, sample_weight=weight)
    assert np.diff(tp).min() == np.diff(fp).min() == tn[-1] == fn[-1] == 0
    assert_agrees("det_curve", Y, scores, sample_weight=weight, rtol=1e-8)


@pytest.mark.parametrize("weight", [None, WHOLE / 7], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", {}),
        ("roc_auc_score", {"max_fpr": 0.3}),
        ("average_precision_score", {"pos_label": 0}),
        ("log_loss", {}),
        ("brier_score_loss", {}),
    ],
)
def test_scores(name, options, weight):
    assert_agrees(name, Y, SCORE, sample_weight=weight, **options)


def test_probabilities_of_several_classes():
    proba = np.random.default_rng(2).dirichlet(np.ones(3), size=50_000)
    assert_agrees("log_loss", WHOLE[:50_000], proba)
    assert_agrees("log_loss", WHOLE[:50_000], proba.astype(np.float32), rtol=1e-5)
    assert_agrees("roc_auc_score", WHOLE[:50_000], proba, multi_class="ovr", average=None)
    assert_agrees("roc_auc_score", WHOLE[:50_000], proba, multi_class="ovo", average="weighted")


@pytest.mark.parametrize("late", [3, 40, -1, 10**15])
@pytest.mark.parametrize("weight", [None, WHOLE], ids=["plain", "weighted"])
def test_a_class_that_only_the_last_piece_has(late, weight):
    assert_agrees("confusion_matrix", Y, np.append(WHOLE[1:], late), sample_weight=weight)


@pytest.mark.parametrize("classes", [20, 400, 5_000])
def test_many_classes(classes):
    y_true, y_pred = np.random.default_rng(3).integers(classes, size=(2, ROWS))
    assert_agrees("precision_recall_fscore_support", y_true, np.where(Y, y_true, y_pred))


@pytest.mark.parametrize("classes", [3, 300])
@pytest.mark.parametrize("kind", [str, object, np.dtypes.StringDType()])
def test_text_counts_as_its_codes_do(classes, kind):
    names = np.array([f"class {code:03}" for code in range(classes)]).astype(kind)
    y_true, y_pred = np.sort(np.random.default_rng(4).integers(classes, size=ROWS))[::-1], WHOLE
    assert_same(ours.confusion_matrix(names[y_true], names[y_pred]), ours.confusion_matrix(y_true, y_pred))


@pytest.mark.parametrize("rows", [100, ROWS])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "roc_curve", "log_loss"])
def test_nan_is_refused_with_its_row(name, dtype, nan, rows):
    scores = SCORE[:rows].astype(dtype)
    scores[-2] = nan
    with pytest.raises(ValueError, match=f"NaN .* row {rows - 2}"):
        getattr(ours, name)(Y[:rows], scores)
