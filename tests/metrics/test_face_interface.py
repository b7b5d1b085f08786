"""Signatures, containers, refusals, warnings, and what differs from scikit-learn on purpose."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning

from fastroc import metrics as ours
from fastroc.metrics.arrays import column_of
from tests.metrics.reference import assert_agrees, assert_same

Y, PRED, SCORE = [0, 1, 1, 0, 1], [0, 1, 0, 0, 0], [0.1, 0.8, 0.3, 0.3, 0.2]
MATRIX, PROBA = [[0, 1], [1, 1]], np.array([[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.3, 0.4]])


@pytest.mark.parametrize("name", sorted(set(ours.__all__) - {"specificity_score", "npv_score"}))
def test_signatures(name):
    mine, theirs = (
        [(p.name, p.kind, repr(p.default)) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, sk)
    )
    if name == "log_loss":  # less the deprecated `y_pred`, for whose sake `y_proba` has a default
        theirs = [theirs[0], (*theirs[1][:2], mine[1][2]), *theirs[2:-1]]
    assert mine == theirs


CONTAINERS = {
    "tuple": tuple,
    "column": lambda values: np.array(values)[:, None],
    "strided": lambda values: np.repeat(values, 2)[::2],
    "big-endian": lambda values: np.array(values).astype(np.array(values).dtype.newbyteorder(">")),
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "frame": lambda values: pd.DataFrame({"a": values}),
    "category": lambda values: pd.Series(values, dtype="category"),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "polars": pl.Series,
    "arrow": pa.array,
    "table": lambda values: pa.table({"a": values}),
    "chunked": lambda values: pa.chunked_array([values[:2], values[2:]]),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("names", [[0, 1], [False, True], [1.0, 2.0], ["no", "yes"]], ids=str)
def test_containers(wrap, names):
    y, pred = ([names[code] for code in codes] for codes in (Y, PRED))
    assert ours.confusion_matrix(wrap(y), wrap(pred)).tolist() == [[2, 0], [2, 1]]
    assert ours.roc_auc_score(wrap(y), wrap(SCORE), sample_weight=wrap([1, 1, 1, 2, 1])) == pytest.approx(6 / 9)
    assert ours.log_loss(wrap(y), wrap(SCORE)) == pytest.approx(sk.log_loss(Y, SCORE))
    assert_agrees("classification_report", wrap(y), wrap(pred))


def test_arrow_and_polars_are_not_copied():
    values = np.array(SCORE)
    assert np.shares_memory(column_of(pa.array(values), "y_score"), values)
    assert np.shares_memory(column_of(pl.Series(values), "y_score"), values)


@pytest.mark.parametrize(
    ("name", "args", "options", "message"),
    [
        ("accuracy_score", ([], []), {}, "empty"),
        ("accuracy_score", ("ab", "ab"), {}, "single str"),
        ("accuracy_score", (Y, PRED[1:]), {}, "y_pred has 4, and the labels have 5"),
        ("accuracy_score", (Y, SCORE), {}, "y_pred is continuous: it holds 0.1"),
        ("accuracy_score", (Y, list("ababa")), {}, "both as text"),
        ("accuracy_score", ([0, np.nan], [0, 1]), {}, "y_true contains NaN .* row 1"),
        ("accuracy_score", ([0, np.inf], [0, 1]), {}, "holds inf"),
        ("accuracy_score", (np.array([0, 1], object), [0, 1]), {}, "astype"),
        ("accuracy_score", (MATRIX, [0, 1]), {}, "shape"),
        ("accuracy_score", ([[0, 1], [2, 1]], MATRIX), {}, "only 0 and 1"),
        ("accuracy_score", (np.zeros((2, 2, 2)), MATRIX), {}, "a vector or a matrix"),
        ("accuracy_score", (Y, PRED), {"normalize": 1}, "True or False"),
        ("accuracy_score", (Y, PRED), {"sample_weight": [0] * 5}, "all zero"),
        ("accuracy_score", (Y, PRED), {"sample_weight": [1, 1, np.inf, 1, 1]}, "infinity, first in row 2"),
        ("accuracy_score", (Y, PRED), {"sample_weight": [[1]] * 5}, "1D"),
        ("confusion_matrix", (MATRIX, MATRIX), {}, "multilabel"),
        ("confusion_matrix", (Y, PRED), {"labels": []}, "At least one"),
        ("confusion_matrix", (Y, PRED), {"normalize": "rows"}, "one of None, 'true', 'pred', 'all', not 'rows'"),
        ("cohen_kappa_score", (Y, PRED), {"replace_undefined_by": 2}, "from -1 to 1"),
        ("f1_score", (Y, PRED), {"zero_division": 0.5}, "zero_division"),
        ("f1_score", (Y, PRED), {"pos_label": 2}, "Choose from: 0, 1"),
        ("f1_score", (MATRIX, MATRIX), {"labels": [2], "average": None}, "from 0 to 1, not 2"),
        ("fbeta_score", (Y, PRED), {"beta": -1}, "beta"),
        ("classification_report", (Y, PRED), {"target_names": ["a"]}, "2 classes but 1 target_names"),
        ("classification_report", (Y, PRED), {"digits": -1}, "digits"),
        ("roc_auc_score", (Y, list("12345")), {}, "real numbers"),
        ("roc_auc_score", (Y, pa.array([*SCORE[1:], None])), {}, "row 4"),
        ("roc_auc_score", (Y, SCORE), {"max_fpr": 0}, "max_fpr"),
        ("roc_auc_score", (np.array(Y), np.array(SCORE)), {"average": "mean"}, "average"),
        ("roc_auc_score", ([0, 1], PROBA[:2, :2]), {}, "one class's column"),
        ("roc_auc_score", ([0, 1, 2], PROBA), {}, "multi_class"),
        ("roc_auc_score", ([0, 1, 2], 2 * PROBA), {"multi_class": "ovr"}, "sum to 1"),
        ("roc_auc_score", ([0, 1, 2], PROBA), {"multi_class": "ovr", "labels": [2, 1, 0]}, "sorted"),
        ("roc_auc_score", ([0, 1, 2], PROBA), {"multi_class": "ovr", "labels": [0, 1, 3]}, "holds 2, which"),
        ("roc_auc_score", ([0, 1, 2], PROBA), {"multi_class": "ovo", "sample_weight": [1, 1, 1]}, "sample_weight"),
        ("roc_curve", (["a", "b"], [1, 2]), {}, "'a', 'b', so pos_label"),
        ("auc", ([0], [1]), {}, "2 points"),
        ("auc", ([0, 1, 0], [1, 1, 1]), {}, "neither"),
        ("log_loss", ([0, 1], [0.5, 1.5]), {}, "holds 1.5"),
        ("log_loss", ([1, 1], [0.5, 0.5]), {}, "only one label"),
    ],
)
def test_refusals(name, args, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(*args, **options)
    with pytest.raises(ValueError):
        getattr(sk, name)(*args, **options)


@pytest.mark.parametrize(
    "labels", [[b"a", b"b"], np.array(["a", 1], object), np.array(["a", None]), pd.Series(["a", pd.NA], dtype="string")]
)
def test_some_refusals_are_type_errors_too(labels):
    with pytest.raises(TypeError) as refused:
        ours.accuracy_score(labels, labels)
    assert isinstance(refused.value, ValueError)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("auc", ([0, 1, 1, 4], [1, 2, 0, 1]), {}),
        ("auc", ([4.0, 1, 0], [1, 2, 0]), {}),
        ("classification_report", ([0, 1], [1, 0]), {}),
        ("classification_report", (Y, np.array(PRED, float)), {}),
        ("classification_report", (np.array(Y, bool), PRED), {"digits": 14}),
        ("classification_report", (Y, PRED), {"labels": [1, 0], "target_names": ["the only name given"]}),
        ("classification_report", (["accuracy", "b"], ["b", "b"]), {"labels": ["accuracy"], "output_dict": True}),
        ("confusion_matrix", (Y, PRED), {"labels": [0, 1, 1]}),
        ("confusion_matrix", (np.array([2**63, 1], np.uint64),) * 2, {}),
        ("cohen_kappa_score", ([0, 0], [0, 0]), {"replace_undefined_by": 0.5}),
        ("f1_score", (["1", "1"], ["1", "1"]), {}),
        ("accuracy_score", (np.array([2020, 2021], "M8[Y]"), np.array([2020, 2020], "M8[Y]")), {}),
        ("precision_recall_curve", (Y, np.array(SCORE, np.float16)), {}),
        ("log_loss", (Y, PRED), {}),
        ("log_loss", ([0, 1, 2], PROBA / 2), {}),
        ("log_loss", (MATRIX, PROBA[:2, :2]), {}),
    ],
)
def test_odd_calls(name, args, options):
    assert_agrees(name, *args, **options)


def test_log_loss_clips_at_the_epsilon_of_the_type():
    assert ours.log_loss([0, 1], np.array([1, 0], np.float32)) == pytest.approx(23 * np.log(2))


def test_whole_weights_too_large_to_add_exactly_give_floats():
    assert_same(ours.confusion_matrix([0, 1], [0, 1], sample_weight=[2**62, 2**62]), np.eye(2) * 2.0**62)


def test_warnings_have_scikit_learns_category_and_the_callers_line():
    with pytest.warns(UndefinedMetricWarning, match="Precision is ill-defined") as caught:
        ours.precision_score([0, 1], [0, 0])
    assert caught[0].filename == __file__


def test_specificity_and_npv():
    assert ours.specificity_score([0, 0, 0, 1], [0, 0, 1, 1]) == 2 / 3
    assert ours.npv_score(Y, PRED, sample_weight=[3, 1, 1, 1, 1]) == 4 / 6
    y, pred = [0, 1, 2, 2, 1, 0], [0, 2, 2, 2, 0, 0]
    assert ours.specificity_score(y, pred, labels=[2, 1, 7], average=None).tolist() == [0.75, 1, 1]
    assert ours.npv_score(y, pred, average="micro") == 10 / 12
    with pytest.warns(UndefinedMetricWarning, match="actual negatives"):
        assert ours.specificity_score([1, 1], [1, 0]) == 0


def test_what_differs_on_purpose():
    assert ours.roc_auc_score([1, 0, 0], [np.inf, 1, -np.inf]) == 1
    assert ours.roc_auc_score([1, 0], [2**62 + 1, 2**62]) == 1
    with pytest.raises(ValueError, match=r"Negative weights .* row 1"):
        ours.f1_score([1, 0], [1, 0], sample_weight=[1, -1])
    with pytest.raises(ValueError, match="toarray"):
        ours.accuracy_score(sparse.csr_array(MATRIX), MATRIX)


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_scale_of_the_weights_does_not_matter(scale):
    weight = np.array([1, 2, 3, 0, 5.0])
    for name, other in [("roc_auc_score", SCORE), ("roc_curve", SCORE), ("matthews_corrcoef", PRED)]:
        function = getattr(ours, name)
        assert_same(function(Y, other, sample_weight=weight * scale), function(Y, other, sample_weight=weight))
    assert ours.confusion_matrix_at_thresholds(Y, SCORE, sample_weight=weight * scale)[3][-1] == 10 * scale


def test_it_imports_no_other_library_of_tables_or_models():
    program = """
import sys
from fastroc.metrics import *
words = ["a", "b"] * 3000
classification_report(words, words), roc_auc_score([0., 1.], [0.1, 0.2]), log_loss([0, 1], [0.1, 0.2])
roc_curve([0, 1], [1, 2], sample_weight=[1, 2]), precision_score([0, 1], [0, 0])
print(*{"sklearn", "pandas", "pyarrow", "matplotlib", "dask"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not done.stdout.strip()
    assert "UndefinedMetricWarning" in done.stderr
