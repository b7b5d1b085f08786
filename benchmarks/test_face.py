"""`fastroc.metrics` beside scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics as sk

from benchmarks import logs, peers
from benchmarks.conftest import add_geometric_mean, race
from fastroc import metrics

SIZES = (10**7, 10**5, 1000)
TARGETS = {
    **dict.fromkeys(["roc_auc_score", "average_precision_score"], (50, 15, 20)),
    **dict.fromkeys(["roc_curve", "precision_recall_curve"], (15, 8, 5)),
    **dict.fromkeys(["confusion_matrix", "f1_score", "cohen_kappa_score", "classification_report"], (50, 20, 15)),
    "log_loss": (8, 8, 8),
}
OF_LABELS = ["confusion_matrix", "f1_score", "cohen_kappa_score", "classification_report"]
OPTIONS = [
    ("accuracy_score", "text", {}),
    ("balanced_accuracy_score", "classes", {"adjusted": True}),
    ("matthews_corrcoef", "object", {}),
    ("classification_report", "text", {"output_dict": False}),
    ("multilabel_confusion_matrix", "multilabel", {"samplewise": True}),
    ("f1_score", "multilabel", {"average": "samples", "zero_division": 0}),
    ("precision_recall_fscore_support", "lists", {}),
    ("cohen_kappa_score", "classes", {"weights": "quadratic"}),
    ("roc_auc_score", "scores", {"max_fpr": 0.1}),
    ("roc_auc_score", "proba", {"multi_class": "ovo"}),
    ("average_precision_score", "proba", {"average": "micro"}),
    ("det_curve", "scores", {}),
    ("confusion_matrix_at_thresholds", "scores", {}),
    ("brier_score_loss", "scores", {}),
    ("log_loss", "proba", {}),
    ("auc", "curve", {}),
]


def scored(rows):
    y, s = logs.binary(rows)
    return y.astype(np.int64), s


def same(ours, theirs):
    if isinstance(theirs, tuple):
        return all(map(same, ours, theirs))
    return ours == theirs if isinstance(theirs, str) else np.allclose(ours, theirs, rtol=1e-9)


def compare(job, name, arguments, options, target):
    ours, theirs = getattr(metrics, name), getattr(sk, name)
    rival = {"scikit-learn": lambda: theirs(*arguments, **options)}
    race(job, lambda: ours(*arguments, **options), rival, target, agree=same)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("rows", SIZES)
def test_targets(name, rows):
    arguments = logs.classes(rows, 2) if name in OF_LABELS else scored(rows)
    compare(f"`{name}`, {rows:,}", name, arguments, {}, TARGETS[name][SIZES.index(rows)])


@pytest.mark.parametrize(("rows", "target"), [(10**5, 3), (1000, 2)])
def test_small_auc(rows, target):
    y, s = scored(rows)
    race(f"`roc_auc_score`, {rows:,}, beside scors", lambda: metrics.roc_auc_score(y, s), peers.aucs(y, s), target)


def test_small_auc_beside_numpy():
    def race_numpy(rate, dtype):
        y, s = logs.binary(10**5, dtype, rate)
        job = f"`roc_auc_score`, 100,000, {100 * rate:g}% positives, {dtype}"
        return race(job, lambda: metrics.roc_auc_score(y, s), {"NumPy": lambda: peers.numpy_auc(y, s)})

    races = [race_numpy(rate, dtype) for rate, dtype in logs.TYPICAL]
    add_geometric_mean("`roc_auc_score`, 100,000, geometric mean over those", races, 1.5)


@pytest.mark.parametrize(("name", "form", "options"), OPTIONS)
@pytest.mark.parametrize("rows", SIZES[1:])
def test_options(name, form, options, rows):
    words, pair = np.array(["north", "east", "south", "west", "centre"]), logs.classes(rows, 5)
    arguments = {
        "classes": lambda: pair,
        "text": lambda: [words[own] for own in pair],
        "object": lambda: [words.astype(object)[own] for own in pair],
        "lists": lambda: [own.tolist() for own in pair],
        "multilabel": lambda: [own.reshape(-1, 4) for own in logs.classes(4 * rows, 2)],
        "scores": lambda: scored(rows),
        "proba": lambda: logs.probabilities(rows, 5),
        "curve": lambda: sk.roc_curve(*scored(rows))[:2],
    }[form]()
    if form in ("classes", "scores", "text"):
        options = {**options, "sample_weight": np.arange(rows) % 4 + 1.0}
    compare(f"`{name}`, {form}, {', '.join([*options, f'{rows:,}'])}", name, arguments, options, 1)
