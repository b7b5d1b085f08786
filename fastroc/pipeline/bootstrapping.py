"""The bootstrap of the results over all rows: their values in each resample, and the intervals that follow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastroc.engine.log import Log
from fastroc.engine.tally import WEIGHT, Term
from fastroc.estimators.base import Estimand, Ranked, RowColumn
from fastroc.inference import bootstrap
from fastroc.inference.resampling import GroupSums
from fastroc.inputs.batch import Model
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.rankings import Rankings, fineness
from fastroc.pipeline.resamples import CellDrawer, Drawer, Drawn, GroupDrawer, ResampledSums, Wanted
from fastroc.pipeline.rows import LogReader
from fastroc.plan import Resampling, gets_bootstrap_interval, resampled_rankings
from fastroc.stats import formulas
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import coarsened
from fastroc.stats.cutoffs import SIDES, YOUDEN, Rule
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

Replicates = dict[Estimand | tuple[Estimand, Ranked], np.ndarray]  # the resamples are along the last axis


class Bootstrap:
    """Resamples some results, and puts their intervals and those of their differences into the estimates."""

    def __init__(self, study: Study, plan: Resampling, results: GroupEstimates) -> None:
        self._study, self._plan, self._results, self._observed = study, plan, results, results.observed
        self._wanted = Wanted(self._tables(), {ranked: self._coarsened(ranked) for ranked in plan.blocks})
        self._largest_gaps = {estimand: self._sides(estimand) for estimand in plan.estimands}
        self._first_order: dict[Estimand, GroupSums] = {}

    def run(self, log: Log | None, reader: LogReader, rankings: Rankings | None, threads: int) -> None:
        options, results = self._study.options, self._results
        drawer: Drawer = CellDrawer(self._observed, self._wanted)
        how = ", stratified" if options.stratify else ""
        if self._plan.by_groups:
            assert log is not None
            drawer, how = self._group_drawer(log, reader, rankings), how + results.confidence.unit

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
                results.diffs[left, right] = bootstrap.difference(closed.value, gaps, options.level, how) or closed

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
        if self._plan.by_groups and all(estimand.estimator.influence for estimand in users):
            hidden = np.clip(CORRECTED_PER_ROW * np.nan_to_num(blocks.sizes).min(), hidden, MOST_CORRECTED)
        return coarsened(blocks, self._plan.blocks[ranked], study.profile.rows, fineness(study), hidden)

    def _sides(self, estimand: Estimand) -> list[tuple[Ranked, Rule]]:
        """If a result is the largest difference of two rates: each class's ranking, and the rule that finds it."""
        rules: Sequence[Rule] = ()
        if estimand.scale.method == "maximum" and not estimand.estimator.average:
            rules = SIDES
        elif estimand.rule == YOUDEN and estimand.estimator.formula_of_counts is formulas.youden:
            rules = [YOUDEN]
        return [
            (ranked, max(rules, key=lambda rule: rule.best(self._wanted.blocks[ranked])[0]))
            for ranked in (resampled_rankings(estimand) if rules else ())
        ]

    def _group_drawer(self, log: Log, reader: LogReader, rankings: Rankings | None) -> GroupDrawer:
        observed, measures = self._observed, self._results.measures
        traces = {}
        if rankings and not self._study.design.clustered:
            wanted = (estimand.estimator.traces(estimand, observed.grouping) for estimand in self._plan.estimands)
            traces = {trace: rankings.column(trace, observed) for of_estimand in wanted for trace in of_estimand}
        values = rankings.values if rankings and traces else ()
        drawer = GroupDrawer(self._study, observed, self._wanted, log, replace(reader, traces=traces), values)
        for estimand in self._plan.estimands:
            if estimand.estimator.influence or estimand.estimator.needs.within_clusters:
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
            for ranked, side in self._largest_gaps[estimand] if self._plan.by_groups else ():
                # The spread of the difference at a fixed cut-off tells how dependent the rows are.
                (block,), counts = side.choose(self._wanted.blocks[ranked]).block, sums.blocks(ranked).counts(side)
                replicates[estimand, ranked] = formulas.youden(*(c.reshape(sums.groups, -1)[:, block] for c in counts))
        return replicates

    def _nudged(self, drawn: Drawn) -> Drawn:
        """The log's own blocks, moved a little way towards each resample's."""
        weights = {ranked: blocks.weight[:, None] for ranked, blocks in self._wanted.blocks.items()}
        return drawn._replace(weights={key: own + NUDGE * (drawn.weights[key] - own) for key, own in weights.items()})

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
        options, rule, sides = self._study.options, estimand.rule, self._largest_gaps[estimand]
        estimates, measure = self._results.estimates[estimand], self._results.measures[estimand]
        acceleration = None
        if options.ci == "bca" and measure.variance is not None and not (rule or estimand.per_class):
            acceleration = self._observed.units.skew(measure.influences[0]) / (6 * measure.variance[0] ** 1.5)
        for cls, values in enumerate(np.atleast_2d(replicates[estimand])):
            at = (0, cls) if estimand.per_class else (0,)
            if sides:
                ranked, side = sides[cls]
                spread = replicates.get((estimand, ranked))
                ends = bootstrap.newcombe_at_best(self._wanted.blocks[ranked], side, spread, self._results.confidence)
                (estimates.low[at], estimates.high[at]), estimates.method[at] = ends, "Newcombe"
            if sides or _is_optimised(estimand):
                bootstrap.remove_bias(estimates, at, estimand.scale, values, how)
            else:
                bootstrap.replace_interval(estimates, at, estimand.scale, values, options.level, how, acceleration)


def _is_optimised(estimand: Estimand) -> bool:
    """Whether the result is what its rule makes as good as it can, without a bound on anything else."""
    rule = estimand.rule
    if rule is None or rule.held is not None:
        return False
    # Balanced accuracy is Youden's J on another scale.
    return estimand.estimator.formula_of_counts == rule.objective or (
        rule == YOUDEN and estimand.name == "balanced_accuracy"
    )
