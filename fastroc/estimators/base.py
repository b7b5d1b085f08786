"""What every family of metrics has: an estimator that declares what it needs, and then reads it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import Entries, Grouping
from fastroc.errors import listing
from fastroc.inference.cells import Cells
from fastroc.inference.intervals import Measure, Method, Notes, Scale, add_note, texts
from fastroc.inference.variance import IndependentRows, Influence
from fastroc.inputs.batch import Model
from fastroc.results import ClassName
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.cutoffs import Rule
from fastroc.stats.formulas import OfCounts
from fastroc.stats.influences import RankInfluence
from fastroc.stats.logistic import Fit, Fitted
from fastroc.stats.losses import RowValue
from fastroc.stats.tables import Tables

Average = Literal["macro", "micro", "weighted"]
# What is ranked: one class against the rest; the same with all classes weighing alike; every pair of row and class.
Scheme = Literal["class", "balanced", "micro"]


class Needs(NamedTuple):
    """What an estimator reads. The planner adds these up, and schedules the passes that yield them."""

    predictions: bool = False  # the confusion table
    row_values: tuple[RowValue, ...] = ()  # their sums
    ranking: Resolution | None = None
    within_clusters: bool = False  # each cluster's own ranking
    fit: Fit | None = None


class RowColumn(NamedTuple):
    """Names a model's value for each row, in tallies and influences."""

    model: Model
    value: RowValue


class FitColumn(NamedTuple):
    """Names a regression in each group, and each row's influence on it."""

    model: Model
    grouping: Grouping
    fit: Fit


class Ranked(NamedTuple):
    """Names one ranking of a model's scores."""

    model: Model
    scheme: Scheme
    cls: int | None  # None for "micro"


class Trace(NamedTuple):
    """Names each row's influence on a metric of one ranking, or on its average over those of all classes."""

    model: Model
    grouping: Grouping
    influence: RankInfluence
    scheme: Scheme
    cls: int | None
    average: Average | None = None


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model, with what the log has settled about it."""

    model: Model
    higher: bool  # whether a high score means positive
    rule: Rule | None  # that chooses its cut-off
    threshold: float | np.generic | None  # that cut-off, if it is given
    chosen_by: Rule | None  # the rule behind its cut-off, on its own rows or on others
    probabilities: bool  # whether its scores can be
    predicts: bool  # whether it has predicted classes
    class_names: tuple[ClassName, ...]
    positive: int | None
    positions: np.ndarray | None  # of the classes on a line, if they have an order
    clustered: bool
    is_sample: bool  # whether its rows are one of several samples that are compared

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def by_cutoff(self) -> bool:
        """Whether its predictions come from comparing scores with a cut-off."""
        return self.model.score is not None and self.model.pred is None

    @property
    def table_classes(self) -> int:
        """The classes of its confusion table: all, or two where a score sets the positive class against the rest."""
        return 2 if self.by_cutoff else self.classes

    @cached_property
    def sides(self) -> np.ndarray:
        """For each class, 1 if it is the positive one, or without any such the second; else 0."""
        return (np.arange(self.classes) == (1 if self.positive is None else self.positive)).view(np.uint8)

    @property
    def cutoff_for_nobody(self) -> float:
        """How a cut-off that flags no row is reported."""
        return np.inf if self.higher else -np.inf

    def tables(self, entries: Entries, groups: int, weight: np.ndarray) -> Tables:
        """Its confusion tables, from entries of this weight. Without predictions, every row counts as right."""
        actual, positive, predicted = entries.label, self.positive, entries.predicted
        if self.table_classes != self.classes:
            actual, positive = (actual == positive).view(np.uint8), 1
        if predicted is None:
            predicted = actual
        elif self.by_cutoff and positive == 0:
            predicted = 1 - predicted
        positions = self.positions if self.table_classes > 2 else None
        return Tables((groups, self.table_classes), entries.group, actual, predicted, weight, positive, positions)

    def lacks_scores(self) -> str | None:
        return "there are no scores: give score or proba" if self.model.score is self.model.proba is None else None

    def lacks_probabilities(self) -> str | None:
        return self.lacks_scores() or (None if self.probabilities else f"{self._scale}, so they are not probabilities")

    def lacks_predictions(self) -> str | None:
        return None if self.predicts else f"{self._scale}: give a cutoff"

    def lacks_costs(self) -> str | None:
        return None if self.chosen_by and self.chosen_by.costs else 'it needs the costs, as in cutoff="cost(fn=5,fp=1)"'

    def lacks_positive(self) -> str | None:
        return f"it needs positive, one of {listing(self.class_names)}" if self.positive is None else None

    @property
    def _scale(self) -> str:
        return "scores outside [0, 1]" if self.higher else 'direction is "lower"'


@dataclass(frozen=True, eq=False)
class Estimand:
    """One result: a classifier's metric, as one value or as one for each class."""

    classifier: Classifier
    name: str  # in the report, where the plain name of a metric may stand for its macro average
    estimator: "Estimator"
    scale: Scale
    per_class: bool = False
    overall_only: bool = False  # whether it is left out of slices and differences, since nobody asked for it

    @property
    def spares_interval(self) -> bool:
        """Whether it goes without one, since nobody asked for it and its influences by cluster would take long."""
        return self.overall_only and self.classifier.clustered

    @cached_property
    def is_compared(self) -> bool:
        """Whether it gets differences between models."""
        is_setting = self.scale.method is None and not self.estimator.is_count
        return not (self.per_class or self.overall_only or is_setting)

    @property
    def model(self) -> Model:
        return self.classifier.model

    @property
    def rule(self) -> Rule | None:
        """The cut-off rule that it depends on."""
        return self.classifier.rule if self.estimator.needs.predictions else None


class Sums(Protocol):
    """What values are read from: the sums of each of some groups, which are parts of the log or resamples of it."""

    @property
    def groups(self) -> int: ...

    def entries(self) -> Entries:
        """The sums by group and class, those of the needed row values among them."""

    def tables(self, classifier: Classifier, predictions: bool = True) -> Tables: ...

    def blocks(self, ranked: Ranked) -> Blocks: ...

    def cutoff(self, classifier: Classifier) -> np.ndarray:
        """Each group's cut-off: infinite to flag nobody, and NaN if no score meets the rule."""

    def within_clusters(self, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's group, the weight of its clusters that have both classes, and that weight times their AUC."""


class Observed(Sums, Protocol):
    """The sums of the log itself, from which variances follow too."""

    grouping: Grouping
    fits: dict[FitColumn, Fitted]
    weighted: bool  # whether rows have weights
    exponent: int  # sums of weights are in units of 2 to this power

    @property
    def units(self) -> IndependentRows: ...

    def cells(self, classifier: Classifier, predictions: bool = True) -> Cells:
        """The four counts of `tables` with their squared weights, by group and class."""

    def clusters_with_both_classes(self, model: Model) -> int:
        """How many are behind `within_clusters`."""

    def influence(self, trace: Trace) -> Influence: ...


class Estimator(ABC):
    """How a family of metrics is computed. Subclasses are frozen dataclasses, whose fields tell its members apart."""

    needs: Needs
    interval: Method | None = "closed form"
    test: str = "paired delta method"  # the name of its test of a difference
    per_class: bool = False  # whether it sets one class against the rest, and so may exist for each class
    average: Average | None = None  # over the classes
    averages: bool = False  # whether such an average means anything
    influence: RankInfluence | None = None  # of a ranking's rows
    is_count: bool = False
    is_proportion: bool = False  # whether it is a share of some rows
    is_ratio: bool = False  # whether it is a ratio without an upper bound, whose interval is on the log scale
    formula_of_counts: OfCounts | None = None  # if it is a formula of the positive class's tp, fp, fn and tn
    fill: float = math.nan  # what an undefined class counts as in an average; NaN leaves it out
    rescale: tuple[float, float] | None = None  # finished results are multiplied by this, and shifted by that

    @property
    def guides_resamples(self) -> bool:
        """Whether its resamples take their first-order change from its influences."""
        return self.needs.within_clusters or (self.influence is not None and self.influence.guides_resamples)

    @property
    def compares_classes(self) -> bool:
        """Whether it has no variance where one cluster holds all the rows of a class."""
        return not (self.is_proportion or self.needs.row_values or self.needs.within_clusters)

    @abstractmethod
    def obstacle(self, classifier: Classifier) -> str | None:
        """Why the classifier cannot have this metric, if so."""

    @abstractmethod
    def value(self, estimand: Estimand, sums: Sums) -> np.ndarray:
        """The metric by group, or by group and class; NaN where it is undefined."""

    def measure(self, estimand: Estimand, observed: Observed) -> Measure:
        """The value, with its variance and its influences where it has them and the grouping gets intervals."""
        return Measure(self.value(estimand, observed))

    def remark(self, estimand: Estimand, observed: Observed) -> str | None:
        """What a reader must know of the value over all rows."""
        return None

    def forms(self, classifier: Classifier) -> list[tuple["Estimator", bool]]:
        """The results that the metric's name stands for: their estimators, and whether each is per class."""
        return [(self, False)]

    def averaged(self, average: Average) -> "Estimator":
        return replace(self, average=average)  # type: ignore[type-var]

    def rankings(self, estimand: Estimand) -> Sequence[Ranked]:
        """Those that must be made at the resolution in `needs`."""
        return ()

    def traces(self, estimand: Estimand, grouping: Grouping) -> Sequence[Trace]:
        """The influences that it takes from rankings: one for the value, or one for each class."""
        return ()

    def is_resampled(self, asked: bool, named: bool) -> bool:
        """Whether it is resampled, if the bootstrap was `asked` for or not, and if the user `named` it."""
        return self.interval is not None and (asked or self.interval == "bootstrap")


def class_forms(estimator: Estimator, classifier: Classifier, classes: int) -> list[tuple[Estimator, bool]]:
    """`Estimator.forms` for a metric of one class against the rest, where it tells apart so many classes."""
    if not estimator.per_class:
        return [(estimator, False)]
    forms = []
    if classifier.positive is not None:
        forms.append((estimator, False))
    elif classes > 2 and estimator.averages:
        forms.append((estimator.averaged("macro"), False))
    if classifier.positive is None or classes > 2:
        forms.append((estimator, True))
    return forms


def left_out_notes(undefined: np.ndarray, text: str | None = None) -> Notes:
    """The notes of an average over the classes, from where a (group, class) is undefined."""
    if not undefined.any():
        return ""
    notes = texts((len(undefined),))
    left_out = "a class for which it is undefined, such as one with no true rows, is left out of the average"
    add_note(notes, np.asarray(undefined.any(axis=1)), text or left_out)
    return notes
