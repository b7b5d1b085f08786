"""Rows put in the order of their scores: by one kernel call if they are few, else by the engine."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastroc.engine import ranking
from fastroc.engine.steps import MOST_ROWS, Merging, Ranking, RankingSpec
from fastroc.errors import InputError
from fastroc.kernels.codes import narrow
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order, order_of
from fastroc.kernels.ranges import Scored
from fastroc.kernels.sweep import Points, rank_at_once
from fastroc.metrics.arrays import missing, rescaled, span_of, working
from fastroc.threads import usable_cores

FEW_ROWS = 2**15  # up to here, rows and steps fit the cache, and ranges and threads cost more than they save

_INT64 = np.dtype(np.int64)
_BOOL = np.dtype(bool)
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Rows(NamedTuple):
    """What a ranking is made from. The scores have not been checked for NaN."""

    positive: np.ndarray  # read-only uint8
    scores: np.ndarray
    weight: np.ndarray | None = None
    group: np.ndarray | None = None  # int32
    groups: int = 1

    @property
    def are_few(self) -> bool:
        return self.weight is None and self.group is None and len(self.scores) <= FEW_ROWS


def plain_positives(y_true: Any, y_score: Any) -> np.ndarray | None:
    """A short cut past the checks for the commonest call: a few labels of both 0 and 1, and as many float scores."""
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
    """The results of `rank_at_once` on scores in a working type: its array, the last entry, and twice the wins."""
    order, out = order_of(scores.dtype), np.empty((3, len(scores) + 1), np.int64)
    entries, wins = rank_at_once(order.bits(scores), positive, order.floating, order.flip, out)
    if order.floating:  # the keys of NaN lie beyond those of the infinities, so two looks replace a pass
        first, last = _infinite_keys(order)
        if out.item(0, 1) % 2**64 < first or out.item(0, entries - 1) % 2**64 > last:
            raise missing("y_score", np.isnan(scores))
    return out, entries - 1, wins


@functools.cache
def _infinite_keys(order: Order) -> list[int]:
    return order.keys(order.bits(np.array([np.inf, -np.inf]))).tolist()


def points_of(out: np.ndarray, last: int) -> Points:
    """The points in an array from `rank_few`."""
    tp, fp = out[1, : last + 1], out[2, : last + 1]
    return Points(out[0, : last + 1].view(np.uint64), tp, fp, tp, fp)


def rank(rows: Rows, merging: Merging | None = None) -> tuple[Ranking, Order, int]:
    """The ranking of the rows that weigh anything, its order, and the power of two that their weights lost."""
    positive, scores, weight, group, groups = rows
    if len(scores) > MOST_ROWS:
        raise InputError(f"At most {MOST_ROWS:,} scores can be ranked here. fastroc.evaluate has no such limit.")
    scores, exponent = working(scores), 0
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
    return ranking.rank(ranking.pieces_of(scored), spec, usable_cores()), order, exponent
