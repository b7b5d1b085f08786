"""Ranks rows by their scores: in one kernel call if they are few, and otherwise with the engine."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.engine import ranking
from fastroc.engine.steps import MOST_ROWS, Ranking, RankingSpec, StepMerging
from fastroc.errors import InputError
from fastroc.kernels.codes import narrow
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order, order_of
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import Points, rank_at_once
from fastroc.metrics.arrays import in_working_type, missing_value_error, rescaled, span_of
from fastroc.threads import usable_cores

FEW_ROWS = 2**15  # this many rows fit the CPU's cache, so the engine's threads would cost more than they save

_INT64 = np.dtype(np.int64)
_BOOL = np.dtype(bool)
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class ScoredRows(NamedTuple):
    """The rows to rank. Each group, such as a column of a matrix, is ranked separately. Scores may still hold NaN."""

    positive: np.ndarray  # read-only uint8
    scores: np.ndarray
    weight: np.ndarray | None = None
    group: np.ndarray | None = None  # int32
    groups: int = 1

    @property
    def are_few(self) -> bool:
        return self.weight is None and self.group is None and len(self.scores) <= FEW_ROWS


def plain_positives(y_true: ArrayLike, y_score: ArrayLike) -> np.ndarray | None:
    """A short cut past the checks for the commonest call: short NumPy vectors of 0 and 1, and of float scores.

    Returns the labels as read-only uint8. For any other input, or if a class is absent, it returns None.
    """
    if type(y_true) is not np.ndarray or type(y_score) is not np.ndarray or y_true.ndim != 1:
        return None
    rows = len(y_true)
    if y_score.shape != (rows,) or y_score.dtype not in _FLOATS or not 0 < rows <= FEW_ROWS:
        return None
    if y_true.dtype == _INT64:
        positive = np.empty(rows, np.uint8)
        if narrow(frozen(y_true), positive) != (0, 1):
            return None
    elif y_true.dtype == _BOOL and 0 < np.count_nonzero(y_true) < rows:
        positive = y_true.astype(np.uint8)
    else:
        return None
    positive.setflags(write=False)
    return positive


def rank_few(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Rank up to `FEW_ROWS` unweighted rows, whose scores are in a working type. Refuses NaN.

    Returns `(curve, last, wins)`. The rows of `curve` are the sort key and the cumulative `tp` and `fp`, for each
    distinct score from the highest down, in columns 1 to `last`. Column 0 is the origin. `wins` is twice the
    Mann-Whitney U, so that a tie counts 1.
    """
    order, curve = order_of(scores.dtype), np.empty((3, len(scores) + 1), np.int64)
    entries, wins = rank_at_once(order.bits(scores), positive, order.floating, order.flip, curve)
    if order.floating:  # the keys of NaN lie beyond those of the infinities, so two looks replace a pass
        first, last = _infinite_keys(order)
        if curve.item(0, 1) % 2**64 < first or curve.item(0, entries - 1) % 2**64 > last:
            raise missing_value_error("y_score", np.isnan(scores))
    return curve, entries - 1, wins


@functools.cache
def _infinite_keys(order: Order) -> list[int]:
    return order.keys(order.bits(np.array([np.inf, -np.inf]))).tolist()


def points_of(curve: np.ndarray, last: int) -> Points:
    """The `curve` that `rank_few` returned, as `Points`."""
    tp, fp = curve[1, : last + 1], curve[2, : last + 1]
    return Points(curve[0, : last + 1].view(np.uint64), tp, fp, tp, fp)


class Ranked(NamedTuple):
    """A ranking, with what turns its keys back into scores and its sums into the caller's weights."""

    ranking: Ranking
    order: Order
    exponent: int  # the weights were divided by 2**exponent


def rank(rows: ScoredRows, merging: StepMerging | None = None) -> Ranked:
    """Rank the rows with the engine, leaving out those that weigh zero. Refuses NaN."""
    positive, scores, weight, group, groups = rows
    if len(scores) > MOST_ROWS:
        raise InputError(f"At most {MOST_ROWS:,} scores can be ranked here. fastroc.evaluate has no such limit.")
    scores, exponent = in_working_type(scores), 0
    order = order_of(scores.dtype)
    if order.floating:
        span_of(scores, "y_score")
    if weight is not None:
        weight, exponent = rescaled(weight)
        if not weight.all():
            kept = np.flatnonzero(weight > 0)
            positive, scores, weight = positive[kept], scores[kept], weight[kept]
            group = None if group is None else group[kept]
    scored = Scored(order.bits(scores), positive, group, weight)
    spec = RankingSpec(order, groups, squares=False, merging=merging)
    return Ranked(ranking.rank(ranking.pieces_of(scored), spec, usable_cores()), order, exponent)
