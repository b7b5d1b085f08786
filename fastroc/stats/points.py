"""Operating points: places on the ROC curve that are found anew in each group, such as a false-positive rate of 1%."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastroc.stats import formulas
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.cutoffs import SLACK, Rule
from fastroc.stats.formulas import OfCounts

WINDOW = 1.95  # standard errors to each side of a point, between which the curve's direction is taken
LADDER = np.sin(np.linspace(0, np.pi / 2, 25)) ** 2  # shares of the positives, equally many standard errors apart


class Place(NamedTuple):
    """Where a point lies in each group."""

    flagged: np.ndarray  # the share of each block that lies above it
    counts: np.ndarray  # tp, fp, fn and tn there, by group; NaN where the point cannot be reached


def _place(blocks: Blocks, flagged: np.ndarray, reached: np.ndarray | bool = True) -> Place:
    counts = np.concatenate([blocks.total(blocks.weight[::-1] * share) for share in (flagged, 1 - flagged)])
    return Place(flagged, np.where(reached, counts, np.nan))


def _flagged_up_to(blocks: Blocks, along: tuple[int, int], target: np.ndarray, last: bool) -> np.ndarray:
    """The share of each block above the first, or the `last`, place where so many negatives and positives are."""
    width, above = np.dot(along, blocks.weight), np.dot(along, blocks.above)
    room, slack = target[blocks.group] - above, SLACK * target[blocks.group]
    if last:
        return np.where(room >= width - slack, 1, np.where(room <= slack, 0, room / width))
    return np.where(room <= slack, 0, np.where(room >= width - slack, 1, room / width))


@dataclass(frozen=True)
class Point(ABC):
    text: str = field(compare=False)

    @property
    def resolution(self) -> Resolution:
        return Resolution(points=frozenset([self]))

    def place(self, blocks: Blocks) -> Place:
        blocks.require(self in blocks.resolution.points, f"the point {self.text}")
        if self not in blocks.derived:
            blocks.derived[self] = self._locate(blocks)
        return blocks.derived[self]

    def held_in_place(self, formula: OfCounts, blocks: Blocks) -> OfCounts:
        """The formula as a function of the counts at the point's cut-off, if the point is then found anew.

        A change of those counts moves the point along the curve, until its own condition holds again.
        """
        return formula

    def plausible(self, blocks: Blocks) -> np.ndarray | None:
        """(count, place, group): two places where the true point may lie, if sliding might not get so far."""
        return None

    def marks(self, totals: np.ndarray, squares: np.ndarray | None, exponent: int) -> "Marks | None":
        """Where a sweep must cut, from the weights and squared weights by (label, group)."""
        return None

    def rule(self, exponent: int) -> Rule | None:
        """The rule that chooses the observed score that matches this point."""
        return None

    def rows_at_stake(self, blocks: Blocks) -> np.ndarray | None:
        """The effective rows of the class that pins the point down, on its smaller side. None if no class does."""
        return None

    @abstractmethod
    def _locate(self, blocks: Blocks) -> Place: ...


class Marks(NamedTuple):
    """Rising amounts of the negatives, the positives or both, in each group. The step that reaches one is a block."""

    along: tuple[int, int]
    amounts: np.ndarray  # (group, mark)
    exact: int | None = None  # the mark of the point itself, whose step must be a single score


@dataclass(frozen=True)
class _Sliding:
    """Implements `Point.held_in_place`, for a condition that is linear in the four counts."""

    formula: OfCounts
    condition: tuple[float, float, float, float]
    counts: np.ndarray  # where the condition holds
    direction: np.ndarray  # (2, group): of the curve there, as changes of tp and fp

    def __call__(self, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
        (of_tp, of_fp, of_fn, of_tn), (hits, alarms), at_point = self.condition, self.direction, self.counts
        excess = sum(
            c * (now - before) for c, now, before in zip(self.condition, (tp, fp, fn, tn), at_point, strict=True)
        )
        pace = (of_tp - of_fn) * hits + (of_fp - of_tn) * alarms
        distance = -excess * np.where(pace != 0, 1 / pace, 0)
        if not np.iscomplexobj(distance):  # a derivative does not run into the curve's ends
            distance = np.fmin(np.fmax(distance, np.fmax(-tp / hits, -fp / alarms)), np.fmin(fn / hits, tn / alarms))
        return self.formula(tp + distance * hits, fp + distance * alarms, fn - distance * hits, tn - distance * alarms)


@dataclass(frozen=True)
class Along(Point):
    """The place with a given share, or amount, of the negatives, of the positives or of both above it.

    Inside tied scores it is interpolated. Where several places qualify, it is the best.
    """

    along: tuple[int, int]  # 1 for the negatives, and for the positives, if they count
    share: float | None = None
    amount: float | None = None

    def marks(self, totals: np.ndarray, squares: np.ndarray | None, exponent: int) -> Marks:
        target = self._target(totals, exponent)
        exact = target * (1 + SLACK) + 1e-300 if self._takes_last else target * (1 - SLACK)
        if squares is None:
            return Marks(self.along, exact[:, None], 0)
        before, after = self._window(totals, squares, target)
        return Marks(self.along, np.stack([np.minimum(before, exact), exact, np.maximum(after, exact)], axis=1), 1)

    def held_in_place(self, formula: OfCounts, blocks: Blocks) -> OfCounts:
        window = self._window(blocks.totals, blocks.squares, self._target(blocks.totals, blocks.exponent))
        before, after = (blocks.total(blocks.weight * _flagged_up_to(blocks, self.along, end, False)) for end in window)
        (negatives, positives), share = self.along, self.share or 0
        condition = positives * (1 - share), negatives * (1 - share), -positives * share, -negatives * share
        return _Sliding(formula, condition, self.place(blocks).counts, (after - before)[::-1])

    def rule(self, exponent: int) -> Rule:
        flagged = formulas.Total((formulas.TP, formulas.FP))
        if self.share is None:
            return Rule(self.text, flagged, most_flagged=math.ldexp(self.amount or 0, -exponent))
        if self.along == (1, 1):
            return Rule(self.text, flagged, top=self.share)
        if self.along == (1, 0):
            return Rule(self.text, formulas.sensitivity, held=formulas.specificity, bound=1 - self.share)
        return Rule(self.text, formulas.specificity, held=formulas.sensitivity, bound=self.share)

    def rows_at_stake(self, blocks: Blocks) -> np.ndarray | None:
        if self.share is None or self.along == (1, 1):
            return None
        return min(self.share, 1 - self.share) * blocks.sizes[self.along.index(1)]

    @property
    def _takes_last(self) -> bool:
        """At a given number of negatives the last place has the most positives; else the first is the best."""
        return self.along == (1, 0)

    def _target(self, totals: np.ndarray, exponent: int) -> np.ndarray:
        if self.share is None:
            return np.full(totals.shape[1], math.ldexp(self.amount or 0, -exponent))
        return self.share * np.dot(self.along, totals)

    def _window(self, totals: np.ndarray, squares: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = np.dot(self.along, totals)
        unit = np.dot(self.along, squares) / total
        reach = np.nan_to_num(WINDOW * np.sqrt(unit * (target * (1 - target / total) + unit)))
        return np.maximum(target - reach, 0), target + reach

    def _locate(self, blocks: Blocks) -> Place:
        target, total = self._target(blocks.totals, blocks.exponent), np.dot(self.along, blocks.totals)
        flagged = _flagged_up_to(blocks, self.along, target, self._takes_last)
        return _place(blocks, flagged, (total > 0) & (target <= total * (1 + SLACK)))


@dataclass(frozen=True)
class AtPrecision(Point):
    """The cut-off with the most recall that meets a precision."""

    precision: float

    @property
    def resolution(self) -> Resolution:
        return Resolution(rules=frozenset([self.rule(0)]), points=frozenset([self]))

    def rule(self, exponent: int) -> Rule:
        return Rule(self.text, formulas.sensitivity, held=formulas.precision, bound=self.precision)

    def marks(self, totals: np.ndarray, squares: np.ndarray | None, exponent: int) -> Marks | None:
        return None if squares is None else Marks((0, 1), totals[1, :, None] * LADDER[1:] * (1 - SLACK))

    def held_in_place(self, formula: OfCounts, blocks: Blocks) -> OfCounts:
        (before, _, _, after), wanted = self._rungs(blocks), self.precision
        binds = (1 - wanted) * after[0] < wanted * after[1]
        return _Sliding(
            formula, (1 - wanted, -wanted, 0, 0), self.place(blocks).counts, np.where(binds, after - before, 0)
        )

    def plausible(self, blocks: Blocks) -> np.ndarray:
        above = self._rungs(blocks)[1:3].swapaxes(0, 1)
        return np.concatenate([above, blocks.totals[::-1, None] - above])

    def rows_at_stake(self, blocks: Blocks) -> np.ndarray:
        """Where hardly a positive is left below, the point is just the last one found, and not set by the precision."""
        return self.place(blocks).counts[2] * blocks.totals[1] / blocks.squares[1]

    def _rungs(self, blocks: Blocks) -> np.ndarray:
        """(rung, tp or fp, group): four places among the ladder's, around the point.

        They are the last that surely meets the precision, the first and the last that may be the true point, and the
        first that surely is past it.
        """
        if (self, "rungs") in blocks.derived:
            return blocks.derived[self, "rungs"]
        point, wanted, unit = (
            self.place(blocks).counts[:2],
            self.precision,
            np.nan_to_num(blocks.squares / blocks.totals),
        )
        before, first, last, after = 0 * point, 0 * point, point, point
        follows_sure, may_meet = np.False_, np.True_
        for share in LADDER[1:]:
            tp, fp = rung = blocks.total(
                blocks.weight[::-1] * _flagged_up_to(blocks, (0, 1), share * blocks.totals[1], False)
            )
            surplus = (1 - wanted) * tp - wanted * fp
            luck = WINDOW * np.sqrt((tp + fp) * wanted * (1 - wanted) * ((1 - wanted) * unit[1] + wanted * unit[0]))
            sure = (tp < point[0]) & (surplus >= luck)
            before, after = np.where(sure, rung, before), np.where(may_meet, rung, after)
            first = np.where(sure, point, np.where(follows_sure & (tp < point[0]), rung, first))
            last = np.where((tp > point[0]) & (surplus >= -luck), rung, last)
            follows_sure, may_meet = sure, (tp <= point[0]) | (surplus >= -luck)
        rungs = blocks.derived[self, "rungs"] = np.array([before, first, last, after])
        return rungs

    def _locate(self, blocks: Blocks) -> Place:
        block, counts = self.rule(0).choose(blocks)
        return _place(blocks, (np.arange(len(blocks.group)) <= block[blocks.group]) * 1.0, ~np.isnan(counts[0]))


@dataclass(frozen=True)
class AtCutoff(Point):
    """A given cut-off."""

    cutoff: float

    @property
    def resolution(self) -> Resolution:
        return Resolution(cutoffs=frozenset([self.cutoff]), points=frozenset([self]))

    def _locate(self, blocks: Blocks) -> Place:
        last = blocks.order.last_keys([self.cutoff])
        return _place(blocks, (blocks.key <= last[0]) * 1.0 if len(last) else np.zeros(len(blocks.key)))


@dataclass(frozen=True)
class AtPoint:
    """A formula of the four counts at a point, as a formula of blocks."""

    of_counts: OfCounts
    point: Point

    def __call__(self, blocks: Blocks) -> np.ndarray:
        return self.of_counts(*self.point.place(blocks).counts)

    def held_in_place(self, blocks: Blocks) -> OfCounts:
        if self not in blocks.derived:
            blocks.derived[self] = self.point.held_in_place(self.of_counts, blocks)
        return blocks.derived[self]
