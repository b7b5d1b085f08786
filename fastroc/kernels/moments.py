"""Sums over the steps of a ranking, for average precision, calibration and variances; and each step's influence.

A block is the steps after its entry in `firsts`, up to its entry in `lasts`. See `sweep.Points`.
"""

import numpy as np

from fastroc.kernels.compiler import kernel, part, reduction, scratch
from fastroc.kernels.sweep import Points

TILE = 256  # steps whose precisions are worked out at once, in vector registers


@reduction
def _placement_moments(other: np.ndarray, squares: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(other) - 1):
        doubled = float((other[i + 1] - other[0]) + (other[i] - other[0]))
        term = (squares[i + 1] - squares[i]) * doubled
        first, second = first + term, second + term * doubled
    return first / 2, second / 4


@kernel
def sum_placements(points: Points, firsts: np.ndarray, lasts: np.ndarray, out: np.ndarray) -> None:
    """For each block, the moments of its rows' placements inside it, from which DeLong's variance follows.

    A row's placement is the weight of the other class above it, ties counting half. `out[label, k, block]` is the
    sum of squared weight times placement to the power k + 1.
    """
    for b in range(len(firsts)):
        block = slice(firsts[b], lasts[b] + 1)
        out[0, 0, b], out[0, 1, b] = _placement_moments(points.tp[block], points.fp2[block])
        out[1, 0, b], out[1, 1, b] = _placement_moments(points.fp[block], points.tp2[block])


@kernel
def fill_placements(points: Points, leads: np.ndarray, offset: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """`out[2 * entry + label]`: the placement of a step's rows, plus `offset[label, group]`, times `scale` likewise."""
    for g in range(len(leads) - 1):
        tp, fp, values = points.tp[leads[g] :], points.fp[leads[g] :], out[2 * leads[g] + 2 :]
        offsets, scales = (offset[0, g], offset[1, g]), (scale[0, g], scale[1, g])
        for i in range(leads[g + 1] - leads[g] - 1):
            values[2 * i] = ((tp[i] + tp[i + 1]) * 0.5 + offsets[0]) * scales[0]
            values[2 * i + 1] = ((fp[i] + fp[i + 1]) * 0.5 + offsets[1]) * scales[1]


@kernel
def fill_by_block(
    points: Points,
    leads: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    offset: np.ndarray,
    slope: np.ndarray,
    scores: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """`out[2 * entry + label]`: `offset[label, block]`, plus `slope[label, block]` times the rows' placement.

    The steps' `scores`, if given, take the place of the placements. A group's blocks begin at its entry of `starts`,
    and end with the steps that have these `keys`.
    """
    key, tp, fp = points.key, points.tp, points.fp
    for g in range(len(groups)):
        block, last = starts[groups[g]], starts[groups[g] + 1] - 1
        for entry in range(leads[g] + 1, leads[g + 1]):
            while block < last and keys[block] < key[entry]:
                block += 1
            if scores is None:
                of_negatives, of_positives = (tp[entry - 1] + tp[entry]) * 0.5, (fp[entry - 1] + fp[entry]) * 0.5
            else:
                of_negatives = of_positives = scores[entry]
            out[2 * entry] = offset[0, block] + slope[0, block] * of_negatives
            out[2 * entry + 1] = offset[1, block] + slope[1, block] * of_positives


@part
def _fill_precisions(tp: np.ndarray, fp: np.ndarray, precisions: np.ndarray) -> None:
    """The precision at each of some steps, which are led by one more entry."""
    for i in range(len(tp) - 1):
        precisions[i] = tp[i + 1] / (tp[i + 1] + fp[i + 1])


@part
def _fill_gradients(
    tp: np.ndarray, fp: np.ndarray, precisions: np.ndarray, down: float, up: float, out: np.ndarray
) -> tuple[float, float]:
    """`out[label, step]`: the derivative of the sum of the positives' precisions by the weight of a step's rows.

    A row changes the precision of its step and of each later one. `down` and `up` are what a negative and a positive
    do to the steps after these, and the results are what they do to those and these together.
    """
    steps, of_negatives, of_positives = len(tp) - 1, out[0], out[1]
    for i in range(steps):
        of_negatives[i] = (tp[i + 1] - tp[i]) / (tp[i + 1] + fp[i + 1])
    for back in range(steps):
        i = np.uint64(steps - 1 - back)
        share, precision = of_negatives[i], precisions[i]
        down, up = down - share * precision, up + share * (1 - precision)
        of_negatives[i], of_positives[i] = down, precision + up
    return down, up


@reduction
def _moments(running: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The sums of each step's increase of `running` times its value, and times that value squared."""
    first = second = 0.0
    for i in range(len(running) - 1):
        term = (running[i + 1] - running[i]) * values[i]
        first, second = first + term, second + term * values[i]
    return first, second


@kernel
def sum_precisions(points: Points, firsts: np.ndarray, lasts: np.ndarray, out: np.ndarray, moments: np.ndarray) -> None:
    """For each block, the sum of its positives' precisions, and what the variance of average precision needs.

    A row's gradient is the derivative of its block's sum by the row's weight. Unless `moments` is empty,
    `moments[label, 0, block]` is the gradient of a row above the block, and `moments[label, k, block]` the sum of
    squared weight times gradient to the power k.
    """
    precisions, gradients = scratch(TILE, np.float64), scratch((2, TILE), np.float64)
    for b in range(len(firsts)):
        total = down = up = 0.0
        for k in range(3 if moments.size else 0):
            moments[0, k, b] = moments[1, k, b] = 0
        for last in range(lasts[b], firsts[b], -TILE):
            tile = slice(max(last - TILE, firsts[b]), last + 1)
            _fill_precisions(points.tp[tile], points.fp[tile], precisions)
            total += _moments(points.tp[tile], precisions)[0]
            if moments.size:
                down, up = _fill_gradients(points.tp[tile], points.fp[tile], precisions, down, up, gradients)
                moments[0, 0, b], moments[1, 0, b] = down, up
                for label in range(2):
                    first, second = _moments(points.tp2[tile] if label else points.fp2[tile], gradients[label])
                    moments[label, 1, b] += first
                    moments[label, 2, b] += second
        out[b] = total


@kernel
def fill_gradients(points: Points, leads: np.ndarray, offset: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """As `fill_placements`, for the gradients of `sum_precisions` with each group's steps as one block."""
    precisions, gradients = scratch(TILE, np.float64), scratch((2, TILE), np.float64)
    for g in range(len(leads) - 1):
        down, up, scales = offset[0, g], offset[1, g], (scale[0, g], scale[1, g])
        for last in range(leads[g + 1] - 1, leads[g], -TILE):
            first = max(last - TILE, leads[g])
            tp, fp, values = points.tp[first : last + 1], points.fp[first : last + 1], out[2 * first + 2 :]
            _fill_precisions(tp, fp, precisions)
            down, up = _fill_gradients(tp, fp, precisions, down, up, gradients)
            for i in range(last - first):
                values[2 * i], values[2 * i + 1] = gradients[0, i] * scales[0], gradients[1, i] * scales[1]


@reduction
def _sum_of_scores(scores: np.ndarray, tp: np.ndarray, fp: np.ndarray) -> float:
    total = 0.0
    for i in range(len(tp) - 1):
        total += np.float64(scores[i + 1]) * ((tp[i + 1] - tp[i]) + (fp[i + 1] - fp[i]))
    return total


@kernel
def sum_scores(
    scores: np.ndarray, tp: np.ndarray, fp: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, out: np.ndarray
) -> None:
    """For each block, the sum of its rows' scores, from each entry's."""
    for b in range(len(firsts)):
        block = slice(firsts[b], lasts[b] + 1)
        out[b] = _sum_of_scores(scores[block], tp[block], fp[block])
