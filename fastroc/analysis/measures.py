"""Each result's value, variance and influence, in the groups of one grouping."""

from functools import cached_property
from typing import Any

import numpy as np

from fastroc.analysis.rankings import Rankings, column_name, combined, targets
from fastroc.analysis.study import Grouping, Study, Want
from fastroc.engine.tally import Tally
from fastroc.inputs.batch import Model
from fastroc.stats import blocks as ranked
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import Metric
from fastroc.stats.influence import Clusters, units_of
from fastroc.stats.intervals import Measure, add_note, texts
from fastroc.stats.tables import Gradient, Tables, defined, derivatives, mean_over_classes, share_slopes


class Measures:
    """Measures from the tally of the log and the blocks of its rankings."""

    def __init__(self, study: Study, grouping: Grouping, tally: Tally, rankings: Rankings | None) -> None:
        self._study, self._grouping, self._tally, self._rankings = study, grouping, tally, rankings
        self.group = grouping.of(tally.entries).astype(np.intp)
        cluster = tally.entries.cluster and tally.entries.cluster.codes
        self.units = units_of(grouping.size, self.group, cluster, tally.sums, tally.products)
        self._skews = study.options.ci == "bca" and grouping.whole
        self._tables: dict[tuple[Model, bool], Tables] = {}

    def tables(self, model: Model, losses: bool = False) -> Tables:
        if (model, losses) not in self._tables:
            entries, sums = self._tally.entries, self._tally.sums
            self._tables[model, losses] = self._study.tables(
                model, losses, entries, self.group, self._grouping.size, sums
            )
        return self._tables[model, losses]

    def of(self, want: Want, metric: Metric) -> Measure:
        if metric.family == "cutoff":
            cutoff = self._study.cutoffs[want.model]
            nobody = np.inf if self._study.job.higher[want.model] else -np.inf
            return Measure(
                np.full(
                    self._grouping.size, np.nan if cutoff is None else cutoff if cutoff == cutoff else nobody, float
                )
            )
        if metric.family != "ranking":
            return self._of_classes(want, metric) if want.per_class else self._of_table(want, metric)
        if metric.ranks == "cluster":
            return self._within_clusters(want)
        own = targets(self._study, want, metric)
        if metric.average in ("macro", "weighted"):
            return self._average(want, metric, [self._blocks(target) for target in own])
        found = [self._of_ranking(metric, target) for target in own]
        if not want.per_class:
            return found[0]
        value = np.stack([each.value for each in found], axis=1)
        variances = [each.variance for each in found if each.variance is not None]
        sizes = tuple(np.stack(side, axis=1) for side in zip(*(each.sizes for each in found), strict=True))
        return Measure(value, np.stack(variances, axis=1) if variances else None, sizes=sizes)

    @cached_property
    def lone(self) -> np.ndarray:
        """(group, class): whether one cluster holds all of its rows."""
        assert isinstance(self.units, Clusters)
        label, shape = self._tally.entries.label.codes, (self._grouping.size, self._study.count)
        alone = np.isnan(self.units.leverage(label, shape[1]))
        return np.bincount(self.group * shape[1] + label, alone, shape[0] * shape[1]).reshape(shape) > 0

    def _measured(self, value: np.ndarray, gradient: Gradient, **extras: Any) -> Measure:
        influence = self.units.influence(gradient)
        skew = self.units.skew(influence) if self._skews else None
        return Measure(value, self.units.variance(influence), influence, skew=skew, **extras)

    def _effective(self, members: Any) -> np.ndarray:
        """Kish's effective number of units among the rows that are `members`, for where a variance is zero."""
        gradient = Gradient(members * np.ones(len(self.group)), {})
        rows = np.bincount(self.group, gradient.constant * self._tally.sums[None], self._grouping.size)
        return rows * rows / self.units.variance(self.units.influence(gradient))

    def _of_table(self, want: Want, metric: Metric) -> Measure:
        tables = self.tables(want.model, metric.family == "losses")
        value, note = tables.value(metric), ""
        if metric.average in ("macro", "weighted"):
            note = _left_out(tables.by_class(metric), tables.present, metric)
        if metric.is_count:
            return Measure(np.ldexp(value, self._tally.exponent))
        if not self._grouping.intervals:
            return Measure(value, note=note)
        constant, slopes = tables.gradient(metric)
        gradient = Gradient(constant, {(want.model, name): slope for name, slope in slopes.items()})
        found = self._measured(value, gradient, note=note)
        if metric.trials is None or metric.average:
            return found
        if not np.any((value == 0) | (value == 1) | ~(found.variance > 1e-28)):  # type: ignore[operator]
            return found._replace(sizes=(value,))  # Wilson's trials follow from the variance
        return found._replace(sizes=(self._effective(tables.members(metric)),))

    def _of_classes(self, want: Want, metric: Metric) -> Measure:
        tables = self.tables(want.model)
        value = tables.by_class(metric)
        if metric.is_count or not self._grouping.intervals:
            return Measure(np.ldexp(value, self._tally.exponent) if metric.is_count else value)
        variance = self.units.class_variance(tables, derivatives(metric.formula, tables.counts))
        if metric.trials is None:
            return Measure(value, variance)
        spread = self.units.class_variance(tables, derivatives(metric.trials, tables.counts))
        return Measure(value, variance, sizes=(metric.trials(*tables.counts) ** 2 / spread,))

    def _blocks(self, target: Any) -> Blocks:
        assert self._rankings is not None
        return self._rankings.blocks[self._grouping, target]

    def _of_ranking(self, metric: Metric, target: Any) -> Measure:
        blocks, grouping = self._blocks(target), self._grouping
        value = defined(metric.formula(blocks))
        if not (grouping.intervals and metric.influence):
            return Measure(value)
        name = column_name(grouping, target.model, metric, target)
        if target.cls is None:
            return self._measured(value, Gradient(np.zeros(1), {name: np.ones(1)}), sizes=self._sizes_of_all())
        side = (self._tally.entries.label.codes == target.cls).view(np.uint8)
        if isinstance(self.units, Clusters):
            slope = self.units.leverage(side, 2) if metric.interval == "delong" else np.ones(1)
            sizes = (self._effective(1 - side), self._effective(side))
            return self._measured(value, Gradient(np.zeros(1), {name: slope}), sizes=sizes)
        linear, influence = metric.influence(blocks, True), None
        if name in self._tally.sums:
            factor = linear.scale / metric.influence(blocks, False).scale
            influence = {name: factor[side, self.group]}
        skew = linear.skew(blocks) if self._skews else None
        return Measure(value, linear.variance(blocks), influence, tuple(blocks.sizes), skew=skew)

    def _sizes_of_all(self) -> tuple[np.ndarray, np.ndarray]:
        """Cautious sizes for a score-type bound on a metric of several rankings: as for one, with even classes."""
        half = self._effective(1) / 2
        return half, half

    def _average(self, want: Want, metric: Metric, blocks: list[Blocks]) -> Measure:
        values = np.stack([defined(metric.formula(own)) for own in blocks], axis=1)
        shares = combined(metric, blocks, values)
        value, note = mean_over_classes(values, shares), _left_out(values, np.True_, metric)
        if not (self._grouping.intervals and metric.influence):
            return Measure(value, note=note)
        name, label = column_name(self._grouping, want.model, metric), self._tally.entries.label.codes
        cell, constant = self.group * values.shape[1] + label, np.zeros(1)
        if (
            metric.ranks == "pairs"
        ):  # the classes' weights follow their sizes, so only a row's place in its class counts
            constant = -(np.bincount(cell, self._tally.sums[name]) / np.bincount(cell, self._tally.sums[None]))[cell]
        elif metric.average == "weighted":
            constant = share_slopes(values, shares, np.stack([own.totals[1] for own in blocks], axis=1)).ravel()[cell]
        slope = np.ones(1)
        if isinstance(self.units, Clusters) and metric.interval == "delong":
            slope = self.units.leverage(label, values.shape[1])
        return self._measured(value, Gradient(constant * slope, {name: slope}), sizes=self._sizes_of_all(), note=note)

    def _within_clusters(self, want: Want) -> Measure:
        units = self.units
        assert isinstance(units, Clusters) and self._rankings is not None
        blocks = self._rankings.within_clusters(self._grouping, want.model, units.unit_group, units.unit_cluster)
        aucs = ranked.auc(blocks)
        rows, aucs = np.where(np.isnan(aucs), 0, blocks.totals.sum(axis=0)), np.nan_to_num(aucs)
        total = np.bincount(units.unit_group, rows, units.groups)
        value = np.bincount(units.unit_group, rows * aucs, units.groups) / total
        if not self._grouping.intervals:
            return Measure(value)
        influence = rows * (aucs - value[units.unit_group]) / total[units.unit_group]
        return Measure(value, units.variance(influence), influence, skew=units.skew(influence))


def _left_out(values: np.ndarray, present: Any, metric: Metric) -> Any:
    """The notes of an average over (group, class) `values`."""
    undefined = (np.isnan(values) & present).any(axis=1)
    if not undefined.any():
        return ""
    notes = texts(undefined.shape)
    left_out = "a class for which it is undefined, such as one with no true rows, is left out of the average"
    add_note(notes, undefined, left_out if np.isnan(metric.fill) else "a class that was never predicted counts as 0")
    return notes
