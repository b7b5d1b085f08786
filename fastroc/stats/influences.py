"""Each row's influence on the AUC and on average precision: the derivative of the metric by the row's weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.kernels import moments
from fastroc.kernels.sweep import Steps
from fastroc.stats import areas
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.sweeps import ClassWeights, weighed

ROUNDING = 1e-13  # a variance this small beside the terms that it was summed from is zero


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

    def skew(self) -> float:
        """The sum of the cubed influences of one group, each row taken at the mean of its block."""
        mean = (self.moments[:, 0] / self.blocks.square + self.offset) * self.scale
        return float(np.nansum(mean**3 * self.blocks.square**2 / self.blocks.weight))


def _of_auc(blocks: Blocks) -> BlockInfluence:
    """The placements of DeLong, DeLong and Clarke-Pearson (1988)."""
    value, (negatives, positives) = areas.auc(blocks), blocks.totals
    offset = blocks.above[::-1] - np.array([value * positives, (1 - value) * negatives])[:, blocks.group]
    return BlockInfluence(blocks, offset, np.array([[1], [-1]]) / (negatives * positives), blocks.sum_of("placements"))


def _of_average_precision(blocks: Blocks) -> BlockInfluence:
    gradients = blocks.sum_of("gradients")
    offset = blocks.below(gradients[:, 0])
    offset[1] -= areas.average_precision(blocks)[blocks.group]
    return BlockInfluence(blocks, offset, np.ones((2, 1)) / blocks.totals[1], gradients[:, 1:])


def _fill_placements(steps: Steps, offset: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    moments.fill_placements(steps.points, steps.leads, offset, scale, out)


def _fill_gradients(steps: Steps, offset: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    moments.fill_gradients(steps.points, steps.leads, offset, scale, out)


class RankInfluence(NamedTuple):
    """How to get the influences on one metric of a ranking: summed over its blocks, and step by step."""

    formula: Callable[[Blocks], np.ndarray]
    resolution: Resolution
    of_blocks: Callable[[Blocks], BlockInfluence]
    fill_steps: Callable[[Steps, np.ndarray, np.ndarray, np.ndarray], None]
    from_below: bool  # whether a step's value depends on the steps after it, rather than on those before it
    two_sample: bool  # whether it compares two samples, each of whose variances needs a correction for its size


ON_AUC = RankInfluence(areas.auc, Resolution(sums=frozenset(["placements"])), _of_auc, _fill_placements, False, True)
ON_AVERAGE_PRECISION = RankInfluence(
    areas.average_precision,
    Resolution(sums=frozenset(["precisions", "gradients"])),
    _of_average_precision,
    _fill_gradients,
    from_below=True,
    two_sample=False,
)


class _Line(NamedTuple):
    """What turns the values within a stretch of steps into influences on one metric."""

    influence: RankInfluence
    offset: np.ndarray  # (label, group)
    scale: np.ndarray
    # By the group and key of a stretch's last step: the offsets of that group, whose later steps the stretch lacks.
    at_ends: dict[tuple[int, int], np.ndarray]


@dataclass(frozen=True)
class StepInfluences:
    """A view for a ranking's second sweep, which gives each step's rows their influence on some metrics."""

    lines: tuple[_Line, ...]
    class_weights: ClassWeights | None

    @staticmethod
    def of(
        influences: Sequence[RankInfluence], blocks: Blocks, ends: Sequence[int], class_weights: ClassWeights | None
    ) -> "StepInfluences":
        """From the blocks of the first sweep, whose stretches ended with the blocks `ends`."""
        lines = []
        for influence in influences:
            summed = influence.of_blocks(blocks)
            offset, scale = (np.where(np.isfinite(values), values, 0) for values in (summed.offset, summed.scale))
            if influence.from_below:
                edge = blocks.starts[1:] - 1
                at_ends = {(int(blocks.group[end]), int(blocks.key[end])): offset[:, end] for end in ends}
            else:
                edge, at_ends = blocks.starts[:-1], {}
            lines.append(_Line(influence, offset[:, edge.clip(0, len(blocks.group) - 1)], scale, at_ends))
        return StepInfluences(tuple(lines), class_weights)

    def __call__(self, steps: Steps) -> np.ndarray:
        steps, values = weighed(steps, self.class_weights), np.empty((len(self.lines), 2 * steps.leads[-1]))
        for line, out in zip(self.lines, values, strict=True):
            offset, scale = (by_group.take(steps.groups, axis=1) for by_group in (line.offset, line.scale))
            if line.influence.from_below:
                offset[:, -1] = line.at_ends[int(steps.groups[-1]), int(steps.points.key[-1])]
            line.influence.fill_steps(steps, offset, scale, out)
        return values
