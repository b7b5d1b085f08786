"""A ranking as blocks of consecutive steps, each with sums over its rows. A step is one distinct score."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.caching import cached_property
from fastroc.kernels.cuts import accumulate_runs
from fastroc.kernels.keys import Order

if TYPE_CHECKING:
    from fastroc.stats.cutoffs import Rule
    from fastroc.stats.points import Point

BINS = 10


class Resolution(NamedTuple):
    """Where a ranking must be cut into blocks, and what they must sum. With nothing, each group is one block."""

    rules: frozenset["Rule"] = frozenset()  # cut at the best cut-off of each
    limits: frozenset[float] = frozenset()  # cut at these false-positive rates
    bins: bool = False  # cut into `BINS` parts of equal size
    # "precisions" and "scores" are plain sums, and "spreads" is that of s (1 - s) over the positives' scores s.
    # For "placements" and "gradients" see `kernels.moments`.
    sums: frozenset[str] = frozenset()
    points: frozenset["Point"] = frozenset()  # cut at the marks of each
    cutoffs: frozenset[float] = frozenset()  # cut at these scores
    chosen: frozenset["Point"] = frozenset()  # cut at the observed score that the rule of each picks
    candidates: bool = False  # cut so finely that a rule can choose anew in a resample

    def __or__(self, other: "Resolution") -> "Resolution":
        """The resolution that serves both."""
        return Resolution._make(map(operator.or_, self, other))


class UndeclaredResolution(RuntimeError):
    """A metric reads from a ranking what its `Resolution` did not ask for, and so would be inexact."""


@dataclass
class Blocks:
    """Blocks in order, within each of `groups` groups: all rows, the slices, or resamples.

    Arrays with a label axis have the negatives first.
    """

    resolution: Resolution
    order: Order
    exponent: int  # weights are in units of 2 to this power
    groups: int
    group: np.ndarray
    key: np.ndarray  # of the last step
    single: np.ndarray  # whether it is one step
    weight: np.ndarray  # (label, block): the rows, or their weight
    square: np.ndarray  # (label, block): the rows, or their squared weights
    pairs: np.ndarray  # (2, block): those inside it that positives win, and lose
    sums: dict[str, np.ndarray] = field(default_factory=dict)  # those of the resolution, with the blocks last
    fixed_bin: np.ndarray | None = None  # in a resample, the bin that it had in the log
    common: int | None = None  # a label whose runs of steps may have been merged: see `sweeps.common_label`
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)  # what several metrics work out from these

    @staticmethod
    def join(parts: Sequence["Blocks"]) -> "Blocks":
        first = parts[0]
        if len(parts) == 1:
            return first
        names = ("group", "key", "single", "weight", "square", "pairs")
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names
        }
        sums = {name: np.concatenate([part.sums[name] for part in parts], axis=-1) for name in first.sums}
        return replace(first, sums=sums, **columns)

    def require(self, declared: bool, what: str) -> None:
        if not declared:
            raise UndeclaredResolution(f"The metric's Resolution must ask for {what}.")

    def sum_of(self, name: str) -> np.ndarray:
        """One of the resolution's sums."""
        self.require(name in self.sums, f"the sum {name!r}")
        return self.sums[name]

    def counts(self, rule: "Rule") -> tuple[np.ndarray, ...]:
        """`tp`, `fp`, `fn` and `tn` with the cut-off at the end of each block. The rule's best is among these."""
        self.require(rule in self.resolution.rules, f"the rule {rule.text!r}")
        (fp, tp), (negatives, positives) = self.reached, self.totals.repeat(np.diff(self.starts), axis=1)
        return tp, fp, positives - tp, negatives - fp

    @cached_property
    def bin(self) -> np.ndarray:
        """Each block's bin, by the rows above it."""
        self.require(self.resolution.bins, "bins")
        if self.fixed_bin is not None:
            return self.fixed_bin
        place = BINS * self.above.sum(axis=0) / self.totals.sum(axis=0)[self.group]
        return np.minimum(place + 1e-12, BINS - 1).astype(np.int64)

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
        return _running(self.weight, self.starts)

    @cached_property
    def above(self) -> np.ndarray:
        """(label, block): `fp` and `tp` at its start."""
        return _shifted(self.reached, self.starts)

    @cached_property
    def totals(self) -> np.ndarray:
        """(label, group): the negatives and the positives."""
        if self.groups == 1:
            return self.reached[:, -1:]
        return np.where(self._filled, self.reached[:, self.starts[1:] - 1], 0)

    @cached_property
    def won_and_lost(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's pairs of a positive and a negative that the positive wins, and loses. A tie is half of each."""
        won = self.total(self.pairs[0] + self.weight[0] * self.above[1])
        return won, self.total(self.pairs[1] + self.weight[1] * self.above[0])

    @cached_property
    def squares(self) -> np.ndarray:
        """(label, group): the sums of their squared weights."""
        return self.total(self.square)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(label, group): Kish's effective number of rows."""
        return self.totals**2 / self.squares

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of its blocks' values, which are along the last axis."""
        if self.groups == 1:
            return np.add.reduce(values, axis=-1, keepdims=True)
        if self._filled.all():
            return np.add.reduceat(values, self.starts[:-1], axis=-1)
        totals = np.zeros((*values.shape[:-1], self.groups))
        totals[..., self._filled] = np.add.reduceat(values, self.starts[:-1][self._filled], axis=-1)
        return totals

    def below(self, values: np.ndarray) -> np.ndarray:
        """For (line, block) values, the sums over all later blocks of the same group."""
        starts = len(self.group) - self.starts[::-1]
        return _shifted(_running(np.ascontiguousarray(values[:, ::-1]), starts), starts)[:, ::-1]


def _running(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each line's running sums, begun anew at each of `starts`."""
    out = np.empty(values.shape)
    for line, sums in zip(values, out, strict=True):
        accumulate_runs(np.ascontiguousarray(line), starts, sums)
    return out


def _shifted(sums: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Running sums without each block's own part."""
    before = np.empty((len(sums), sums.shape[1] + 1))
    before[:, 1:] = sums
    before[:, starts] = 0
    return before[:, :-1]
