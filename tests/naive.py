"""Slow, obvious definitions to compare the engine with, and logs to try it on.

Every metric takes labels, scores or predictions, and weights, so that a resample is a set of whole weights and an
influence is a derivative by a weight.
"""

import numpy as np


def log(rows, *, seed=0, rate=0.3, gap=1.0):
    """Labels, and probabilities whose true AUC is Phi(gap / sqrt 2)."""
    rng = np.random.default_rng(seed)
    label = (rng.random(rows) < rate).astype(np.int64)
    return label, 1 / (1 + np.exp(-(rng.normal(size=rows) + gap * label - 0.6)))


def class_log(rows, classes, *, seed=0):
    """Labels, and a matrix of probabilities."""
    rng = np.random.default_rng(seed)
    label = rng.choice(classes, rows, p=np.arange(1, classes + 1) / (classes * (classes + 1) / 2))
    odds = np.exp(rng.normal(size=(rows, classes)) + np.eye(classes)[label])
    return label, odds / odds.sum(axis=1, keepdims=True)


def user_log(users, rows, *, seed=0):
    """Labels, probabilities and users, whose rows share much of their noise. The true AUC is Phi(1 / sqrt 2)."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.integers(1, 2 * rows, users))
    label = (rng.random(len(user)) < rng.beta(2, 4, users)[user]).astype(np.int64)
    noise = 0.8 * rng.normal(size=users)[user] + 0.6 * rng.normal(size=len(user))
    return label, 1 / (1 + np.exp(-(noise + label - 0.6))), user


def curve(y, s, w=None):
    """The distinct scores from the highest, and the positives and negatives at or above each."""
    w = np.ones(len(y)) if w is None else w
    scores, step = np.unique(s, return_inverse=True)
    tp, fp = (np.bincount(step, w * side, len(scores))[::-1].cumsum() for side in (y == 1, y != 1))
    return scores[::-1], tp, fp


def auc_by_pairs(y, s, w=None):
    w = np.ones(len(y)) if w is None else w
    wins = (s[y == 1, None] > s[y != 1]) + (s[y == 1, None] == s[y != 1]) / 2
    return w[y == 1] @ wins @ w[y != 1] / (w[y == 1].sum() * w[y != 1].sum())


def auc(y, s, w=None):
    _, tp, fp = curve(y, s, w)
    return np.trapezoid(np.r_[0, tp], np.r_[0, fp]) / (tp[-1] * fp[-1])


def placements(y, s):
    wins = (s[y == 1, None] > s[y != 1]) + (s[y == 1, None] == s[y != 1]) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def average_precision(y, s, w=None):
    _, tp, fp = curve(y, s, w)
    return np.sum(np.diff(tp, prepend=0) * tp / np.maximum(tp + fp, 1e-300)) / tp[-1]


def ks(y, s, w=None):
    _, tp, fp = curve(y, s, w)
    return np.abs(tp / tp[-1] - fp / fp[-1]).max()


def partial_auc(y, s, w=None, limit=0.2):
    _, tp, fp = curve(y, s, w)
    tpr, fpr = np.r_[0, tp / tp[-1]], np.r_[0, fp / fp[-1]]
    inside = np.searchsorted(fpr, limit, "right")
    edge = np.interp(limit, fpr[inside - 1 : inside + 1], tpr[inside - 1 : inside + 1])
    area = np.trapezoid(np.r_[tpr[:inside], edge], np.r_[fpr[:inside], limit])
    return (1 + (area - limit**2 / 2) / (limit - limit**2 / 2)) / 2


def ece(y, s, w=None):
    scores, tp, fp = curve(y, s, w)
    rows = np.diff(tp + fp, prepend=0)
    bins = np.floor(10 * (tp + fp - rows) / (tp + fp)[-1] + 1e-12).astype(int)
    return np.abs(np.bincount(bins, np.diff(tp, prepend=0) - scores * rows)).sum() / (tp + fp)[-1]


def table(y, pred, w, classes):
    return np.bincount(y * classes + pred, w, classes**2).reshape(classes, classes) / w.sum()


def kappa(cells, power=0):
    apart = np.abs(np.subtract.outer(*[np.arange(len(cells))] * 2))
    apart = apart**power if power else apart > 0
    return 1 - (apart * cells).sum() / (apart * np.outer(cells.sum(axis=1), cells.sum(axis=0))).sum()


def mcc(cells):
    actual, predicted = cells.sum(axis=1), cells.sum(axis=0)
    return (np.trace(cells) - actual @ predicted) / np.sqrt((1 - actual @ actual) * (1 - predicted @ predicted))


def recalls(cells):
    return np.diag(cells) / cells.sum(axis=1)


def f1s(cells):
    return 2 * np.diag(cells) / (cells.sum(axis=0) + cells.sum(axis=1))


def _at_half(formula):
    return lambda y, s, w: formula(table(y, (s >= 0.5).astype(int), w, 2))


def _at_largest(formula):
    return lambda y, p, w: formula(table(y, p.argmax(axis=1), w, p.shape[1]))


def _log_loss(y, s, w):
    return np.average(-np.log(np.where(y, s, 1 - s)), weights=w)


def _each_class(metric, y, p, w):
    return np.array([metric(y == k, p[:, k], w) for k in range(p.shape[1])])


def _hand_till(y, p, w):
    pairs = [(k, (y == k) | (y == j)) for k in range(p.shape[1]) for j in range(p.shape[1]) if j != k]
    return np.mean([auc(y[rows] == k, p[rows, k], w[rows]) for k, rows in pairs])


SMOOTH = {
    "auc": auc,
    "gini": lambda y, s, w: 2 * auc(y, s, w) - 1,
    "average_precision": average_precision,
    "log_loss": _log_loss,
    "brier": lambda y, s, w: np.average((s - y) ** 2, weights=w),
    "normalized_entropy": lambda y, s, w: _log_loss(y, s, w) / _log_loss(y, np.average(y, weights=w), w),
    "calibration_ratio": lambda y, s, w: (w @ s) / (w @ y),
    "accuracy": _at_half(np.trace),
    "balanced_accuracy": _at_half(lambda cells: recalls(cells).mean()),
    "kappa": _at_half(kappa),
    "mcc": _at_half(mcc),
    "sensitivity": _at_half(lambda cells: recalls(cells)[1]),
    "npv": _at_half(lambda cells: recalls(cells.T)[0]),
    "f1": _at_half(lambda cells: f1s(cells)[1]),
    "youden": _at_half(lambda cells: recalls(cells).sum() - 1),
    "lr_plus": _at_half(lambda cells: recalls(cells)[1] / (1 - recalls(cells)[0])),
}
ROUGH = {"ks": ks, "pauc@0.2": partial_auc, "ece": ece}
OF_CLASSES = {
    "auc": lambda y, p, w: _each_class(auc, y, p, w).mean(),
    "auc_weighted": lambda y, p, w: np.average(_each_class(auc, y, p, w), weights=np.bincount(y, w)),
    "auc_micro": lambda y, p, w: auc(np.eye(p.shape[1])[y].ravel(), p.ravel(), w.repeat(p.shape[1])),
    "auc_ovo": _hand_till,
    "average_precision": lambda y, p, w: _each_class(average_precision, y, p, w).mean(),
    "log_loss": lambda y, p, w: np.average(-np.log(p[np.arange(len(y)), y]), weights=w),
    "brier": lambda y, p, w: np.average(((p - np.eye(p.shape[1])[y]) ** 2).sum(axis=1), weights=w),
    "kappa": _at_largest(kappa),
    "kappa_linear": _at_largest(lambda cells: kappa(cells, 1)),
    "kappa_quadratic": _at_largest(lambda cells: kappa(cells, 2)),
    "mcc": _at_largest(mcc),
    "f1": _at_largest(lambda cells: f1s(cells).mean()),
    "f1_micro": _at_largest(np.trace),
    "f1_weighted": _at_largest(lambda cells: f1s(cells) @ cells.sum(axis=1)),
    "precision": _at_largest(lambda cells: recalls(cells.T).mean()),
}


def influences(metric, y, s, w):
    """Each row's weight times the metric's derivative by that weight."""
    nudges = 1e-5 * np.diag(w)
    return np.array([metric(y, s, w + nudge) - metric(y, s, w - nudge) for nudge in nudges]) / 2e-5


def resampled(metric, y, s, w=None, *, units=None, times=600, seed=1):
    """The metric in resamples of the rows, or of these units."""
    rng, units = np.random.default_rng(seed), np.arange(len(y)) if units is None else units
    count, w = units.max() + 1, np.ones(len(y)) if w is None else w
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(times))
    return np.array([metric(y, s, w * drawn[units]) for drawn in draws])


def assert_same_reports(left, right, rtol=1e-9):
    """Two reports hold the same rows and tables, but for rounding."""
    assert (left.rows, left.dropped, left.classes) == (right.rows, right.dropped, right.classes)
    compared = 0
    for kind in ("metrics", "slices", "folds", "diffs", "slice_diffs", "confusion", "roc", "gains", "calibration"):
        try:
            theirs = right.table(kind)
        except ValueError:
            continue
        ours, compared = left.table(kind), compared + 1
        for name in theirs.column_names:
            if str(theirs[name].type) == "double":
                np.testing.assert_allclose(ours[name], theirs[name], rtol=rtol, atol=1e-11, err_msg=f"{kind} {name}")
            else:
                assert ours[name].to_pylist() == theirs[name].to_pylist(), (kind, name)
    assert compared
