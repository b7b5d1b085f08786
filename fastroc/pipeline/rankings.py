"""The passes that rank: each sorts a model's scores once, for its blocks and then for its rows' influences."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastroc.engine import lookup
from fastroc.engine.buckets import StoredValues
from fastroc.engine.grouping import GroupedTallies, Grouping
from fastroc.engine.log import Log
from fastroc.engine.numbering import Combinations
from fastroc.engine.steps import RankingSpec, RowValues
from fastroc.engine.tally import ROWS, SQUARED_WEIGHT, WEIGHT, Term
from fastroc.estimators.base import Ranked, Trace
from fastroc.estimators.ranking import averaging
from fastroc.inference.design import Design
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, recode
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.ranges import Scored
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rows import ClassCoder, TraceColumn
from fastroc.plan import RankingPass, rankings_of
from fastroc.stats.blocks import Blocks, Resolution
from fastroc.stats.cutoffs import Rule
from fastroc.stats.influences import RankInfluence, StepInfluences
from fastroc.stats.points import Marks
from fastroc.stats.sweeps import FINE, ClassWeights, Summary, common_label
from fastroc.study import Study
from fastroc.threads import each

CURVE_BUDGET = 1024  # shared among the classes in place of `FINE`, so that many curves stay small


def fineness(study: Study) -> int:
    """How finely the curves of this study are kept: see `sweeps.FINE`."""
    return max(min(FINE, CURVE_BUDGET // len(study.classes.names)), 4) if study.profile.width else FINE


@dataclass(frozen=True)
class Regrouping:
    """A transform that puts each row's group in the place of its slice, and its unit in that of its cluster."""

    grouping: Grouping
    units: Combinations | None  # of cluster, or of group and cluster; None to leave the clusters out

    @staticmethod
    def of(tallies: GroupedTallies, clusters: int | None) -> "Regrouping":
        """With units, if the log has so many `clusters`."""
        grouping = tallies.grouping
        if clusters is None:
            return Regrouping(grouping, None)
        if grouping.whole:
            return Regrouping(grouping, Combinations([tallies.units.cluster], [clusters]))
        return Regrouping(grouping, Combinations(tallies.units, [grouping.size, clusters]))

    def __call__(self, partition: list[Batch], threads: int) -> list[Batch]:
        return each(self.of_batch, partition, 1 if self.grouping.whole else threads)

    def of_batch(self, batch: Batch) -> Batch:
        groups = [] if self.grouping.whole else [frozen(self.grouping.of_rows(batch))]
        unit = None
        if self.units is not None and batch.unit is not None:
            unit = Categorical(frozen(self.units([*groups, batch.unit.codes]).astype(np.int32, copy=False)), None)
        return batch._replace(
            by=tuple(Categorical(group, range(self.grouping.size)) for group in groups), fold=None, unit=unit
        )


@dataclass(frozen=True)
class Ranker:
    """Picks the rows of one ranking from a regrouped batch."""

    ranked: Ranked
    order: Order
    design: Design
    coder: ClassCoder
    balance: np.ndarray | None = None  # (group, class): a further weight
    with_units: bool = False

    @staticmethod
    def of(study: Study, ranked: Ranked, balance: np.ndarray | None = None, with_units: bool = False) -> "Ranker":
        coder = ClassCoder(study.classes, study.column_classes)
        return Ranker(ranked, study.order(ranked.model), study.design, coder, balance, with_units)

    @property
    def repeats(self) -> int:
        """How many scores each row has in the ranking."""
        return len(self.coder.column_classes) if self.ranked.cls is None else 1

    @property
    def copies(self) -> bool:
        return self.ranked.model.score is None

    @property
    def class_weights(self) -> ClassWeights | None:
        """The classes' weights, where they can apply to the ranking's steps and so need not go with its rows."""
        return (
            None if self.ranked.cls is None or self.balance is not None else self.design.against_rest(self.ranked.cls)
        )

    def __call__(self, batch: Batch) -> Scored:
        (model, _, cls), label = self.ranked, self.coder.labels(batch.label).codes
        group = batch.by[0].codes if batch.by else None
        _, weight, squared = self.design.weights(batch, None if self.class_weights else label)
        if self.balance is not None:
            share = self.balance[0 if group is None else group, label]
            weight, squared = (
                share if weight is None else weight * share,
                None if squared is None else squared * share**2,
            )
        others = [group, weight, squared, batch.unit.codes if self.with_units and batch.unit else None]
        if cls is None:
            score, positive = batch.probas[model.proba or 0].ravel(), label[:, None] == self.coder.column_classes
            others = [column if column is None else column.repeat(self.repeats) for column in others]
        else:
            score, positive = self.scores(batch), recode(label, np.arange(len(self.coder.classes.names)) == cls, 2)
        columns = (column if column is None else frozen(column) for column in others)
        return Scored(self.order.bits(score), frozen(positive.ravel().view(np.uint8)), *columns)

    def scores(self, batch: Batch) -> np.ndarray:
        """Those of the ranked class."""
        model, _, cls = self.ranked
        if model.score is not None:
            return batch.scores[model.score]
        return batch.probas[model.proba or 0][:, np.argmax(self.coder.column_classes == cls)].copy()


class _Outcome(NamedTuple):
    blocks: Blocks
    by_row: RowValues | StoredValues | None = None
    by_unit: np.ndarray | None = None  # (label, unit, line)


class Rankings:
    """Runs ranking passes, and keeps what they handed back to the rows until that is tallied."""

    def __init__(self, study: Study, log: Log) -> None:
        self._study, self._log = study, log
        self.values: list[RowValues | StoredValues] = []
        self._lines: dict[tuple[Grouping, Ranked, RankInfluence], tuple[int, int]] = {}
        self.cutoffs: dict = {}

    def run(self, passes: Sequence[RankingPass], observed: ObservedSums) -> None:
        """Make these rankings of one grouping, and put their blocks and their sums by unit into `observed`."""
        with_units = any(ranking.per_unit for ranking in passes)
        regrouping = Regrouping.of(observed.tallies, self._study.design.clusters if with_units else None)
        log = self._log.transformed(regrouping) if self._study.has_keys else self._log
        sides = [self._sides(ranking.ranked, observed) for ranking in passes]
        weighted = self._study.design.row_weights or self._study.design.counts
        with_influences = with_units or any(ranking.per_row for ranking in passes)
        looked_up = all(lookup.is_quicker(min(rows), sum(rows), weighted, with_influences) for rows in sides)
        at_once = log.rankings_at_once(len(passes), looked_up)
        outcomes = each(lambda pair: self._rank(log, *pair, observed), zip(passes, sides, strict=True), at_once)
        for ranking, (blocks, by_row, by_unit) in zip(passes, outcomes, strict=True):
            (model, scheme, cls), grouping = ranking.ranked, ranking.grouping
            observed.ranked[ranking.ranked] = blocks
            if ranking.rule:
                self.cutoffs[model] = _chosen_cutoff(ranking.rule, blocks, self._study.order(model))
            if by_row is not None:
                for line, influence in enumerate(ranking.per_row):
                    self._lines[grouping, ranking.ranked, influence] = len(self.values), line
                self.values.append(by_row)
            if by_unit is not None:
                for line, influence in enumerate(ranking.per_unit):
                    observed.unit_influences[Trace(model, grouping, influence, scheme, cls)] = by_unit[
                        :, :, line
                    ].T.copy()

    def column(self, trace: Trace, observed: ObservedSums) -> TraceColumn:
        """How to put a trace together from `values`."""
        rankings = rankings_of(trace, len(self._study.classes.names))
        lines = tuple(self._lines[trace.grouping, ranked, trace.influence] for ranked in rankings)
        if trace.average in (None, "micro"):
            return TraceColumn(lines, trace.grouping, repeats=Ranker.of(self._study, rankings[0]).repeats)
        _, shares, _ = averaging(
            trace.influence.formula, [observed.blocks(ranked) for ranked in rankings], trace.average
        )
        return TraceColumn(lines, trace.grouping, np.nan_to_num(shares), self._balance(rankings[0], observed))

    def _balance(self, ranked: Ranked, observed: ObservedSums) -> np.ndarray | None:
        if ranked.scheme != "balanced":
            return None
        return 1 / observed.by_class(len(self._study.classes.names), WEIGHT).clip(1e-300)

    def _sides(self, ranked: Ranked, observed: ObservedSums) -> tuple[int, int]:
        """The negatives and the positives of a ranking, in all groups together."""
        rows, entries = self._study.profile.rows, observed.entries()
        if ranked.cls is None:
            return rows * (len(self._study.classes.names) - 1), rows
        positives = int(entries.sums[ROWS][entries.label == ranked.cls].sum())
        return rows - positives, positives

    def _marks(self, plan: RankingPass, observed: ObservedSums) -> tuple[Marks, ...]:
        """Where the ranking must be cut for its points, and for their intervals if it gets any."""
        classes, cls = len(self._study.classes.names), plan.ranked.cls

        def by_side(term: Term) -> np.ndarray:
            sums = observed.by_class(classes, term)
            if cls is None:
                return np.outer([classes - 1, 1], sums.sum(axis=1))
            return np.array([np.delete(sums, cls, axis=1).sum(axis=1), sums[:, cls]])

        totals, squares = by_side(WEIGHT), by_side(SQUARED_WEIGHT) if plan.grouping.intervals else None
        marks = (point.marks(totals, squares, self._study.design.exponent) for point in plan.resolution.points)
        return tuple(of_point for of_point in marks if of_point)

    def _rank(self, log: Log, plan: RankingPass, rows: tuple[int, int], observed: ObservedSums) -> _Outcome:
        study, groups = self._study, plan.grouping.size
        ranker = Ranker.of(study, plan.ranked, self._balance(plan.ranked, observed), bool(plan.per_unit))
        unit_starts = observed.tallies.units.group.searchsorted(np.arange(groups + 1)) if plan.per_unit else None
        weights = ranker.class_weights
        common = common_label(plan.resolution, rows, groups, plan.rule is not None)
        if any("scores" in influence.resolution.sums for influence in (*plan.per_row, *plan.per_unit)):
            common = None  # rows whose influence depends on their score cannot share a step
        curve_rows = study.profile.rows if plan.curve else 0
        resolution, exponent = plan.resolution, study.design.exponent
        if resolution.chosen:
            rules = (point.rule(exponent) for point in resolution.chosen)
            resolution |= Resolution(rules=frozenset(rule for rule in rules if rule))
        summary = Summary(groups, ranker.order, resolution, weights, curve_rows, fineness(study), common, exponent)
        if resolution.points:
            traced = any(influence.resolution.points for influence in (*plan.per_row, *plan.per_unit))
            summary = replace(summary, marks=self._marks(plan, observed), traces_points=traced)
        squares, traced = study.options.ci is not None, bool(plan.per_row)
        ranking = log.rank(
            ranker, RankingSpec(ranker.order, groups, squares, traced, unit_starts, summary.merging(rows))
        )
        parts = ranking.sweep(summary)
        outcome = _Outcome(Blocks.join(parts))
        ends = [end - 1 for end in itertools.accumulate(len(part.group) for part in parts)]
        if plan.per_row:
            view = StepInfluences.of(plan.per_row, outcome.blocks, ends, summary)
            outcome = outcome._replace(by_row=ranking.per_row(view, len(plan.per_row)))
        if plan.per_unit:
            view = StepInfluences.of(plan.per_unit, outcome.blocks, ends, summary)
            sums = ranking.per_unit(view, len(plan.per_unit)).sums
            outcome = outcome._replace(by_unit=sums if weights is None else sums * np.array(weights)[:, None, None])
        return outcome


def _chosen_cutoff(rule: Rule, blocks: Blocks, order: Order) -> float | np.generic | None:
    """The score that the rule chooses; NaN to flag nobody, and None if no score will do."""
    (block,), counts = rule.choose(blocks)
    if np.isnan(counts).any():
        return None
    return math.nan if block < 0 else order.scores(blocks.key[[block]])[0]
