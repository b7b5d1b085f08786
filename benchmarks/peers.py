"""The fastest things that a user could write instead."""

import numpy as np
import polars as pl
import rapidstats
import scors
from sklearn import metrics as sk

TIMED_RESAMPLES = 10  # a peer's bootstrap of a large log is timed on this many, and scaled


def aucs(y, s, w=None):
    """Each library's AUC. Labels are converted beforehand to the type that it takes."""
    flags, weights = y.astype(bool), None if w is None else w.astype(s.dtype)
    return {
        "scors": lambda: scors.roc_auc(flags, s, weights=weights),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(flags, s, w),
    }


def numpy_auc(y, s):
    """The Mann-Whitney statistic from two plain sorts, which NumPy vectorises, and no `argsort`. `y` is bool."""
    scores, positive_scores = np.sort(s), np.sort(s[y])
    positives, negatives = len(positive_scores), len(scores) - len(positive_scores)
    # A positive beats the rows below it, and half of those that tie with it.
    below, not_above = (scores.searchsorted(positive_scores, side).sum() for side in ("left", "right"))
    wins_over_negatives = (below + not_above - positives**2) / 2
    return wins_over_negatives / (positives * negatives)


def numpy_average_precision(y, s):
    """The mean precision at each positive, from the same two sorts."""
    scores, positive_scores = np.sort(s), np.sort(s[y])
    flagged = len(scores) - scores.searchsorted(positive_scores)
    return np.mean((len(positive_scores) - positive_scores.searchsorted(positive_scores)) / flagged)


def numpy_weighted_auc(y, s, w):
    """Weights must follow their scores, so each class needs an `argsort`."""

    def ranked(rows):
        order = rows[np.argsort(s[rows])]
        return s[order], w[order]

    (positives, positive_weights), (negatives, negative_weights) = ranked(np.flatnonzero(y)), ranked(np.flatnonzero(~y))
    weight_below = np.concatenate([[0], negative_weights.cumsum()])
    beaten = sum(weight_below[negatives.searchsorted(positives, side)] for side in ("left", "right")) / 2
    return positive_weights @ beaten / (positive_weights.sum() * weight_below[-1])


def presorted(y, s):
    """The rows' order, and the AUC of any weights in that order."""
    order = np.argsort(s)
    positive, ranked = y[order].astype(float), s[order]
    starts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])

    def auc(weights):
        p = positive * weights
        q = weights - p
        if len(starts) < len(order):
            p, q = np.add.reduceat(p, starts), np.add.reduceat(q, starts)
        below = q.cumsum()
        return (p @ below - p @ q / 2) / (p.sum() * below[-1])

    return order, auc


def bootstrap(y, s, resamples, users=None):
    """A call that resamples rows, or users, which are sorted beforehand."""
    (order, auc), rng = presorted(y, s), np.random.default_rng(0)
    units, members = (len(y), slice(None)) if users is None else (users.max() + 1, users[order])
    return lambda: [
        auc(np.bincount(rng.integers(units, size=units), minlength=units)[members]) for _ in range(resamples)
    ]


def grouped_auc(frame, score, by):
    """Polars' ranks within groups."""
    y, rank = pl.col("y").cast(pl.Float64), pl.col(score).rank()
    p = y.sum()
    return (
        frame.group_by(by).agg(auc=((rank * y).sum() - p * (p + 1) / 2) / (p * (pl.len() - p)), rows=pl.len()).sort(by)
    )


def grouped_weighted_auc(frame, score, by):
    """Polars' running sums within groups."""
    p, q = pl.col("w") * pl.col("y"), pl.col("w") * (1 - pl.col("y"))
    steps = frame.group_by(by, score).agg(p=p.sum(), q=q.sum()).sort(score)
    p, q = pl.col("p"), pl.col("q")
    return steps.group_by(by).agg(auc=(p * (q.cum_sum() - q / 2)).sum() / (p.sum() * q.sum())).sort(by)


def placements(y, s):
    """Each row's influence on the AUC, from Polars' ranks, and the AUC."""
    frame = pl.DataFrame({"y": y, "s": s})
    above = frame.select(pl.col("s").rank() - pl.col("s").rank().over("y")).to_series().to_numpy()
    p = y.sum(dtype=float)
    q = len(y) - p
    auc = (above @ y) / (p * q)
    return np.where(y, (above / q - auc) / p, (1 - above / p - auc) / q), auc


def kappa(y, pred, classes):
    cells = np.bincount(y.astype(np.int64, copy=False) * classes + pred, minlength=classes**2).reshape(
        classes, classes
    ) / len(y)
    chance = cells.sum(axis=0) @ cells.sum(axis=1)
    return (np.trace(cells) - chance) / (1 - chance)


def youden(y, s):
    fpr, tpr, thresholds = sk.roc_curve(y, s)
    return thresholds[np.argmax(tpr - fpr)]
