"""Rules that choose a cut-off from the observed scores."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastroc.kernels.cuts import best_of_runs
from fastroc.stats import formulas
from fastroc.stats.blocks import Blocks
from fastroc.stats.formulas import OfCounts, Proportion

SLACK = 1e-12  # in meeting a bound: more than the rounding of summed weights, less than one row in ten billion
PLAUSIBLE = 4  # standard deviations by which a cut-off may trail the best, and still win in some resample


class Choice(NamedTuple):
    """What a rule chooses in each group."""

    block: np.ndarray  # the last that is flagged, or -1 for nobody
    counts: np.ndarray  # tp, fp, fn and tn there; NaN if no score will do


@dataclass(frozen=True)
class Rule:
    """Among the cut-offs that meet a bound, if there is one, choose that with the largest `sign * objective`."""

    text: str = field(compare=False)
    objective: OfCounts
    sign: int = 1
    held: Proportion | None = None  # what must reach `bound`
    bound: float = 0
    top: float | None = None  # the share of the rows that may be flagged
    most_flagged: float | None = None  # or their weight

    @property
    def costs(self) -> formulas.Cost | None:
        return self.objective if isinstance(self.objective, formulas.Cost) else None

    def meets(self, *counts: np.ndarray) -> np.ndarray | bool:
        if self.most_flagged is not None:
            return counts[0] + counts[1] <= self.most_flagged * (1 + SLACK)
        if self.top is not None:
            return formulas.selection_rate(*counts) <= self.top + SLACK
        return self.held is None or self.held(*counts) >= self.bound - SLACK

    def gain(self, *counts: np.ndarray) -> np.ndarray:
        return self.sign * self.objective(*counts)

    def worth(self, *counts: np.ndarray) -> np.ndarray:
        """The gain of each cut-off with these tp, fp, fn and tn; minus infinity where it cannot be chosen."""
        gain = self.gain(*counts)
        return np.where(self.meets(*counts) & (gain == gain) & (counts[0] + counts[1] > 0), gain, -np.inf)

    def choose(self, blocks: Blocks) -> Choice:
        counts = blocks.counts(self)
        worth, filled = self.worth(*counts), np.diff(blocks.starts) > 0
        block, best = np.zeros(blocks.groups, np.int64), np.empty(np.count_nonzero(filled), np.int64)
        best_of_runs(worth, counts[0], counts[1], np.append(blocks.starts[:-1][filled], len(worth)), best)
        block[filled] = best
        chosen = np.where(filled & (worth[block] > -np.inf), [count[block] for count in counts], np.nan)
        if self.costs:
            nobody = np.vstack([np.zeros((2, blocks.groups)), blocks.totals[::-1]])
            free = (chosen[1] == 0) & (chosen[0] > 0)  # it finds positives at no cost, so it beats flagging nobody
            wins = (self.gain(*nobody) >= worth[block]) & ~free
            return Choice(np.where(wins, -1, block), np.where(wins, nobody, chosen))
        return Choice(block, chosen)

    def best(self, blocks: Blocks) -> np.ndarray:
        """Each group's gain at its chosen cut-off."""
        return self.gain(*self.choose(blocks).counts)

    def plausible(self, blocks: Blocks) -> np.ndarray:
        """Whether the end of each block, of one group, might be chosen in a resample."""
        counts, best = np.array(blocks.counts(self)), self.choose(blocks).counts
        unit = (blocks.squares / blocks.totals)[::-1]  # the variance that one unit of weight brings, for tp and fp
        if self.held is None and self.top is None:
            luck = PLAUSIBLE * np.sqrt(np.abs(counts[:2] - best[:2]) * unit)
            return self.gain(*_moved(counts, luck[0], -luck[1])) >= self.gain(*best)
        luck = PLAUSIBLE * np.sqrt((counts[:2] * counts[2:] / blocks.totals[::-1] + unit) * unit)
        luck[0] *= -1 if self.top is not None else 1
        sure = self.worth(*counts)[self.meets(*_moved(counts, -luck[0], luck[1]))].max(initial=-np.inf)
        return self.meets(*_moved(counts, luck[0], -luck[1])) & (self.gain(*counts) >= sure)


def _moved(counts: np.ndarray, tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """The counts with this many more true and false positives, as far as there are rows for that."""
    tp, fp = tp.clip(-counts[0], counts[2]), fp.clip(-counts[1], counts[3])
    return counts + np.array([tp, fp, -tp, -fp])


YOUDEN = Rule("youden", formulas.youden)
SIDES = (YOUDEN, Rule("-youden", formulas.youden, -1))  # the two that the KS distance is the larger of
