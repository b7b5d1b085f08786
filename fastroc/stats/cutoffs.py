"""Rules that choose a cut-off from the observed scores."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from fastroc.errors import InputError, quoted
from fastroc.kernels.cuts import best_of_runs
from fastroc.stats import formulas
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import NUMBER, Metric, lookup

SLACK = 1e-12  # in meeting a bound: more than the rounding of summed weights, less than one row in ten billion
PLAUSIBLE = 4  # standard deviations by which a cut-off may trail the best, and still win in some resample
EXAMPLES = (
    'a number, "youden", "f1", "cost(fn=5,fp=1)", "specificity>=0.99", "sensitivity>=0.95", "precision>=0.9", "top=10%"'
)


@dataclass(frozen=True)
class Rule:
    """Among the cut-offs that meet a bound, if there is one, choose that of most worth."""

    text: str
    best: str | None = None  # the metric to maximise
    sign: int = 1
    held: str | None = None  # the metric that must reach `bound`
    bound: float = 0
    top: float | None = None  # the share of the rows that may be flagged
    costs: tuple[float, float] | None = None  # of a false negative and of a false positive

    def priced(self, metric: Metric) -> Metric:
        """The metric, with these costs if it is `cost`."""
        return replace(metric, formula=formulas.cost(*self.costs)) if self.costs and metric.name == "cost" else metric

    def meets(self, *counts: np.ndarray) -> Any:
        if self.top is not None:
            return (counts[0] + counts[1]) / sum(counts) <= self.top + SLACK
        return self.held is None or lookup(self.held).formula(*counts) >= self.bound - SLACK

    def gain(self, *counts: np.ndarray) -> np.ndarray:
        if self.best is None:
            return (counts[0] + counts[1]).astype(float)
        return self.sign * self.priced(lookup(self.best)).formula(*counts)

    def worth(self, *counts: np.ndarray) -> np.ndarray:
        """The worth of each cut-off with these tp, fp, fn and tn; minus infinity where it cannot be chosen."""
        gain = self.gain(*counts)
        return np.where(self.meets(*counts) & (gain == gain) & (counts[0] + counts[1] > 0), gain, -np.inf)

    def choose(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Each group's last flagged block, or -1 for nobody, and its (tp, fp, fn, tn): NaN if no score will do."""
        counts = blocks.counts()
        worth, chosen = self.worth(*counts), np.empty(blocks.groups, np.int64)
        best_of_runs(worth, counts[0], counts[1], blocks.starts, chosen)
        found = np.where(worth[chosen] > -np.inf, [count[chosen] for count in counts], np.nan)
        if self.costs:
            nobody = np.vstack([np.zeros((2, blocks.groups)), blocks.totals[::-1]])
            free = (found[1] == 0) & (found[0] > 0)  # it finds positives at no cost, so it beats flagging nobody
            wins = (self.gain(*nobody) >= worth[chosen]) & ~free
            chosen, found = np.where(wins, -1, chosen), np.where(wins, nobody, found)
        return chosen, found

    def plausible(self, blocks: Blocks) -> np.ndarray:
        """Whether the end of each block, of one group, might be chosen in a resample."""
        counts, best = np.array(blocks.counts()), self.choose(blocks)[1]
        unit = (blocks.squares / blocks.totals)[::-1]  # the variance that one unit of weight brings, for tp and fp
        if self.held is None and self.top is None:
            luck = PLAUSIBLE * np.sqrt(np.abs(counts[:2] - best[:2]) * unit)
            return self.gain(*_moved(counts, luck[0], -luck[1])) >= self.gain(*best)
        luck = PLAUSIBLE * np.sqrt((counts[:2] * counts[2:] / blocks.totals[::-1] + unit) * unit)
        luck[0] *= -1 if self.top is not None else 1
        sure = self.worth(*counts)[self.meets(*_moved(counts, -luck[0], luck[1]))].max(initial=-np.inf)
        return self.meets(*_moved(counts, luck[0], -luck[1])) & (self.gain(*counts) >= sure)


def _moved(counts: np.ndarray, tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    tp, fp = tp.clip(-counts[0], counts[2]), fp.clip(-counts[1], counts[3])
    return counts + np.array([tp, fp, -tp, -fp])


YOUDEN = Rule("youden", "youden")
SIDES = (YOUDEN, Rule("-youden", "youden", -1))  # the two that the KS distance is the larger of


def parse_rule(text: str) -> Rule:
    """The rule that this text spells."""
    plain = re.sub(r"\s", "", text[:200]).lower() if len(text) <= 200 else ""
    if plain == "youden" or re.fullmatch(rf"f{NUMBER}", plain):
        return Rule(plain, lookup(plain).name)
    if match := re.fullmatch(rf"cost\((f[np])=({NUMBER}),(f[np])=({NUMBER})\)", plain):
        costs = {match[1]: float(match[2]), match[3]: float(match[4])}
        if len(costs) == 2 and any(costs.values()):
            return Rule(plain, "cost", -1, costs=(costs["fn"], costs["fp"]))
    elif match := re.fullmatch(rf"(top=|[a-z]+>=)({NUMBER})(%?)", plain):
        share = float(Fraction(match[2]) / (100 if match[3] else 1))
        if not 0 <= share <= 1:
            raise InputError(f"The cutoff rule {quoted(text)} needs a share from 0 to 1, or a percentage with %.")
        if match[1] == "top=":
            return Rule(plain, top=share)
        held = lookup(match[1][:-2]).name
        if held in ("specificity", "precision", "sensitivity"):
            return Rule(plain, "specificity" if held == "sensitivity" else "sensitivity", held=held, bound=share)
    raise InputError(f"{quoted(text)} is not a cutoff. Give one of: {EXAMPLES}.")
