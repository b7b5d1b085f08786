"""The bootstrap of the results over all rows: their values in each resample, and the intervals that follow."""

from dataclasses import replace

import numpy as np

from fastroc.engine.log import Log
from fastroc.engine.tally import WEIGHT, Term
from fastroc.estimators.areas import Auc
from fastroc.estimators.base import Estimand, Ranked, RowColumn
from fastroc.inference import bootstrap
from fastroc.inference.resampling import GroupSums
from fastroc.inference.variance import Influence
from fastroc.inputs.batch import Model
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.rankings import Rankings, fineness
from fastroc.pipeline.resamples import CellDrawer, Drawer, Drawn, GroupDrawer, ResampledSums, Wanted
from fastroc.pipeline.rows import LogReader
from fastroc.plan import Resampling, gets_bootstrap_interval, resampled_rankings
from fastroc.results import Differences
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import coarsened
from fastroc.study import Study
from fastroc.threads import each, joined, stretches

HIDDEN_VARIANCE = 1e-3  # the share of the AUC's variance that may lie inside the blocks, unseen by resamples
# Where that part is added back to first order, what remains shrinks with the rows. So this share may then lie inside
# for each row of the rarer class, up to a limit.
CORRECTED_PER_ROW, MOST_CORRECTED = 2e-7, 0.05
DRAWN_AT_ONCE = 2**16  # numbers in one task's resamples, so that its arrays stay in the cache
MOST_AT_ONCE = 500
LEAST_GROUP_DRAWS, MOST_DRAWN = 32, 2**20  # resamples that fill the vector units, unless they would take more numbers
NUDGE = 2.0**-14  # the share of a resample's change by which the blocks' own first-order change is measured
# Resamples of fewer effective units than this vary too little. Where units are unequal that holds for more of them.
FEW_UNITS, FEW_UNEQUAL_UNITS = 20, 100

Replicates = dict[Estimand, np.ndarray]  # the resamples are along the last axis


class Bootstrap:
    """Resamples some results, and puts their intervals and those of their differences into the estimates."""

    def __init__(self, study: Study, plan: Resampling, results: GroupEstimates) -> None:
        self._study, self._plan, self._results, self._observed = study, plan, results, results.observed
        self._wanted = Wanted(self._tables(), {ranked: self._coarsened(ranked) for ranked in plan.blocks})
        self._first_order: dict[Estimand, GroupSums] = {}

    def run(self, log: Log | None, reader: LogReader, rankings: Rankings | None, threads: int) -> None:
        options, results = self._study.options, self._results
        drawer: Drawer = CellDrawer(self._observed, self._wanted)
        how = ", stratified" if options.stratify else ""
        if self._plan.by_groups:
            assert log is not None
            drawer, how = self._group_drawer(log, reader, rankings), how or results.observed.units.suffix

        size = max(drawer.size, 1)
        least = max(min(LEAST_GROUP_DRAWS, MOST_DRAWN // size), 1) if self._plan.by_groups else 1
        at_once = min(max(DRAWN_AT_ONCE // size, least), MOST_AT_ONCE)
        parts = each(
            lambda span: self._replicates(drawer(span, options.seed)), stretches(options.resamples, at_once), threads
        )
        replicates = {name: joined([part[name] for part in parts]) for name in parts[0]}
        for estimand in self._plan.estimands:
            unmet = estimand.rule and self._observed.cutoffs[estimand.model] is None
            if gets_bootstrap_interval(self._study, estimand) and not unmet:
                self._set_interval(estimand, replicates, how)
        for (left, right), closed in results.diffs.items():
            if left in replicates and right in replicates:
                gaps = replicates[left] - replicates[right]
                resampled = results.diffs[left, right] = (
                    bootstrap.difference(closed.value, gaps, options.level, how) or closed
                )
                if self._rests_on_few(left, 0) or self._differs_on_few(left, right, resampled):
                    bootstrap.widen(resampled, (0,), closed)

    def _tables(self) -> dict[Model | None, list[Term]]:
        tables: dict[Model | None, dict[Term, None]] = {}
        for estimand in self._plan.estimands:
            needs = estimand.estimator.needs
            if not (estimand.rule or needs.within_clusters or needs.ranking is not None):
                terms = tables.setdefault(estimand.model if needs.predictions else None, {WEIGHT: None})
                terms |= dict.fromkeys(Term(1, RowColumn(estimand.model, value)) for value in needs.row_values)
        return {table: list(terms) for table, terms in tables.items()}

    def _coarsened(self, ranked: Ranked) -> Blocks:
        users = [estimand for estimand in self._plan.estimands if ranked in resampled_rankings(estimand)]
        study, blocks, hidden = self._study, self._observed.blocks(ranked), HIDDEN_VARIANCE
        if self._plan.by_groups and all(estimand.estimator.guides_resamples for estimand in users):
            hidden = np.clip(CORRECTED_PER_ROW * np.nan_to_num(blocks.sizes).min(), hidden, MOST_CORRECTED)
        return coarsened(blocks, self._plan.blocks[ranked], study.profile.rows, fineness(study), hidden)

    def _group_drawer(self, log: Log, reader: LogReader, rankings: Rankings | None) -> GroupDrawer:
        observed, measures = self._observed, self._results.measures
        traces = {}
        if rankings and not self._study.design.clustered:
            guided = [estimand for estimand in self._plan.estimands if estimand.estimator.guides_resamples]
            wanted = (estimand.estimator.traces(estimand, observed.grouping) for estimand in guided)
            traces = {trace: rankings.column(trace, observed) for of_estimand in wanted for trace in of_estimand}
        values = rankings.values if rankings and traces else ()
        drawer = GroupDrawer(self._study, observed, self._wanted, log, replace(reader, traces=traces), values)
        for estimand in self._plan.estimands:
            if estimand.estimator.guides_resamples:
                self._first_order[estimand] = drawer.first_order(measures[estimand].influences)
        return drawer

    def _replicates(self, drawn: Drawn) -> Replicates:
        sums = ResampledSums(self._study, self._observed, self._wanted, drawn)
        nudged = (
            ResampledSums(self._study, self._observed, self._wanted, self._nudged(drawn)) if self._first_order else sums
        )
        replicates: Replicates = {}
        for estimand in self._plan.estimands:
            if estimand in self._first_order:
                replicates[estimand] = self._corrected(estimand, drawn, sums, nudged).T
            else:
                replicates[estimand] = estimand.estimator.value(estimand, sums).T
        return replicates

    def _nudged(self, drawn: Drawn) -> Drawn:
        """The log's own blocks, moved a little way towards each resample's."""
        weights = {ranked: blocks.weight[:, None] for ranked, blocks in self._wanted.blocks.items()}
        return drawn._replace(
            weights={key: seen + NUDGE * (drawn.weights[key] - seen) for key, seen in weights.items()}
        )

    def _corrected(self, estimand: Estimand, drawn: Drawn, sums: ResampledSums, nudged: ResampledSums) -> np.ndarray:
        """A result's resamples, whose first-order change comes from the rows' influences and the rest from blocks.

        Blocks alone would blur a small difference between two models.
        """
        assert drawn.times is not None
        measure, estimator = self._results.measures[estimand], estimand.estimator
        change = self._first_order[estimand].resampled(drawn.times).reshape(-1, *measure.value.shape[1:])
        if not resampled_rankings(estimand):
            return measure.value + change
        missed = change - (estimator.value(estimand, nudged) - measure.value) / NUDGE
        return estimator.value(estimand, sums) + np.where(np.abs(missed) > 1e-10, missed, 0)  # less is rounding

    def _set_interval(self, estimand: Estimand, replicates: Replicates, how: str) -> None:
        options, estimates, measure = (
            self._study.options,
            self._results.estimates[estimand],
            self._results.measures[estimand],
        )
        acceleration = None
        if options.ci == "bca" and measure.variance is not None and not estimand.per_class:
            acceleration = self._observed.units.skew(measure.influences[0]) / (6 * measure.variance[0] ** 1.5)
        closed = estimates._replace(low=estimates.low.copy(), high=estimates.high.copy())
        for cls, values in enumerate(np.atleast_2d(replicates[estimand])):
            at = (0, cls) if estimand.per_class else (0,)
            bootstrap.replace_interval(estimates, at, estimand.scale, values, options.level, how, acceleration)
            if not self._rests_on_few(estimand, cls):
                continue
            if self._is_textbook_auc(estimand):
                bootstrap.note_few_rows(estimates, at, FEW_UNITS)
            else:
                bootstrap.widen(estimates, at, closed)

    def _is_textbook_auc(self, estimand: Estimand) -> bool:
        """Whether it is the AUC of plain rows. As with DeLong's, whoever names that interval gets the published one."""
        design = self._study.design
        return isinstance(estimand.estimator, Auc) and not (design.clustered or design.weighted)

    def _rests_on_few(self, estimand: Estimand, cls: int) -> bool:
        """Whether a result, or that of one of its classes, has too few effective units for resamples to be trusted."""
        influences, design = self._results.measures[estimand].influences, self._study.design
        influence = (
            influences[cls] if influences else Influence({}, samples=np.arange(estimand.classifier.classes) == cls)
        )
        least = FEW_UNEQUAL_UNITS if design.clustered or design.weighted else FEW_UNITS
        return bool(self._observed.units.effective_units(influence)[0] < least)

    def _differs_on_few(self, left: Estimand, right: Estimand, resampled: Differences) -> bool:
        """Whether a difference varies no more than a few rows that the models predict differently would make it."""
        shapes = (self._results.measures[estimand].shape for estimand in (left, right))
        return any(
            shape is not None and resampled.se[0] ** 2 < FEW_UNITS * np.max(shape.step()) ** 2 for shape in shapes
        )
