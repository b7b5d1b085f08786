"""The metrics of a ranking that have an interval in closed form: their influences, and their intervals' shapes."""

from dataclasses import dataclass

import numpy as np

from fastroc.estimators.ranking import OfRanking, Rankings
from fastroc.inference.cells import Cells, OfCells
from fastroc.inference.intervals import Method
from fastroc.inference.shapes import Area, InRange, Optimised, Shape, SumOfGaps, optimism
from fastroc.stats import areas, formulas
from fastroc.stats.blocks import Blocks
from fastroc.stats.influences import ON_AUC, OnAveragePrecision, OnCalibrationError, OnKs, OnPartialAuc

TRIALS_PER_FALSE_POSITIVE = 8  # the negatives within the limit pin the area down as well as so many positives each
FEWEST_FALSE_POSITIVES = 3  # up to a partial AUC's limit. With fewer it is biased upward, by more than its error


@dataclass(frozen=True)
class Auc(OfRanking):
    interval: Method | None = "closed form"
    influence = ON_AUC
    test = "DeLong's paired test"

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        return Area(np.fmax(rankings.sizes / rankings.design_effect, np.fmin(rankings.sizes, 1)), flat, is_auc=True)


@dataclass(frozen=True)
class AveragePrecision(OfRanking):
    interval: Method | None = "closed form"
    influence = OnAveragePrecision()

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        unseen_loss = rankings.mean(_loss_to_a_heavy_negative) if rankings.weighted else 0.0
        bias = 0.0 if rankings.shares is None else rankings.mean(_bias_of_average_precision)
        return Area(rankings.sizes, flat, False, unseen_loss=unseen_loss, row_step=unseen_loss / 2, bias=bias)


def _bias_of_average_precision(blocks: Blocks) -> np.ndarray:
    """Each positive counts itself in its precision. That is slight beside the error of one class, but not of many."""
    return blocks.total(blocks.sum_of("gradients")[1, 0]) / blocks.sizes[1]


def _loss_to_a_heavy_negative(blocks: Blocks) -> np.ndarray:
    """About how much more average precision would lose to half a negative on top than to a row as light as a positive.

    Where negatives were downsampled, the top scores often show none of them, and then nothing in the variance does.
    A weight u above T positives of full precision costs u log(1 + T/u), and the slope at zero tells T.
    """
    (negative, positive), positives = blocks.squares / blocks.totals / 2, blocks.totals[1]
    depth = 2 * positive * np.expm1(-blocks.total(blocks.sum_of("gradients")[0, 0]))
    value = areas.average_precision(blocks)

    def loss(weight: np.ndarray) -> np.ndarray:
        all_tied = value * value * weight / (positives + value * weight)
        return np.fmax(weight * np.log1p(depth / weight) / positives, all_tied)

    return np.fmin(np.fmax(loss(negative) - loss(positive), 0), value / 2)


@dataclass(frozen=True)
class PartialAuc(OfRanking):
    formula: areas.PartialAuc
    interval: Method | None = "closed form"

    @property
    def influence(self) -> OnPartialAuc:  # type: ignore[override]
        return OnPartialAuc(self.formula)

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        negatives, positives = rankings.sizes
        trials, least = (
            1 / (1 / positives + 1 / (TRIALS_PER_FALSE_POSITIVE * self.formula.limit * negatives)),
            self.formula.least,
        )
        return Area(np.array([negatives, trials]), flat, False, least, row_step=(1 - least) / trials)

    def unsupported(self, rankings: Rankings) -> tuple[np.ndarray, str]:
        why = f"no interval: fewer than {FEWEST_FALSE_POSITIVES} negative rows lie within the limit"
        return rankings.sizes[0] * self.formula.limit < FEWEST_FALSE_POSITIVES - 1e-9, why


@dataclass(frozen=True)
class Ks(OfRanking):
    interval: Method | None = "biased"
    influence = OnKs()

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        if self.average in (None, "micro"):
            cells = _cells_at_largest_gap(rankings.blocks[0])
            return Optimised(OfCells(cells, formulas.youden, (0, 1)), (0, 1))
        bias = rankings.mean(_optimism_of_ks)
        return Optimised(InRange((0, 1), rankings.sizes.min(axis=0)), (0, 1), bias=bias)


def _optimism_of_ks(blocks: Blocks) -> np.ndarray:
    """With room for one more row of the smaller class, since a few rows often part perfectly and then show no error."""
    variance = OnKs().of_blocks(blocks).variance() + 1 / (blocks.sizes.min(axis=0) + 1) ** 2
    return optimism(areas.ks(blocks), np.sqrt(variance))


def _cells_at_largest_gap(blocks: Blocks) -> Cells:
    """The table at the cut-off of the KS distance, with the side that holds more of the positives flagged."""
    above, sign = areas.largest_gap(blocks)
    flagged = above == (sign > 0)[blocks.group]
    weight, square = (
        np.concatenate([blocks.total(sums[::-1] * flagged), blocks.total(sums[::-1] * ~flagged)])
        for sums in (blocks.weight, blocks.square)
    )
    return Cells(weight, square)


@dataclass(frozen=True)
class CalibrationError(OfRanking):
    interval: Method | None = "biased"
    influence = OnCalibrationError()

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        (blocks,) = rankings.blocks
        weight, square = (
            np.array([areas.by_bin(blocks, of_label) for of_label in sums]) for sums in (blocks.weight, blocks.square)
        )
        rows = weight.sum(axis=0)
        rate, score = np.nan_to_num(np.array([weight[1], areas.by_bin(blocks, blocks.sum_of("scores"))]) / rows)
        # A negative adds its weight times its score to the gap, and a positive its weight times the rest. Where heavy
        # negatives are seldom logged, the scores that they could have are told best by the positives.
        unit = blocks.squares / blocks.totals
        negative, positive = unit = np.where(unit > 0, unit, unit[::-1])[:, :, None]
        by_positives = areas.by_bin(blocks, blocks.sum_of("spreads")) / weight[1] / (1 - rate)
        seen = weight[1] / positive
        middle = (seen * rate + score) / (seen + 1)  # with few positives, the scores tell the rate better
        heaviness = square.sum(axis=0) / (unit * weight).sum(axis=0)
        mixed = positive + (negative - positive) * np.where(
            negative > positive, np.fmax(middle, by_positives), middle
        ).clip(0, 1)
        trials = np.where(rows > 0, rows / (heaviness * mixed), np.inf)
        independent_se = np.sqrt(self.influence.of_blocks(blocks).variance())
        return SumOfGaps(rate, score, rows / rows.sum(axis=1, keepdims=True), trials, independent_se)
