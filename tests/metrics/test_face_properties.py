"""Small random calls give what scikit-learn gives: values, types, refusals and warnings."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.metrics.reference import assert_agrees

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

ALPHABETS = [
    np.array([0, 1, 2, 3, 4]),
    np.array([1, -1, 7, 300, -(10**12)]),
    np.array([1, 0, 14, 15, 200], np.uint8),
    np.array([0, 1, 5, 3, 9], np.int32),
    np.array([0.0, 1.0, -2.0, 3.0, 2.0**40]),
    np.array(["spam", "ham", "", "é", "a rather long name"]),
    np.array(["b", "a", "B", "10", "9"], object),
    np.array([False, True]),
]
SCORES = [
    np.array([-2.5, -0.0, 0.0, 0.1, 0.5, 1.0, 1e300]),
    np.array([-1, 0, 0.1, 0.2, 0.7, 3], np.float32),
    np.array([-(2**40), -1, 0, 1, 2, 2**53]),
    np.array([0, 3, 100], np.int8),
    np.array([False, True]),
]
AVERAGES = [None, "micro", "macro", "weighted", "samples"]


def picks(draw, values, shape):
    size = int(np.prod(shape))
    return values[draw(st.lists(st.integers(0, len(values) - 1), min_size=size, max_size=size))].reshape(shape)


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def weights(draw, rows):
    """None, or values whose sums are exact, so that no result depends on the order of the additions."""
    values = one_of(draw, None, np.array([1, 0, 3]), np.array([0.5, 0, 1, 2.25]))
    return None if values is None else picks(draw, values, rows)


def some_labels(draw, alphabet):
    return draw(st.none() | st.lists(st.sampled_from(alphabet.tolist()), min_size=1, unique=True))


@st.composite
def predictions(draw):
    """Labels, predictions, weights, and the classes that they are drawn from."""
    rows = draw(st.integers(1, 12))
    if draw(st.integers(0, 3)) == 0:
        shape, values = (rows, draw(st.integers(2, 4))), np.array([0, 1], one_of(draw, int, bool, float))
        return picks(draw, values, shape), picks(draw, values, shape), weights(draw, rows), np.arange(shape[1])
    alphabet = one_of(draw, *ALPHABETS)
    used = alphabet[: one_of(draw, 2, 3, 5)]
    return picks(draw, used, rows), picks(draw, used, rows), weights(draw, rows), alphabet


@st.composite
def rankings(draw):
    """Labels, scores, weights, and a class that may be named positive."""
    rows, alphabet = draw(st.integers(1, 14)), one_of(draw, *ALPHABETS)
    y, scores = picks(draw, alphabet[: one_of(draw, 2, 2, 2, 3)], rows), picks(draw, one_of(draw, *SCORES), rows)
    return y, scores, weights(draw, rows), one_of(draw, *alphabet[:2].tolist())


@st.composite
def forecasts(draw):
    """Labels, a matrix of probabilities, weights, and the sorted classes of the columns."""
    rows, classes = draw(st.integers(1, 12)), np.sort(one_of(draw, *ALPHABETS)[: one_of(draw, 3, 2, 4)])
    odds = picks(draw, np.array([1.0, 2, 5, 1e-30]), (rows, len(classes)))
    return picks(draw, classes, rows), odds / odds.sum(axis=1, keepdims=True), weights(draw, rows), classes


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("accuracy_score", {"normalize": [True, False]}),
        ("balanced_accuracy_score", {"adjusted": [False, True]}),
        ("matthews_corrcoef", {}),
        ("confusion_matrix", {"normalize": [None, "true", "pred", "all"], "labels": None}),
        ("cohen_kappa_score", {"weights": [None, "linear", "quadratic"], "labels": None}),
        ("multilabel_confusion_matrix", {"samplewise": [False, True], "labels": None}),
        ("classification_report", {"output_dict": [False, True], "digits": [2, 0, 7], "labels": None}),
    ],
)
@seeded
@given(case=predictions(), data=st.data())
def test_tables(name, choices, case, data):
    y_true, y_pred, weight, alphabet = case
    options = {
        option: some_labels(data.draw, alphabet) if values is None else one_of(data.draw, *values)
        for option, values in choices.items()
    }
    assert_agrees(name, y_true, y_pred, sample_weight=weight, **options)


@pytest.mark.parametrize(
    "name", ["precision_score", "recall_score", "f1_score", "fbeta_score", "precision_recall_fscore_support"]
)
@seeded
@given(case=predictions(), data=st.data())
def test_rates(name, case, data):
    y_true, y_pred, weight, alphabet = case
    options = {
        "average": one_of(data.draw, "binary", *AVERAGES),
        "labels": some_labels(data.draw, alphabet),
        "pos_label": one_of(data.draw, *alphabet[:2].tolist()),
        "zero_division": one_of(data.draw, "warn", 0, 1.0, np.nan),
    }
    if "beta" in name or "support" in name:
        options["beta"] = one_of(data.draw, 1, 0.5, 2, 0, np.inf)
    assert_agrees(name, y_true, y_pred, sample_weight=weight, **options)


@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds"])
@seeded
@given(case=rankings(), named=st.booleans(), thinned=st.booleans())
def test_curves(name, case, named, thinned):
    y, scores, weight, positive = case
    options = {"drop_intermediate": thinned} if "curve" in name else {}
    assert_agrees(name, y, scores, sample_weight=weight, pos_label=positive if named else None, **options)


@seeded
@given(case=rankings(), max_fpr=st.sampled_from([None, 1, 0.5, 0.13]))
def test_binary_areas(case, max_fpr):
    y, scores, weight, positive = case
    assume(len(set(y)) <= 2)
    assert_agrees("average_precision_score", y, scores, sample_weight=weight, pos_label=positive)
    assume(weight is None or weight[y == min(y)].any())
    assert_agrees("roc_auc_score", y, scores, sample_weight=weight, max_fpr=max_fpr)


@seeded
@given(st.data())
def test_multilabel_areas(data):
    shape = data.draw(st.integers(1, 8)), data.draw(st.integers(2, 4))
    y, scores = picks(data.draw, np.array([0, 1]), shape), picks(data.draw, one_of(data.draw, *SCORES), shape)
    options = {"average": one_of(data.draw, *AVERAGES), "sample_weight": weights(data.draw, shape[0])}
    assume(options["sample_weight"] is None or options["sample_weight"].any())
    assert_agrees("roc_auc_score", y, scores, **options)
    assert_agrees("average_precision_score", y, scores, **options)
    assert_agrees("roc_auc_score", y, scores, average=options["average"], max_fpr=0.4)


@seeded
@given(case=forecasts(), average=st.sampled_from(AVERAGES), listed=st.booleans())
def test_multiclass_areas(case, average, listed):
    y, proba, weight, classes = case
    assume(len(set(y)) > 1 and (weight is None or weight.any()))
    options = {"average": average, "labels": classes if listed else None}
    assert_agrees("roc_auc_score", y, proba, multi_class="ovr", sample_weight=weight, **options)
    if average is not None:
        assert_agrees("roc_auc_score", y, proba, multi_class="ovo", **options)
    if len(set(y)) == len(classes):
        assert_agrees("average_precision_score", y, proba, average=average, sample_weight=weight)


@seeded
@given(case=forecasts(), data=st.data())
def test_losses(case, data):
    y, proba, weight, classes = case
    options = {"sample_weight": weight, "labels": one_of(data.draw, classes, None, classes[::-1])}
    if data.draw(st.booleans()):
        proba = proba[:, -1]
    elif data.draw(st.booleans()):
        y, options["labels"] = (y[:, None] == classes).astype(int), None
    assert_agrees("log_loss", y, proba, normalize=data.draw(st.booleans()), **options)
    options |= {"scale_by_half": one_of(data.draw, "auto", True, False)}
    assert_agrees("brier_score_loss", y, proba, pos_label=one_of(data.draw, None, classes.tolist()[0]), **options)
