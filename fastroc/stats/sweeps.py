"""The first sweep of a ranking, which cuts its steps into blocks and takes their sums."""

import bisect
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.engine.lookup import RARE_SHARE
from fastroc.engine.steps import StepMerging
from fastroc.kernels import cuts as kernels
from fastroc.kernels import moments, sweep
from fastroc.kernels.compiler import frozen
from fastroc.kernels.cuts import Marks
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import FEW_SCORES, Points, Steps
from fastroc.stats.blocks import BINS, Blocks, Resolution
from fastroc.stats.cutoffs import SIDES, Rule
from fastroc.stats.points import AtCutoff
from fastroc.stats.points import Marks as PointMarks

FINE = 48  # a block holds at most this fraction of a class's rows between it and the nearer end of the ranking
RUNS_PER_DEVIATION = 4  # candidate cut-offs kept for each standard deviation of a rate
MOST_RUNS = 2**18
ALL = 1 - 1e-12  # of a class, short of what summed weights may round away
LEAST_MERGED_ROWS = 2**15  # a shorter log is sorted in no time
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


def common_label(
    resolution: Resolution, rows: tuple[int, int], groups: int, chooses_cutoff: bool = False
) -> int | None:
    """The label whose runs of steps may be merged without changing a metric, if the other is rare enough to gain.

    `rows` are the negatives and the positives. This depends on the log alone, and never on how it is ranked.
    """
    common = int(rows[1] > rows[0])
    if sum(rows) < LEAST_MERGED_ROWS or rows[1 - common] > RARE_SHARE * sum(rows):
        return None
    # The largest gap between the rates lies at the end of a run. Other points must be sought in the one group.
    other_rules = chooses_cutoff or not resolution.rules <= set(SIDES)
    sought = resolution.bins or resolution.limits or any(not isinstance(point, AtCutoff) for point in resolution.points)
    if resolution.chosen or (groups > 1 and (other_rules or sought)):
        return None
    # Within a run of positives, precision changes and a cut-off is chosen. One of negatives matters only to `top`.
    if common == 1 and (other_rules or "precisions" in resolution.sums):
        return None
    return None if any(rule.top is not None for rule in resolution.rules) else common


@functools.lru_cache(maxsize=8)
def _sorted_keys(order: Order, cutoffs: frozenset[float]) -> np.ndarray:
    return frozen(np.sort(order.last_keys(cutoffs)))


def _listed(cuts: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    listed = np.empty((3, np.count_nonzero(cuts)), np.int64)
    blocks = kernels.list_blocks(cuts, steps.leads, steps.groups, listed)
    return listed[0, :blocks], listed[1, :blocks], listed[2, :blocks]


class ClassWeights(NamedTuple):
    """A weight for all negatives and one for all positives. These apply to the steps, so that rows carry none."""

    negative: float
    positive: float


def weighed(steps: Steps, weights: ClassWeights | None) -> Steps:
    if weights is None:
        return steps
    (key, tp, fp, tp2, fp2), (negative, positive) = steps.points, weights
    points = Points(key, tp * positive, fp * negative, tp2 * positive**2, fp2 * negative**2)
    return steps._replace(points=points, totals=steps.totals * weights)


@dataclass(frozen=True)
class Summary:
    """A view that turns a stretch of steps into blocks of this resolution."""

    groups: int
    order: Order
    resolution: Resolution = Resolution()  # noqa: RUF009 (it is immutable)
    class_weights: ClassWeights | None = None
    curve_rows: int = 0  # the rows of the log, if its curve is to be kept in fine blocks; only for one group
    fine: int = FINE
    common: int | None = None  # from `common_label`. The curve is then cut at the rows of the other label only
    exponent: int = 0  # weights are in units of 2 to this power
    marks: tuple[PointMarks, ...] = ()  # of the resolution's points
    traces_points: bool = False  # whether rows will be given their influences on metrics at those

    def merging(self, rows: tuple[int, int]) -> StepMerging | None:
        """What a ranking of so many negatives and positives may merge for this view."""
        if self.common is None:
            return None
        wanted = self.resolution
        exact_points = self.groups == 1 and (wanted.rules or wanted.limits or wanted.bins or self.marks)
        needed_apart = self._needed_apart if exact_points else None
        with_scores, rows_apart = "scores" in wanted.sums, self.traces_points
        return StepMerging(self.common, rows[1 - self.common], needed_apart, with_scores, self._cutoff_keys, rows_apart)

    @np.errstate(all="ignore")
    def __call__(self, steps: Steps) -> Blocks:
        steps = weighed(steps, self.class_weights)
        points, (firsts, lasts, group) = steps.points, self._cut(steps)
        basic, wanted = np.empty((6, len(group))), self.resolution.sums
        sums: dict[str, np.ndarray] = {}
        sweep.sum_blocks(points, firsts, lasts, basic)
        if "placements" in wanted:
            sums["placements"] = np.empty((2, 2, len(group)))
            moments.sum_placements(points, firsts, lasts, sums["placements"])
        if "precisions" in wanted:
            sums["precisions"], gradients = np.empty(len(group)), np.empty((2, 3, 0))
            if "gradients" in wanted:
                gradients = sums["gradients"] = np.empty((2, 3, len(group)))
            moments.sum_precisions(points, firsts, lasts, sums["precisions"], gradients)
        if "scores" in wanted:
            sums["scores"] = np.empty(len(group))
            scores = self.order.scores(points.key) if steps.scores is None else steps.scores
            moments.sum_scores(scores, points.tp, points.fp, firsts, lasts, sums["scores"])
            if "spreads" in wanted:
                sums["spreads"] = np.empty(len(group))
                spreads = (scores * (1 - scores)).astype(scores.dtype)
                moments.sum_scores(spreads, points.tp, np.zeros_like(points.fp), firsts, lasts, sums["spreads"])
        ends = group, points.key[lasts], lasts - firsts == 1
        return Blocks(
            self.resolution,
            self.order,
            self.exponent,
            self.groups,
            *ends,
            basic[:2],
            basic[2:4],
            basic[4:],
            sums,
            common=self.common,
        )

    @functools.cached_property
    def _cutoff_keys(self) -> np.ndarray:
        return _sorted_keys(self.order, self.resolution.cutoffs)

    @functools.cached_property
    def _marks(self) -> Marks:
        _, limits, bins, *_ = self.resolution
        of_classes = tail_shares(self.curve_rows, self.fine) if self.curve_rows else NO_MARKS
        runs = run_shares(self.curve_rows) if self.curve_rows and self.resolution.candidates else NO_MARKS
        unmarked = -1 if self.common is None else self.common
        return Marks(of_classes, BIN_ENDS if bins else NO_MARKS, np.array(sorted(limits), float), runs, unmarked)

    def _needed_apart(self, steps: Steps) -> np.ndarray:
        """The entries that reach a bin's end, a limit or a point; and the first, which a rule may fall back on."""
        (_, tp, fp, _, _), (negatives, positives) = steps.points, steps.totals[0].tolist()
        of_fp, of_tp = self.class_weights or (1, 1)
        entries = {1} if self.resolution.rules and tp[0] + fp[0] == 0 else set()

        def find(running: Callable[[int], float], total: float, shares: np.ndarray) -> None:
            """Where rounding leaves a doubt about the entry that reaches a share, take both."""
            low, high = running(0), running(-1)
            for mark in (share * total * slack for share in shares.tolist() for slack in (1 - 1e-12, 1 + 1e-12)):
                if low < mark <= high:
                    entries.add(bisect.bisect_left(range(len(tp)), mark, key=running))

        def along(of_negatives: float, of_positives: float) -> Callable[[int], float]:
            return lambda at: of_negatives * of_fp * fp.item(at) + of_positives * of_tp * tp.item(at)

        find(along(1, 1), of_fp * negatives + of_tp * positives, self._marks.of_rows)
        find(fp.item, negatives, self._marks.of_negatives)
        for marks in self.marks:
            if marks.exact is not None:
                find(along(*marks.along), 1, marks.amounts[:, marks.exact])
        return np.array(sorted(entries), np.intp)

    def _cut(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's leading entry, its last entry, and its group."""
        (_, tp, fp, _, _), leads = steps.points, steps.leads
        rules, limits, bins, *_ = self.resolution
        if not (self.curve_rows or bins or limits or rules or self.marks or self.resolution.cutoffs):
            return leads[:-1].copy(), leads[1:] - 1, steps.groups.astype(np.intp)
        if self.curve_rows and steps.few and len(tp) <= FEW_SCORES + 1:
            return np.arange(len(tp) - 1), np.arange(1, len(tp)), np.zeros(len(tp) - 1, np.intp)
        cuts = np.zeros(len(tp) // 8 * 8 + 8, bool)
        kernels.cut_at_marks(tp, fp, leads, steps.totals, self._marks, cuts)
        for marks in self.marks:
            kernels.cut_at_amounts(tp, fp, leads, *marks.along, marks.amounts[steps.groups], cuts)
        if len(self._cutoff_keys):
            kernels.cut_at_keys(steps.points.key, leads, self._cutoff_keys, cuts)
        blocks = _listed(cuts, steps)
        for rule in rules:
            self._cut_at_best(rule, steps, blocks, cuts)
        return _listed(cuts, steps) if rules else blocks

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
            rule.worth(*(count[-1] for count in corners)), part.searchsorted(range(len(steps.groups)))
        )
        promising = np.flatnonzero(meets & (gain >= known[part]))
        if len(promising):
            sizes = (lasts - firsts)[promising]
            entries = np.arange(sizes.sum()) + (lasts[promising] + 1 - sizes.cumsum()).repeat(sizes)
            part = part[promising].repeat(sizes)
            inside = counts(entries, entries, part)
            starts = np.flatnonzero(np.diff(part, prepend=-1, append=-1))
            kernels.best_of_runs(rule.worth(*inside), *inside[:2], starts, best := np.empty(len(starts) - 1, np.int64))
            cuts[entries[best]] = True
