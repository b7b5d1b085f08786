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

FINE = 48  # a block holds at most this fraction of a class's rows between it and the nearer end of the ranking
RUNS_PER_DEVIATION = 4  # candidate cut-offs kept for each standard deviation of a rate
MOST_RUNS = 2**18
ALL = 1 - 1e-12  # of a class, short of what summed weights may round away
NO_MARKS = np.empty(0)
BIN_ENDS = np.arange(1, BINS) / BINS


@functools.lru_cache(maxsize=8)
def tail_shares(rows: int, fine: int) -> np.ndarray:
    """Shares of a class, each `1 / fine` further from the nearer end than the last, down to single rows."""
    first = min(fine / rows, 0.5)
    half = np.geomspace(first, 0.5, int(np.log(0.5 / first) / np.log1p(1 / fine)) + 2)
    half = np.concatenate([np.arange(1, fine) * first / fine, half])
    return np.concatenate([half, np.minimum(1 - half[::-1], ALL), [ALL]])


@functools.lru_cache(maxsize=2)
def run_shares(rows: int) -> np.ndarray:
    """Shares that lie equally many standard deviations apart."""
    return np.sin(np.linspace(0, np.pi / 2, min(int(RUNS_PER_DEVIATION * np.pi * rows**0.5), MOST_RUNS))) ** 2


def _listed(cuts: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = np.empty((3, np.count_nonzero(cuts)), np.int64)
    blocks = kernels.list_blocks(cuts, steps.leads, steps.groups, found)
    return found[0, :blocks], found[1, :blocks], found[2, :blocks]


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
        runs = run_shares(self.rows) if self.rows and self.rules else NO_MARKS
        return Marks(of_classes, BIN_ENDS if self.bins else NO_MARKS, np.array(sorted(self.limits), float), runs)

    def _cut(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's leading entry, its last entry, and its group."""
        (_, tp, fp, _, _), leads = steps.points, steps.leads
        if not (self.rows or self.bins or self.limits or self.rules):
            return leads[:-1].copy(), leads[1:] - 1, steps.groups.astype(np.intp)
        if self.rows and steps.few and len(tp) <= FEW_SCORES + 1:
            return np.arange(len(tp) - 1), np.arange(1, len(tp)), np.zeros(len(tp) - 1, np.intp)
        cuts = np.zeros(len(tp) // 8 * 8 + 8, bool)
        kernels.cut_at_marks(tp, fp, leads, steps.totals, self._marks, cuts)
        blocks = _listed(cuts, steps)
        for rule in self.rules:
            self._cut_at_best(rule, steps, blocks, cuts)
        return _listed(cuts, steps) if self.rules else blocks

    def _cut_at_best(self, rule: Rule, steps: Steps, blocks: tuple[np.ndarray, ...], cuts: np.ndarray) -> None:
        """Cut after the rule's best step in each group. Only blocks that might hold it are looked into."""
        (_, tp, fp, _, _), (firsts, lasts, group) = steps.points, blocks
        part = steps.groups.searchsorted(group)

        def counts(of_tp: np.ndarray, of_fp: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, ...]:
            (negatives, positives), hit, false = steps.totals[part].T, tp[of_tp].astype(float), fp[of_fp].astype(float)
            return hit, false, positives - hit, negatives - false

        # Every rule rises or falls with tp and with fp, so it is best at a corner of the box that a block spans.
        corners = counts(np.array([firsts + 1, lasts] * 2), np.array([firsts + 1] * 2 + [lasts] * 2), part)
        gain, meets = np.fmax.reduce(rule.gain(*corners)), np.any(np.atleast_2d(rule.meets(*corners)), axis=0)
        known = np.maximum.reduceat(
            rule.worth(*(own[-1] for own in corners)), part.searchsorted(range(len(steps.groups)))
        )
        open_ = np.flatnonzero(meets & (gain >= known[part]))
        if len(open_):
            sizes = (lasts - firsts)[open_]
            entries = np.arange(sizes.sum()) + (lasts[open_] + 1 - sizes.cumsum()).repeat(sizes)
            part = part[open_].repeat(sizes)
            inside = counts(entries, entries, part)
            starts = np.flatnonzero(np.diff(part, prepend=-1, append=-1))
            kernels.best_of_runs(rule.worth(*inside), *inside[:2], starts, best := np.empty(len(starts) - 1, np.int64))
            cuts[entries[best]] = True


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
