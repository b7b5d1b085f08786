"""What is taken from each stretch of a ranking's steps: its blocks, and its rows' influences."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.kernels import cuts as kernels
from fastroc.kernels import sweep
from fastroc.kernels.cuts import Marks
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import FEW_SCORES, Points, Steps
from fastroc.stats.blocks import BINS, Blocks
from fastroc.stats.cutoffs import Rule

FINE = 64  # a block holds at most this fraction of a class's rows between it and the nearer end of the ranking
RUNS_PER_DEVIATION = 8  # candidate cut-offs kept for each standard deviation of a rate
MOST_RUNS = 2**17
NO_MARKS = np.empty(0)
BIN_ENDS = np.arange(1, BINS) / BINS


@functools.lru_cache(maxsize=8)
def tail_shares(rows: int, fine: int) -> np.ndarray:
    """Shares of a class, each `1 / fine` further from the nearer end than the last, down to single rows."""
    first = min(fine / rows, 0.5)
    half = np.geomspace(first, 0.5, int(np.log(0.5 / first) / np.log1p(1 / fine)) + 2)
    half = np.concatenate([np.arange(1, fine) * first / fine, half])
    return np.concatenate([half, 1 - half[::-1], [1]])


@functools.lru_cache(maxsize=2)
def _run_shares(rows: int) -> np.ndarray:
    """Shares that lie equally many standard deviations apart."""
    return np.sin(np.linspace(0, np.pi / 2, min(int(RUNS_PER_DEVIATION * np.pi * rows**0.5), MOST_RUNS))) ** 2


def _weighed(steps: Steps, weights: tuple[float, float] | None) -> Steps:
    """The steps with a weight for the negatives and one for the positives."""
    if weights is None:
        return steps
    (key, tp, fp, tp2, fp2), (negative, positive) = steps.points, weights
    points = Points(key, tp * positive, fp * negative, tp2 * positive**2, fp2 * negative**2)
    return steps._replace(points=points, totals=steps.totals * weights)


@dataclass(frozen=True)
class Summary:
    """A view that cuts steps into blocks where the metrics need them cut, and takes the sums that they need."""

    groups: int
    order: Order
    weights: tuple[float, float] | None = None
    rows: int = 0  # of the log, to keep its curve in fine blocks; only for one group
    fine: int = FINE
    placements: bool = False
    precisions: bool = False
    pulls: bool = False
    scores: bool = False
    bins: bool = False
    limits: tuple[float, ...] = ()  # false-positive rates
    rules: tuple[Rule, ...] = ()

    @np.errstate(all="ignore")
    def __call__(self, steps: Steps) -> Blocks:
        steps = _weighed(steps, self.weights)
        points, (firsts, lasts, group) = steps.points, self._cut(steps)
        sums = np.empty((6, len(group)))
        sweep.sum_blocks(points, firsts, lasts, sums)
        blocks = Blocks(self.groups, group, points.key[lasts], lasts - firsts == 1, sums[:2], sums[2:4], sums[4:])
        if self.placements:
            blocks.placements = np.empty((2, 2, len(group)))
            sweep.sum_placements(points, firsts, lasts, blocks.placements)
        if self.precisions:
            blocks.precision, pulls = np.empty(len(group)), np.empty((2, 3, len(group) * self.pulls))
            sweep.sum_precisions(points, firsts, lasts, blocks.precision, pulls, np.empty((2, 0)))
            blocks.pulls = pulls if self.pulls else None
        if self.scores:
            blocks.score = np.empty(len(group))
            scores = self.order.scores(points.key).astype(float, copy=False)
            sweep.sum_scores(scores, points.tp, points.fp, firsts, lasts, blocks.score)
        return blocks

    @functools.cached_property
    def _marks(self) -> Marks:
        of_classes = tail_shares(self.rows, self.fine) if self.rows else NO_MARKS
        return Marks(of_classes, BIN_ENDS if self.bins else NO_MARKS, np.array(sorted(self.limits), float))

    def _cut(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's leading entry, its last entry, and its group."""
        (_, tp, fp, _, _), leads = steps.points, steps.leads
        if not (self.rows or self.bins or self.limits or self.rules):
            return leads[:-1].copy(), leads[1:] - 1, steps.groups.astype(np.intp)
        if self.rows and steps.few and len(tp) <= FEW_SCORES + 1:
            return np.arange(len(tp) - 1), np.arange(1, len(tp)), np.zeros(len(tp) - 1, np.intp)
        cuts = np.zeros(len(tp) // 8 * 8 + 8, bool)
        kernels.cut_at_marks(tp, fp, leads, steps.totals, self._marks, cuts)
        if self.rules:
            self._cut_at_best(steps, cuts)
        found = np.empty((3, np.count_nonzero(cuts)), np.int64)
        blocks = kernels.list_blocks(cuts, leads, steps.groups, found)
        return found[0, :blocks], found[1, :blocks], found[2, :blocks]

    def _cut_at_best(self, steps: Steps, cuts: np.ndarray) -> None:
        """Cut after each rule's best step in each group or, for the bootstrap to choose from, in many short runs."""
        tp, fp, starts = steps.points.tp.astype(float), steps.points.fp.astype(float), steps.leads
        negatives, positives = steps.totals[0] if len(starts) == 2 else steps.totals.T.repeat(np.diff(starts), axis=1)
        if self.rows:
            shares = _run_shares(self.rows)
            ends = [
                values.searchsorted(total * shares[slice(*shares.searchsorted(values[[0, -1]] / total))])
                for values, total in ((tp, positives), (fp, negatives))
            ]
            starts = np.unique(np.concatenate([starts, *ends]))
        best = np.empty(len(starts) - 1, np.int64)
        for rule in self.rules:
            worth = rule.worth(tp, fp, positives - tp, negatives - fp)
            worth[steps.leads[:-1]] = -np.inf
            kernels.best_of_runs(worth, tp, fp, starts, best)
            cuts[best] = True


class Centre(NamedTuple):
    """What turns the local values of a stretch into influences: see `blocks.Linear`."""

    precision: bool  # of average precision, else of the AUC
    offset: np.ndarray  # (label, group): of the group's last block, or for the AUC of its first
    scale: np.ndarray
    cut_short: dict[tuple[int, int], np.ndarray]  # the offsets of blocks that end a stretch, by group and key


@dataclass(frozen=True)
class Influences:
    """A view that gives each step's rows their influence on some metrics, once the whole ranking is known."""

    centres: tuple[Centre, ...]
    weights: tuple[float, float] | None = None

    @np.errstate(all="ignore")
    def __call__(self, steps: Steps) -> list[np.ndarray]:
        points, leads, groups = _weighed(steps, self.weights).points, steps.leads, steps.groups
        sizes, found = np.diff(leads), []
        for centre in self.centres:
            local, offset = np.zeros((2, leads[-1])), centre.offset[:, groups]
            if centre.precision:
                sums, pulls = np.empty(len(groups)), np.empty((2, 3, len(groups)))
                sweep.sum_precisions(points, leads[:-1], leads[1:] - 1, sums, pulls, local)
                offset[:, -1] = centre.cut_short[int(groups[-1]), int(points.key[-1])]
            else:
                for side, other in zip(local, (points.tp, points.fp), strict=True):
                    np.add(other[1:], other[:-1], out=side[1:])
                local *= 0.5
            scale = centre.scale[:, groups]
            local += offset if len(groups) == 1 else offset.repeat(sizes, axis=1)
            local *= scale if len(groups) == 1 else scale.repeat(sizes, axis=1)
            found.append(local)
        return found
