"""Each result's value, variance and influence, in the groups of one grouping."""

from functools import cached_property
from typing import Any

import numpy as np

from fastroc.analysis.rankings import Rankings, column_name, combined, targets
from fastroc.analysis.study import Grouping, Study, Want
from fastroc.engine.tally import WEIGHT, Tally
from fastroc.inputs.batch import Model
from fastroc.inputs.coded import Coded
from fastroc.kernels.tally import add_up
from fastroc.stats import blocks as ranked
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import Metric
from fastroc.stats.influence import UNITS, Clusters, Influence, Rows, Shares, units_of
from fastroc.stats.intervals import Measure, add_note, texts
from fastroc.stats.tables import Tables, defined, derivatives, mean_over_classes, share_slopes


class Measures:
    """Measures from the tally of the log and the blocks of its rankings."""

    def __init__(self, study: Study, grouping: Grouping, tally: Tally, rankings: Rankings | None) -> None:
        self._study, self._grouping, self._rankings = study, grouping, rankings
        self._skews = study.options.ci == "bca" and grouping.whole
        self._tables: dict[tuple[Model, bool], Tables] = {}
        keys, self.tally = tally.entries, tally
        group = grouping.of(keys)
        if keys.cluster or keys.by or keys.fold:
            self.tally, entry = tally.by_group(Coded(group, np.arange(grouping.size)), study.threads)
        self.group = (self.tally.entries.by[0].codes if self.tally.entries.by else group).astype(np.intp)
        rows = (grouping.size, self.group, self.tally.sums, self.tally.products)
        self.units = Rows(*rows)
        if keys.cluster:
            unit, unit_group, unit_cluster = units_of(
                grouping.size, group, keys.cluster.codes, len(study.survey.cluster)
            )
            self.units = Clusters(*rows, Shares(unit, entry, tally.sums), unit_group, unit_cluster)

    def tables(self, model: Model, losses: bool = False) -> Tables:
        if (model, losses) not in self._tables:
            entries, sums = self.tally.entries, self.tally.sums
            self._tables[model, losses] = self._study.tables(
                model, losses, entries, self.group, self._grouping.size, sums
            )
        return self._tables[model, losses]

    def of(self, want: Want, metric: Metric) -> Measure:
        if metric.family == "cutoff":
            cutoff = self._study.cutoffs[want.model]
            nobody = np.inf if self._study.job.higher[want.model] else -np.inf
            shown = np.nan if cutoff is None else nobody if np.isnan(float(cutoff)) else float(cutoff)
            return Measure(np.full(self._grouping.size, shown))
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

    def auc(self, want: Want) -> np.ndarray:
        """The AUC of the one ranking that a score's result is read from."""
        return ranked.auc(self._blocks(targets(self._study, want, self._study.wants[want])[0]))

    @cached_property
    def lone(self) -> np.ndarray:
        """(group, class): whether one cluster holds all of its rows."""
        assert isinstance(self.units, Clusters)
        return self.units.lone(self.tally.entries.label.codes, self._study.count)

    def _measured(self, value: np.ndarray, influence: Influence, **extras: Any) -> Measure:
        skew = self.units.skew(influence) if self._skews else None
        return Measure(value, self.units.variance(influence), influence, skew=skew, **extras)

    def _sized(self, found: Measure, *members: Any, usual: Any = None) -> Measure:
        """With Kish's effective number of units among each of these `members`, for where the variance says nothing."""
        flat = ((found.value == 0) | (found.value == 1) | ~(found.variance > 1e-28)) & ~np.isnan(found.value)  # type: ignore[operator]
        sizes = [found.value] * len(members) if usual is None else list(usual)
        for place, own in enumerate(members if flat.any() else ()):
            weights = own * np.ones(len(self.group))
            rows = np.bincount(self.group, weights * self.tally.sums[None], self._grouping.size)
            sizes[place] = np.where(flat, rows * rows / self.units.variance({None: weights}), sizes[place])
        return found._replace(sizes=tuple(sizes))

    def _of_table(self, want: Want, metric: Metric) -> Measure:
        tables = self.tables(want.model, metric.family == "losses")
        value, note = tables.value(metric), ""
        if metric.average in ("macro", "weighted"):
            note = _left_out(tables.by_class(metric), tables.present, metric)
        if metric.is_count:
            return Measure(np.ldexp(value, self.tally.exponent))
        if not self._grouping.intervals:
            return Measure(value, note=note)
        constant, slopes = tables.gradient(metric)
        influence = {None: constant} | {(want.model, name): slope for name, slope in slopes.items()}
        found = self._measured(value, influence, note=note)
        return found if metric.trials is None or metric.average else self._sized(found, tables.members(metric))

    def _of_classes(self, want: Want, metric: Metric) -> Measure:
        tables = self.tables(want.model)
        value = tables.by_class(metric)
        if metric.is_count or not self._grouping.intervals:
            return Measure(np.ldexp(value, self.tally.exponent) if metric.is_count else value)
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
            return self._of_several(self._measured(value, {name: 1}))
        side = (self.tally.entries.label.codes == target.cls).view(np.uint8)
        if isinstance(self.units, Clusters):
            own = self.units.jackknifed({name: 1}, side, 2) if metric.interval == "delong" else {name: 1}
            return self._sized(self._measured(value, own), 1 - side, side, usual=blocks.sizes)
        linear, influence = metric.influence(blocks, True), None
        if name in self.tally.sums:
            factor = linear.scale / metric.influence(blocks, False).scale
            influence = {name: factor[side, self.group]}
        skew = linear.skew(blocks) if self._skews else None
        return Measure(value, linear.variance(blocks), influence, tuple(blocks.sizes), skew=skew)

    def _of_several(self, found: Measure) -> Measure:
        """With cautious sizes for a score-type bound on several rankings: as for one, with even classes."""
        rows, squares = (
            np.bincount(self.group, own, self._grouping.size)
            for own in (self.tally.sums[None], self.tally.products[WEIGHT])
        )
        found = self._sized(found, 1, usual=[rows * rows / squares])
        return found._replace(sizes=(found.sizes[0] / 2,) * 2)

    def _average(self, want: Want, metric: Metric, blocks: list[Blocks]) -> Measure:
        values = np.stack([defined(metric.formula(own)) for own in blocks], axis=1)
        shares = combined(metric, blocks, values)
        value, note = mean_over_classes(values, shares), _left_out(values, np.True_, metric)
        if not (self._grouping.intervals and metric.influence):
            return Measure(value, note=note)
        name, label = column_name(self._grouping, want.model, metric), self.tally.entries.label.codes
        cell, constant = self.group * values.shape[1] + label, np.zeros(1)
        if (
            metric.ranks == "pairs"
        ):  # the classes' weights follow their sizes, so only a row's place in its class counts
            constant = -(np.bincount(cell, self.tally.sums[name]) / np.bincount(cell, self.tally.sums[None]))[cell]
        elif metric.average == "weighted":
            constant = share_slopes(values, shares, np.stack([own.totals[1] for own in blocks], axis=1)).ravel()[cell]
        influence: Influence = {None: constant, name: 1}
        if isinstance(self.units, Clusters) and metric.interval == "delong":
            influence = self.units.jackknifed(influence, label, values.shape[1])
        return self._of_several(self._measured(value, influence, note=note))

    def _within_clusters(self, want: Want) -> Measure:
        units = self.units
        assert isinstance(units, Clusters) and self._rankings is not None
        blocks = self._rankings.within_clusters(self._grouping, want.model, units.unit_group, units.unit_cluster)
        aucs = ranked.auc(blocks)
        rows, aucs = np.where(np.isnan(aucs), 0, blocks.totals.sum(axis=0)), np.nan_to_num(aucs)
        total = add_up(units.unit_group, units.groups, rows)
        value = add_up(units.unit_group, units.groups, rows, aucs) / total
        if not self._grouping.intervals:
            return Measure(value)
        return self._measured(value, {UNITS: rows * (aucs - value[units.unit_group]) / total[units.unit_group]})


def _left_out(values: np.ndarray, present: Any, metric: Metric) -> Any:
    """The notes of an average over (group, class) `values`."""
    undefined = (np.isnan(values) & present).any(axis=1)
    if not undefined.any():
        return ""
    notes = texts(undefined.shape)
    left_out = "a class for which it is undefined, such as one with no true rows, is left out of the average"
    add_note(notes, undefined, left_out if np.isnan(metric.fill) else "a class that was never predicted counts as 0")
    return notes
