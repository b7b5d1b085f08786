"""Each row's influence on a metric of a ranking: the derivative of the metric by the row's weight."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastroc.kernels import moments
from fastroc.kernels.keys import Order
from fastroc.kernels.sweep import Steps
from fastroc.stats import areas
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.cutoffs import SIDES
from fastroc.stats.points import AtPoint
from fastroc.stats.sweeps import ClassWeights, Summary, weighed
from fastroc.stats.tables import derivatives

ROUNDING = 1e-13  # a variance this small beside the terms that it was summed from is zero

# Writes the influence of a step's rows to `out[2 * entry + label]`. It can be pickled, for Dask's workers.
StepFiller = Callable[[Steps, np.ndarray], None]


class BlockInfluence(NamedTuple):
    """A row's influence is `(its value within its block + offset[label, block]) * scale[label, group]`."""

    blocks: Blocks
    offset: np.ndarray
    scale: np.ndarray
    moments: np.ndarray  # (label, 2, block): the sums of squared weight times that value, and times its square

    def variance(self) -> np.ndarray:
        """Each group's sum of its rows' squared, weighted influences."""
        squares = self.moments[:, 1] + self.offset**2 * self.blocks.square
        terms = np.array([squares + 2 * self.offset * self.moments[:, 0], squares])
        variance, size = np.add.reduce(self.blocks.total(terms) * self.scale**2, axis=1)
        return np.where(variance <= ROUNDING * size, 0, variance)

    def totals(self) -> np.ndarray:
        """(label, group): the sums of the rows' weighted influences, each row taken at the mean of its block."""
        return self.blocks.total(np.nan_to_num(self._means()) * self.blocks.weight) * self.scale

    def skew(self) -> float:
        """The sum of the cubed influences of one group, each row taken at the mean of its block."""
        return float(np.nansum((self._means() * self.scale) ** 3 * self.blocks.square**2 / self.blocks.weight))

    def _means(self) -> np.ndarray:
        return self.moments[:, 0] / self.blocks.square + self.offset


class RankInfluence(ABC):
    """How to get the influences on one metric of a ranking: summed over its blocks, and step by step."""

    formula: Callable[[Blocks], np.ndarray]
    resolution: Resolution
    unbiased = False  # whether each class's variance is corrected for its size
    guides_resamples = False  # whether it is so exact that resamples take their first-order change from it

    @abstractmethod
    def of_blocks(self, blocks: Blocks) -> BlockInfluence: ...

    def step_filler(self, blocks: Blocks, ends: Sequence[int]) -> StepFiller:
        """For a second sweep, from the blocks of the first, whose stretches ended with the blocks `ends`."""
        summed, slope = self.of_blocks(blocks), self.placement_slopes(blocks)
        scale = summed.scale[:, blocks.group]
        offset = _finite((summed.offset - slope * blocks.above[::-1]) * scale)
        return partial(_fill_by_block, blocks.starts, blocks.key, offset, _finite(slope * scale))

    def placement_slopes(self, blocks: Blocks) -> np.ndarray:
        """For each block, 1 if a row's value within it is its placement, and 0 if it has none."""
        return np.zeros(len(blocks.group))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _fill_by_block(
    starts: np.ndarray,
    keys: np.ndarray,
    offset: np.ndarray,
    slope: np.ndarray,
    steps: Steps,
    out: np.ndarray,
    along_scores: bool = False,
) -> None:
    scores = steps.scores if along_scores else None
    moments.fill_by_block(steps.points, steps.leads, steps.groups, starts, keys, offset, slope, scores, out)


def _at_blocks(values: np.ndarray, block: np.ndarray) -> np.ndarray:
    """(label, group) from (label, block), at one block of each group. An empty group's is never used."""
    return _finite(values[:, block.clip(0, values.shape[1] - 1)])


def _without_spread(blocks: Blocks) -> np.ndarray:
    """The moments of an influence that is the same for all rows of a block and label."""
    return np.zeros((2, 2, len(blocks.group)))


_LABELS = np.array([[0], [1]])
_SIGNS = np.array([[1], [-1]])  # with more of the other class above it, a negative is better and a positive worse


@dataclass(frozen=True)
class OnAuc(RankInfluence):
    """The placements of DeLong, DeLong and Clarke-Pearson (1988)."""

    formula = staticmethod(areas.auc)
    resolution = Resolution(sums=frozenset(["placements"]))
    unbiased = guides_resamples = True

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        value, (negatives, positives) = areas.auc(blocks), blocks.totals
        offset = blocks.above[::-1] - np.array([value * positives, (1 - value) * negatives])[:, blocks.group]
        return BlockInfluence(blocks, offset, _SIGNS / (negatives * positives), blocks.sum_of("placements"))

    def step_filler(self, blocks: Blocks, ends: Sequence[int]) -> StepFiller:
        summed = self.of_blocks(blocks)
        return partial(_fill_placements, _at_blocks(summed.offset, blocks.starts[:-1]), _finite(summed.scale))


def _fill_placements(offset: np.ndarray, scale: np.ndarray, steps: Steps, out: np.ndarray) -> None:
    offset, scale = offset.take(steps.groups, axis=1), scale.take(steps.groups, axis=1)
    moments.fill_placements(steps.points, steps.leads, offset, scale, out)


@dataclass(frozen=True)
class OnAveragePrecision(RankInfluence):
    """A row changes the precision of its own step and of every later one."""

    formula = staticmethod(areas.average_precision)
    resolution = Resolution(sums=frozenset(["precisions", "gradients"]))
    guides_resamples = True

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        gradients = blocks.sum_of("gradients")
        offset = blocks.below(gradients[:, 0])
        offset[1] -= areas.average_precision(blocks)[blocks.group]
        return BlockInfluence(blocks, offset, np.ones((2, 1)) / blocks.totals[1], gradients[:, 1:])

    def step_filler(self, blocks: Blocks, ends: Sequence[int]) -> StepFiller:
        summed = self.of_blocks(blocks)
        at_ends = {(int(blocks.group[end]), int(blocks.key[end])): _finite(summed.offset[:, end]) for end in ends}
        offset = _at_blocks(summed.offset, blocks.starts[1:] - 1)
        return partial(_fill_gradients, offset, _finite(summed.scale), at_ends)


def _fill_gradients(
    offset: np.ndarray, scale: np.ndarray, at_ends: dict[tuple[int, int], np.ndarray], steps: Steps, out: np.ndarray
) -> None:
    """`at_ends` has, by the group and key of a stretch's last step, the offsets for the later steps that it lacks."""
    offset, scale = offset.take(steps.groups, axis=1), scale.take(steps.groups, axis=1)
    offset[:, -1] = at_ends[int(steps.groups[-1]), int(steps.points.key[-1])]
    moments.fill_gradients(steps.points, steps.leads, offset, scale, out)


@dataclass(frozen=True)
class OnPartialAuc(RankInfluence):
    """DeLong's placements, which stop counting at the limit (Dodd and Pepe, 2003)."""

    formula: areas.PartialAuc

    @property
    def resolution(self) -> Resolution:  # type: ignore[override]
        return Resolution(limits=frozenset([self.formula.limit]), sums=frozenset(["placements"]))

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        limit, share, inside = self.formula.limit, self.formula.shares(blocks), self.placement_slopes(blocks)
        area, (negatives, positives) = self.formula.area(blocks), blocks.totals
        caught = blocks.total(share * blocks.weight[1])
        to_limit = np.array([caught, limit * negatives])[:, blocks.group] - blocks.above[::-1]
        mean = np.array([limit * caught - area * positives, area * negatives])[:, blocks.group]
        offset = mean - np.where(inside, to_limit, share * share * blocks.weight[::-1] / 2)
        scale = _SIGNS / (negatives * positives * limit * (2 - limit))
        return BlockInfluence(blocks, offset, scale, blocks.sum_of("placements") * inside)

    def placement_slopes(self, blocks: Blocks) -> np.ndarray:
        return (self.formula.shares(blocks) == 1).astype(float)


@dataclass(frozen=True)
class OnKs(RankInfluence):
    """The influence on the difference of the two rates, at the cut-off where that is largest."""

    formula = staticmethod(areas.ks)
    resolution = Resolution(rules=frozenset(SIDES))

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        flagged, sign = areas.largest_gap(blocks)
        rates = blocks.total(flagged * blocks.weight) / blocks.totals
        scale = -_SIGNS * sign / blocks.totals
        return BlockInfluence(blocks, flagged - rates[:, blocks.group], scale, _without_spread(blocks))


@dataclass(frozen=True)
class OnCalibrationError(RankInfluence):
    """With the bins and the signs of their gaps held fixed. Within blocks, a score is taken at the mean of its bin."""

    formula = staticmethod(areas.ece)
    resolution = Resolution(bins=True, sums=frozenset(["scores", "spreads"]))

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        sign, mean_score = self._bins(blocks)
        offset = sign * (_LABELS - mean_score) - areas.ece(blocks)[blocks.group]
        return BlockInfluence(blocks, offset, np.ones((2, 1)) / blocks.totals.sum(axis=0), _without_spread(blocks))

    def step_filler(self, blocks: Blocks, ends: Sequence[int]) -> StepFiller:
        (sign, _), rows = self._bins(blocks), blocks.totals.sum(axis=0)[blocks.group]
        offset, slope = (sign * _LABELS - areas.ece(blocks)[blocks.group]) / rows, np.array([-sign / rows] * 2)
        return partial(_fill_by_block, blocks.starts, blocks.key, offset, slope, along_scores=True)

    def _bins(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """For each block, the sign of its bin's gap, and the bin's mean score."""
        negatives, positives, scores = (
            areas.by_bin(blocks, sums)[blocks.group, blocks.bin] for sums in (*blocks.weight, blocks.sum_of("scores"))
        )
        return np.where(positives < scores, -1, 1), scores / (negatives + positives)


@dataclass(frozen=True)
class OnPoint(RankInfluence):
    """A row adds to one of the four counts at a point's cut-off, and thereby also moves the point."""

    formula: AtPoint

    @property
    def resolution(self) -> Resolution:  # type: ignore[override]
        return self.formula.point.resolution

    def of_blocks(self, blocks: Blocks) -> BlockInfluence:
        flagged, counts = self.formula.point.place(blocks)
        tp, fp, fn, tn = derivatives(self.formula.held_in_place(blocks), list(counts))[:, blocks.group]
        offset = np.array([tn + flagged * (fp - tn), fn + flagged * (tp - fn)])
        # A number of rows does not grow with the log, so the influences on a metric at it need not add up to zero.
        offset -= (blocks.total(offset * blocks.weight).sum(axis=0) / blocks.totals.sum(axis=0))[blocks.group]
        return BlockInfluence(blocks, offset, np.ones((2, blocks.groups)), _without_spread(blocks))


ON_AUC = OnAuc()


@dataclass(frozen=True)
class StepInfluences:
    """A view for a ranking's second sweep, which gives each step's rows their influence on some metrics."""

    fillers: tuple[StepFiller, ...]
    class_weights: ClassWeights | None
    order: Order | None  # if the fillers need the steps' scores

    @staticmethod
    def of(
        influences: Sequence[RankInfluence], blocks: Blocks, ends: Sequence[int], summary: Summary
    ) -> "StepInfluences":
        """From the blocks that `summary` made in the first sweep, whose stretches ended with the blocks `ends`."""
        fillers = tuple(influence.step_filler(blocks, ends) for influence in influences)
        needs_scores = any("scores" in influence.resolution.sums for influence in influences)
        return StepInfluences(fillers, summary.class_weights, summary.order if needs_scores else None)

    def __call__(self, steps: Steps) -> np.ndarray:
        steps, values = weighed(steps, self.class_weights), np.empty((len(self.fillers), 2 * steps.leads[-1]))
        if self.order is not None and steps.scores is None:
            steps = steps._replace(scores=self.order.scores(steps.points.key).astype(float))
        for fill, out in zip(self.fillers, values, strict=True):
            fill(steps, out)
        return values
