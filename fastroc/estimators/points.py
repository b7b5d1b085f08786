"""Metrics of the confusion table at an operating point, read from a ranking."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from fastroc.errors import InputError, quoted
from fastroc.estimators.base import Classifier, Estimand, Estimator, Observed, Sums
from fastroc.estimators.ranking import OfRanking, Rankings
from fastroc.inference.cells import Cells, OfCells, Share
from fastroc.inference.intervals import Measure, Method, Notes, texts
from fastroc.inference.shapes import InRange, Plain, Shape, Spanning
from fastroc.stats import formulas
from fastroc.stats.blocks import Blocks
from fastroc.stats.influences import OnPoint
from fastroc.stats.points import WINDOW, Along, AtCutoff, AtPoint, AtPrecision, Point

NUMBER = r"(?:[0-9]{1,12}\.?[0-9]{0,17}|\.[0-9]{1,17})(?:e[-+]?[0-9]{1,2})?"
AMONG_TIES = "interpolated among the scores tied at"  # how the note on such a value begins
FEWEST_AT_STAKE = 5  # rows of a class beyond a rate. With fewer, the point's own luck cannot be told

_EXAMPLES = "fpr=0.01, specificity=0.99, sensitivity=0.9, precision=0.5, top=500, top=1% or cutoff=0.3"
_NEGATIVES, _POSITIVES, _ROWS = (1, 0), (0, 1), (1, 1)
_ALIASES = {"recall": "sensitivity", "tpr": "sensitivity", "tnr": "specificity", "ppv": "precision"}


def parse_point(text: str) -> Point:
    """The point that follows the @ in a metric's name."""
    if not (match := re.fullmatch(rf"([a-z]+)=([-+]?{NUMBER})(%?)", text)):
        raise InputError(f"Cannot read the point {quoted(text)}. A point looks like {_EXAMPLES}.")
    kind, exact = _ALIASES.get(match[1], match[1]), Fraction(match[2]) / (100 if match[3] else 1)
    number = float(exact)
    if kind == "cutoff":
        return AtCutoff(f"cutoff={number:.15g}", number)
    if kind == "top" and number >= 1 and not match[3]:
        return Along(f"top={number:.15g}", _ROWS, amount=number)
    if kind not in ("fpr", "specificity", "sensitivity", "precision", "top"):
        raise InputError(f"There is no point {quoted(kind)}. A point looks like {_EXAMPLES}.")
    if not 0 <= number <= 1 or (kind == "top" and number == 0):
        raise InputError(f"The point {quoted(text)} needs a share from 0 to 1, or a percentage with %.")
    if kind == "top":
        return Along(f"top={float(100 * exact):.15g}%", _ROWS, number)
    name = f"{kind}={number:.15g}"
    if kind == "precision":
        return AtPrecision(name, number)
    return (
        Along(name, _POSITIVES, number)
        if kind == "sensitivity"
        else Along(name, _NEGATIVES, float(exact if kind == "fpr" else 1 - exact))
    )


def why_unreachable(point: Point) -> str | None:
    """Why a group may lack the point, whichever metric is read there."""
    if isinstance(point, AtPrecision):
        return f"no cut-off reaches a precision of {point.precision:g}"
    if not isinstance(point, Along) or point.along == _ROWS:
        return f"there are fewer than {point.amount:,.12g} rows" if isinstance(point, Along) and point.amount else None
    return "there are no negative rows" if point.along == _NEGATIVES else "there are no positive rows"


@dataclass(frozen=True)
class OfPoint(OfRanking):
    """A formula of the four counts at a point. Its interval covers the luck of finding that point too."""

    formula: AtPoint
    interval: Method | None = "closed form"
    bounds: tuple[float, float] = (0, 1)
    is_ratio: bool = False
    is_count: bool = False

    @property
    def influence(self) -> OnPoint | None:  # type: ignore[override]
        return None if self.is_count else OnPoint(self.formula)

    def obstacle(self, classifier: Classifier) -> str | None:
        if isinstance(self.formula.of_counts, formulas.NetBenefit):
            return classifier.lacks_probabilities() or super().obstacle(classifier)
        return super().obstacle(classifier)

    def is_resampled(self, asked: bool, named: bool) -> bool:
        return False

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        measure = super().measure(estimand, observed)
        if self.is_count:
            return measure._replace(value=np.ldexp(measure.value, observed.exponent))
        if self.average or estimand.per_class:
            return measure
        return measure._replace(note=self._notes_on_ties(observed.blocks(self.rankings(estimand)[0])))

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        return None

    def shape(self, rankings: Rankings, flat: np.ndarray) -> Shape:
        if self.average not in (None, "micro"):
            return (
                InRange(self.bounds, rankings.sizes.min(axis=0))
                if math.isfinite(sum(self.bounds))
                else Plain(self.bounds)
            )
        (blocks,) = rankings.blocks
        (flagged, counts), formula = self.formula.point.place(blocks), self.formula.held_in_place(blocks)
        squares = np.concatenate([blocks.total(blocks.square[::-1] * share) for share in (flagged, 1 - flagged)])
        cells = Cells(counts, squares if rankings.weighted else None)
        if isinstance(formula, formulas.Proportion):
            return Share(cells, formula)
        shape, places = (
            OfCells(cells, formula, self.bounds, self.is_ratio, by_group=True),
            self.formula.point.plausible(blocks),
        )
        if places is None:
            return shape
        return Spanning(shape, self.formula(blocks), self.formula.of_counts(*places), WINDOW, self.bounds)

    def unsupported(self, rankings: Rankings) -> tuple[np.ndarray, str] | None:
        point = self.formula.point
        is_recall = self.formula.of_counts in (formulas.sensitivity, formulas.sensitivity.complement)
        if point.rows_at_stake(rankings.blocks[0]) is None or (isinstance(point, AtPrecision) and is_recall):
            return None
        few = rankings.mean(lambda blocks: np.less(point.rows_at_stake(blocks), FEWEST_AT_STAKE - 1e-9)) > 0  # type: ignore[arg-type]
        cls = "negative" if isinstance(point, Along) and point.along == _NEGATIVES else "positive"
        return few, f"no interval: fewer than {FEWEST_AT_STAKE} {cls} rows lie to one side of the point"

    def _notes_on_ties(self, blocks: Blocks) -> Notes:
        """Where no cut-off gives the value, the values that those to each side of it give."""
        flagged, counts = self.formula.point.place(blocks)
        several = blocks.weight.sum(axis=0) ** 2 > blocks.square.sum(axis=0) * (1 + 1e-9)
        ties = np.flatnonzero((flagged > 0) & (flagged < 1) & several & ~np.isnan(counts[0])[blocks.group])
        if not len(ties):
            return ""
        notes, totals = texts((blocks.groups,)), blocks.totals[::-1, blocks.group[ties]]
        without, with_them = (
            self.formula.of_counts(*above, *(totals - above)).tolist()
            for above in (blocks.above[::-1, ties], blocks.reached[::-1, ties])
        )
        notes[blocks.group[ties]] = [
            f"{AMONG_TIES} {score:.6g}: it is {low:.4f} without them, {high:.4f} with them"
            for score, low, high in zip(blocks.order.scores(blocks.key[ties]).tolist(), without, with_them, strict=True)
        ]
        return notes


@dataclass(frozen=True)
class CostAtPoint(OfPoint):
    """The cost of the errors, at the prices of the classifier's cut-off rule."""

    def obstacle(self, classifier: Classifier) -> str | None:
        return super().obstacle(classifier) or classifier.lacks_costs()

    def forms(self, classifier: Classifier) -> list[tuple[Estimator, bool]]:
        assert classifier.chosen_by is not None
        return [(replace(self, formula=replace(self.formula, of_counts=classifier.chosen_by.objective)), False)]


@dataclass(frozen=True)
class ChosenScore:
    """A formula of blocks: the observed score that the rule of a point picks."""

    point: Point

    def __call__(self, blocks: Blocks) -> np.ndarray:
        if isinstance(self.point, AtCutoff):
            return np.full(blocks.groups, self.point.cutoff)
        rule = self.point.rule(blocks.exponent)
        assert rule is not None
        block, counts = rule.choose(blocks)
        reached = ~np.isnan(counts[0] + self.point.place(blocks).counts[0])
        return np.where(reached, blocks.order.scores(blocks.key[block]), np.nan)


@dataclass(frozen=True)
class CutoffAtPoint(OfRanking):
    interval: Method | None = None
    averages: bool = False

    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        values = [self.formula(sums.blocks(ranked)) for ranked in self.rankings(estimand)]
        return np.stack(values, axis=1) if estimand.per_class else values[0]

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        return None
