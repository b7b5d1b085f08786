"""A ranking as a few thousand blocks of consecutive steps, and the metrics that follow from their sums."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastroc.kernels.cuts import accumulate_runs
from fastroc.stats import formulas

BINS = 10
ROUNDING = 1e-13  # a variance this small beside the terms that it was summed from is zero


@dataclass
class Blocks:
    """Blocks in order, within each of `groups` groups: all rows, the slices, or resamples.

    Arrays with a label axis have the negatives first. What no metric needs is None.
    """

    groups: int
    group: np.ndarray
    key: np.ndarray  # of the last step
    single: np.ndarray  # whether it is one step
    mass: np.ndarray  # (label, block): the rows, or their weight
    square: np.ndarray  # (label, block): the rows, or their squared weights
    pairs: np.ndarray  # (2, block): those inside it that positives win, and lose
    placements: Any = None  # see `kernels.sweep.sum_placements`
    precision: Any = None  # the sum of its positives' precisions
    pulls: Any = None  # see `kernels.sweep.sum_precisions`
    score: Any = None  # the sum of its rows' scores
    held_bin: Any = None  # in a resample, the bin that it had in the log

    @staticmethod
    def join(parts: Sequence["Blocks"]) -> "Blocks":
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(Blocks)[1:])
        return Blocks(parts[0].groups, *(None if c[0] is None else np.concatenate(c, axis=-1) for c in columns))  # type: ignore[arg-type]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each group's first block, then the number of blocks."""
        return self.group.searchsorted(np.arange(self.groups + 1))

    @cached_property
    def _filled(self) -> np.ndarray:
        return self.starts[1:] > self.starts[:-1]

    @cached_property
    def reached(self) -> np.ndarray:
        """(label, block): `fp` and `tp` at the end of each block."""
        return running(self.mass, self.starts)

    @cached_property
    def above(self) -> np.ndarray:
        """(label, block): `fp` and `tp` at its start."""
        return _shifted(self.reached, self.starts)

    @cached_property
    def totals(self) -> np.ndarray:
        """(label, group): the negatives and the positives."""
        return np.where(self._filled, self.reached[:, self.starts[1:] - 1], 0)

    @cached_property
    def squares(self) -> np.ndarray:
        return np.array([self.total(side) for side in self.square])

    @cached_property
    def sizes(self) -> np.ndarray:
        """(label, group): Kish's effective number of rows."""
        return self.totals**2 / self.squares

    @cached_property
    def bin(self) -> np.ndarray:
        """Each block's bin, by the rows above it. Blocks must have been cut where the bins end."""
        if self.held_bin is not None:
            return self.held_bin
        place = BINS * self.above.sum(axis=0) / self.totals.sum(axis=0)[self.group]
        return np.minimum(place + 1e-12, BINS - 1).astype(np.int64)

    def total(self, values: np.ndarray) -> np.ndarray:
        if self.groups == 1:
            return values.sum(keepdims=True)
        return np.where(self._filled, np.add.reduceat(np.append(values, 0), self.starts[:-1]), 0)

    def counts(self) -> tuple[np.ndarray, ...]:
        """`tp`, `fp`, `fn` and `tn` with the cut-off at the end of each block."""
        (fp, tp), (negatives, positives) = self.reached, self.totals.repeat(np.diff(self.starts), axis=1)
        return tp, fp, positives - tp, negatives - fp

    def pull_below(self) -> np.ndarray:
        """(label, block): how the precisions in all later blocks of its group change with a row in this one."""
        starts = len(self.group) - self.starts[::-1]
        return _shifted(running(np.ascontiguousarray(self.pulls[:, 0, ::-1]), starts), starts)[:, ::-1]


def running(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each line's running sums, begun anew at each of `starts`."""
    out = np.empty(values.shape)
    for line, sums in zip(values, out, strict=True):
        accumulate_runs(np.ascontiguousarray(line), starts, sums)
    return out


def _shifted(sums: np.ndarray, starts: np.ndarray) -> np.ndarray:
    before = np.empty((len(sums), sums.shape[1] + 1))
    before[:, 1:] = sums
    before[:, starts] = 0
    return before[:, :-1]


def auc(blocks: Blocks) -> np.ndarray:
    """The share of pairs that the positive wins, a tie counting half (Mann and Whitney, 1947)."""
    won = blocks.total(blocks.pairs[0] + blocks.mass[0] * blocks.above[1])
    lost = blocks.total(blocks.pairs[1] + blocks.mass[1] * blocks.above[0])
    return won / (won + lost)


def average_precision(blocks: Blocks) -> np.ndarray:
    """The positives' mean precision: the step sum under the precision-recall curve."""
    return 1 - blocks.total(np.maximum(blocks.mass[1] - blocks.precision, 0)) / blocks.totals[1]


def ks(blocks: Blocks) -> np.ndarray:
    """The two-sided Kolmogorov-Smirnov distance. Blocks must have been cut where it is largest."""
    found, filled = np.full(blocks.groups, np.nan), np.flatnonzero(np.diff(blocks.starts))
    found[filled] = np.maximum.reduceat(np.abs(formulas.youden(*blocks.counts())), blocks.starts[filled])
    return found


def partial_auc(blocks: Blocks, limit: float) -> np.ndarray:
    """The area up to a false-positive rate, standardised as in McClish (1989). Blocks must have been cut there."""
    negatives, positives = blocks.totals
    room = (limit * negatives)[blocks.group] - blocks.above[0]
    share = np.where(room >= blocks.mass[0], 1, np.maximum(room, 0) / np.maximum(blocks.mass[0], 1e-300))
    area = blocks.total(share * (blocks.mass[0] * blocks.above[1] + share * blocks.pairs[0])) / (negatives * positives)
    return np.minimum((1 + (area - limit * limit / 2) / (limit - limit * limit / 2)) / 2, 1)


def ece(blocks: Blocks) -> np.ndarray:
    """The expected calibration error (Naeini, Cooper and Hauskrecht, 2015), over bins of equal size."""
    gaps = np.bincount(blocks.group * BINS + blocks.bin, blocks.mass[1] - blocks.score, blocks.groups * BINS)
    return np.abs(gaps).reshape(-1, BINS).sum(axis=1) / blocks.totals.sum(axis=0)


@dataclass
class Linear:
    """A metric's influence, which for a row is `(its local value + offset[label, block]) * scale[label, group]`."""

    offset: np.ndarray
    scale: np.ndarray
    moments: np.ndarray  # (label, 2, block): the sums of squared weight times the local value, and times its square

    def variance(self, blocks: Blocks) -> np.ndarray:
        terms = self.moments[:, 1] + self.offset**2 * blocks.square
        crossed = terms + 2 * self.offset * self.moments[:, 0]
        found, size = (sum(blocks.total(x[side]) * self.scale[side] ** 2 for side in (0, 1)) for x in (crossed, terms))
        return np.where(found <= ROUNDING * size, 0, found)

    def skew(self, blocks: Blocks) -> float:
        """The sum of the cubed influences of one group, each row taken at the mean of its block."""
        mean = (self.moments[:, 0] / blocks.square + self.offset) * self.scale
        return float(np.nansum(mean**3 * blocks.square**2 / blocks.mass))


def auc_influence(blocks: Blocks, independent: bool) -> Linear:
    """The placements of DeLong, DeLong and Clarke-Pearson (1988). For `independent` rows, with their n - 1."""
    value, (negatives, positives) = auc(blocks), blocks.totals
    offset = blocks.above[::-1] - np.array([value * positives, (1 - value) * negatives])[:, blocks.group]
    scale = np.array([[1], [-1]]) / (negatives * positives)
    if independent:
        scale = scale * np.where(blocks.sizes > 1 + 1e-9, np.sqrt(blocks.sizes / (blocks.sizes - 1)), np.nan)
    return Linear(offset, scale, blocks.placements)


def precision_influence(blocks: Blocks, independent: bool) -> Linear:
    """The derivative of average precision by each row's weight."""
    offset = blocks.pull_below()
    offset[1] -= average_precision(blocks)[blocks.group]
    return Linear(offset, np.ones((2, 1)) / blocks.totals[1], blocks.pulls[:, 1:])
