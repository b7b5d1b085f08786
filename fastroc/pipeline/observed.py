"""The sums that the passes yield for one grouping, as estimators read them."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine.grouping import Entries, GroupedTallies
from fastroc.engine.tally import ROWS, SQUARED_WEIGHT, WEIGHT, Term
from fastroc.estimators.base import Classifier, FitColumn, Ranked, Trace
from fastroc.inference.cells import Cells
from fastroc.inference.design import Design
from fastroc.inference.variance import IndependentRows, Influence
from fastroc.inputs.batch import Model
from fastroc.pipeline.rows import Cutoffs
from fastroc.stats.blocks import Blocks
from fastroc.stats.logistic import Fitted
from fastroc.stats.tables import Tables


@dataclass
class ObservedSums:
    """Implements `estimators.base.Observed`. The passes fill it in."""

    design: Design
    tallies: GroupedTallies
    cutoffs: Cutoffs
    ranked: dict[Ranked, Blocks] = field(default_factory=dict)
    unit_influences: dict[Trace, np.ndarray] = field(default_factory=dict)  # as `Influence.by_unit`
    cluster_aucs: dict[Model, np.ndarray] = field(default_factory=dict)  # (3, unit): see `within_clusters`
    fits: dict[FitColumn, Fitted] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.grouping, self.groups, self.exponent = (
            self.tallies.grouping,
            self.tallies.grouping.size,
            self.design.exponent,
        )
        self.weighted = self.design.weighted
        self._cells: dict[tuple[Model, bool], Cells] = {}
        self._tables: dict[tuple[Model, bool], Tables] = {}

    @cached_property
    def units(self) -> IndependentRows:
        return self.design.units(self.tallies)

    def by_class(self, classes: int, term: Term = ROWS) -> np.ndarray:
        """One of the sums, as (group, class)."""
        entries, sums = self.entries(), np.zeros((self.groups, classes))
        sums[entries.group, entries.label] = entries.sums[term]
        return sums

    def entries(self) -> Entries:
        return self.tallies.entries()

    def tables(self, classifier: Classifier, predictions: bool = True) -> Tables:
        if (key := (classifier.model, predictions)) not in self._tables:
            entries = self.tallies.entries(classifier.model if predictions else None)
            self._tables[key] = classifier.tables(entries, self.groups, entries.sums[WEIGHT])
        return self._tables[key]

    def cells(self, classifier: Classifier, predictions: bool = True) -> Cells:
        if (key := (classifier.model, predictions)) not in self._cells:
            tables, square = self.tables(classifier, predictions), None
            if self.weighted:
                entries = self.tallies.entries(classifier.model if predictions else None)
                square = np.array(tables.counts_of(entries.sums[SQUARED_WEIGHT]))
            self._cells[key] = Cells(np.array(tables.counts), square)
        return self._cells[key]

    def blocks(self, ranked: Ranked) -> Blocks:
        return self.ranked[ranked]

    def cutoff(self, classifier: Classifier) -> np.ndarray:
        cutoff = self.cutoffs[classifier.model]
        if cutoff is None:
            return np.full(self.groups, math.nan)
        return np.full(self.groups, classifier.cutoff_for_nobody if math.isnan(float(cutoff)) else float(cutoff))

    def influence(self, trace: Trace) -> Influence:
        if trace in self.unit_influences:
            return Influence({}, by_unit=self.unit_influences[trace])
        return Influence({trace: 1})

    def within_clusters(self, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weight, weighted_auc, _ = self.cluster_aucs[model]
        return self.tallies.units.group, weight, weighted_auc

    def clusters_with_both_classes(self, model: Model) -> int:
        return int(self.cluster_aucs[model][2].sum())
