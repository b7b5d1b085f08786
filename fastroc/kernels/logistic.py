"""The sums of one Newton step of a logistic regression on a single variable."""

import numpy as np

from fastroc.kernels.compiler import kernel, part, reduction

SUMS = 8


@kernel
def fill_odds(probability: np.ndarray, epsilon: float, out: np.ndarray) -> None:
    """The odds of each probability, once it is at least `epsilon` from 0 and 1."""
    for i in range(len(probability)):
        p = min(max(np.float64(probability[i]), epsilon), 1 - epsilon)
        out[i] = p / (1 - p)


@part
def _terms(x: float, against: float, label: int, weight: float) -> tuple[float, ...]:
    p = 1 / (1 + against)
    residual, spread = weight * (against * p if label else -p), weight * against * p * p
    return residual, residual * x, spread, spread * x, spread * x * x, spread * p, spread * p * x, spread * p * x * x


@reduction
def _sum_one_group(
    x: np.ndarray, against: np.ndarray, label: np.ndarray, weight: np.ndarray | None
) -> tuple[float, ...]:
    a = b = c = d = e = f = g = h = 0.0
    for i in range(len(x)):
        terms = _terms(x[i], against[i], label[i], 1.0 if weight is None else weight[i])
        a, b, c, d = a + terms[0], b + terms[1], c + terms[2], d + terms[3]
        e, f, g, h = e + terms[4], f + terms[5], g + terms[6], h + terms[7]
    return a, b, c, d, e, f, g, h


@kernel
def add_newton_sums(
    x: np.ndarray,
    against: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray | None,
    group: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Add to `out[group]` the log likelihood's two derivatives, and the three sums of its information matrix.

    The last three are the part of those that negatives are expected to bring. `against` is each row's fitted odds of
    being negative.
    """
    if group is None:
        sums = _sum_one_group(x, against, label, weight)
        for k in range(SUMS):
            out[0, k] += sums[k]
    else:
        for i in range(len(x)):
            terms = _terms(x[i], against[i], label[i], 1.0 if weight is None else weight[i])
            for k in range(SUMS):
                out[np.uint32(group[i]), k] += terms[k]


@kernel
def widen_spans(x: np.ndarray, label: np.ndarray, group: np.ndarray | None, out: np.ndarray) -> None:
    """Widen `out[group, label]`, a least and a greatest value, to hold each row's."""
    for i in range(len(x)):
        g, side = np.uint32(0 if group is None else group[i]), label[i]
        if x[i] < out[g, side, 0]:
            out[g, side, 0] = x[i]
        if x[i] > out[g, side, 1]:
            out[g, side, 1] = x[i]
