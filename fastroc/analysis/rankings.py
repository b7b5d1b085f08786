"""The rankings that a study needs: their blocks, and where variances need them, their rows' influences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastroc.analysis.study import Grouping, Study, Want, Weighing
from fastroc.engine.batches import Numbering
from fastroc.engine.log import Log
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.coded import translate
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.ranges import Scored
from fastroc.stats import blocks as ranked
from fastroc.stats.blocks import Blocks
from fastroc.stats.catalog import Metric
from fastroc.stats.cutoffs import SIDES, Rule
from fastroc.stats.sweeps import FINE, Centre, Influences, Summary
from fastroc.stats.tables import class_weights, defined
from fastroc.threads import each

CURVE_BUDGET = 1024  # shared among the classes in place of `FINE`, so that many curves stay small


class Target(NamedTuple):
    """One ranking of a model's scores."""

    model: Model
    # A class against the rest; the same with all classes weighing alike; every pair of row and class; in each cluster.
    kind: str  # "class", "pairs", "micro" or "cluster"
    cls: int | None


@dataclass(frozen=True)
class Ranker:
    """Picks a target's rows from a batch."""

    target: Target
    order: Order
    weighing: Weighing
    columns: np.ndarray  # the class of each column of probabilities
    grouping: Grouping
    balance: np.ndarray | None = None  # (group, class): a further weight
    units: Numbering | None = None  # of the pairs of cluster and group, to rank within each

    @property
    def repeats(self) -> int:
        return len(self.columns) if self.target.cls is None else 1

    @property
    def works(self) -> bool:
        return self.target.model.score is None or self.target.kind != "class" or not self.grouping.whole

    @property
    def sides(self) -> tuple[float, float] | None:
        """The classes' weights, if all negatives have one: then they apply to the steps, and rows carry none."""
        weights, cls = self.weighing.by_class, self.target.cls
        if weights is None or cls is None or self.balance is not None or len(set(np.delete(weights, cls))) != 1:
            return None
        return float(weights[cls - 1]), float(weights[cls])

    def __call__(self, batch: Batch) -> Scored:
        model, _, cls = self.target
        group = None if self.grouping.whole else self.grouping.of(batch)
        mass, square = self.weighing.masses(batch, by_class=self.sides is None)
        if self.balance is not None:
            share = self.balance[0 if group is None else group, self.weighing.actual(batch)]
            mass, square = share if mass is None else mass * share, None if square is None else square * share**2
        if self.target.kind == "cluster" and batch.cluster is not None:
            units = (
                batch.cluster.codes
                if self.units is None
                else self.units([batch.cluster.codes, self.grouping.of(batch)])
            )
            group = units.astype(np.int32, copy=False)
        others = (group, mass, square)
        if cls is None:
            score, positive = (
                batch.probas[model.proba or 0].ravel(),
                self.weighing.actual(batch)[:, None] == self.columns,
            )
            others = tuple(own if own is None else own.repeat(self.repeats) for own in others)  # type: ignore[assignment]
        else:
            positive = translate(batch.label.codes, self.weighing.classes.index(batch.label.values) == cls, 2)
            if model.score is not None:
                score = batch.scores[model.score]
            else:
                score = batch.probas[model.proba or 0][:, np.argmax(self.columns == cls)].copy()
        labels = frozen(positive.ravel().view(np.uint8))
        return Scored(self.order.bits(score), labels, *(own if own is None else frozen(own) for own in others))


class Column(NamedTuple):
    """Each row's influence on a metric: a weighted sum of lines of the rankings' row values."""

    lines: tuple[tuple[int, int], ...]  # which of `Rankings.values`, and which line of it
    grouping: Grouping
    shares: np.ndarray | None = None  # (group, line)
    balance: np.ndarray | None = None  # as in `Ranker`
    repeats: int = 1

    def of(self, values: Sequence[np.ndarray], batch: Batch, start: int, weighing: Weighing) -> np.ndarray:
        """The column for a batch that begins at this row of its load."""
        rows = slice(start * self.repeats, (start + len(batch.label.codes)) * self.repeats)
        lines = [values[which][line, rows] for which, line in self.lines]
        if self.shares is None:
            return lines[0] if self.repeats == 1 else lines[0].reshape(-1, self.repeats).sum(axis=1)
        group, total = 0 if self.grouping.whole else self.grouping.of(batch), np.zeros(len(lines[0]))
        for line, share in zip(lines, self.shares.T, strict=True):
            total += line * share[group]
        return total if self.balance is None else total * self.balance[group, weighing.actual(batch)]


def targets(study: Study, want: Want, metric: Metric) -> list[Target]:
    """The rankings behind a result."""
    if metric.average == "micro":
        return [Target(want.model, "micro", None)]
    classes = range(study.count) if want.per_class or metric.average else [study.positive]
    return [Target(want.model, metric.ranks, cls) for cls in classes]


def combined(metric: Metric, blocks: Sequence[Blocks], values: np.ndarray) -> np.ndarray:
    """The share of each class's `values`, which are (group, class), in a metric's average."""
    return class_weights(values, np.stack([own.totals[1] for own in blocks], axis=1), metric)


class Rankings:
    """Sorts each ranking once, for all of its metrics."""

    def __init__(self, study: Study, log: Log, by_rows: bool) -> None:
        """With `by_rows`, the overall result is to be resampled row by row, which needs the rows' influences."""
        self._study, self._log, self._by_rows = study, log, by_rows
        self.fine = max(min(FINE, CURVE_BUDGET // study.count), 4) if study.survey.width else FINE
        self.blocks: dict[tuple[Grouping, Target], Blocks] = {}
        self.rankers: dict[tuple[Grouping, Target], Ranker] = {}
        self.values: list[Any] = []  # results of `per_row`
        self.columns: dict[Any, Column] = {}  # by `column_name`
        self.tallied: dict[Any, Column] = {}  # those that closed forms need
        self._lines: dict[tuple[Grouping, Target, Callable[..., Any]], tuple[int, int]] = {}

    def rank(self, grouping: Grouping, balance: np.ndarray | None) -> None:
        """Make this grouping's rankings, but for those within clusters. `balance` is for kind "pairs"."""
        study = self._study
        wants = {want: m for want, m in study.wants.items() if m.family == "ranking" and m.ranks != "cluster"}
        metrics: dict[Target, list[Metric]] = {}
        traced: dict[Target, dict[Callable[..., Any], None]] = {}
        if grouping.whole:
            metrics = {Target(model, "class", study.positive): [] for model in study.job.cutoff_rules}
        for want, metric in wants.items():
            for target in targets(study, want, metric):
                metrics.setdefault(target, []).append(metric)
                if self._traces(grouping, want, metric) and metric.influence:
                    traced.setdefault(target, {})[metric.influence] = None

        def rank(target: Target) -> tuple[Ranker, Blocks, Any]:
            ranker = self._ranker(grouping, target, balance=balance if target.kind == "pairs" else None)
            return ranker, *self._rank(ranker, grouping.size, metrics[target], list(traced.get(target, ())))

        found = each(rank, metrics, self._log.rankings_at_once(len(metrics)))
        for target, (ranker, blocks, values) in zip(metrics, found, strict=True):
            self.rankers[grouping, target], self.blocks[grouping, target] = ranker, blocks
            for line, influence in enumerate(traced.get(target, ())):
                self._lines[grouping, target, influence] = len(self.values), line
            self.values += [values] * (target in traced)
        for want, metric in wants.items():
            if self._traces(grouping, want, metric):
                self._add_columns(grouping, want, metric)

    def within_clusters(self, grouping: Grouping, model: Model, group: np.ndarray, cluster: np.ndarray) -> Blocks:
        """The blocks of each of these pairs of group and cluster."""
        sizes = [len(self._study.survey.cluster), grouping.size]
        units = None if grouping.whole else Numbering([cluster, group], sizes)
        ranker = self._ranker(grouping, Target(model, "cluster", self._study.positive), units=units)
        ranking = self._log.rank(ranker, ranker.order, len(group), traced=False, squares=False)
        return Blocks.join(ranking.sweep(Summary(len(group), ranker.order, ranker.sides)))

    def _ranker(self, grouping: Grouping, target: Target, **extras: Any) -> Ranker:
        study = self._study
        return Ranker(target, study.order(target.model), study.weighing, study.columns, grouping, **extras)

    def _traces(self, grouping: Grouping, want: Want, metric: Metric) -> bool:
        """Whether the result's variance takes more than the sums of one ranking's sweep."""
        needed = self._is_tallied(want, metric) or (self._by_rows and grouping.whole)
        return bool(grouping.intervals and metric.influence and needed)

    def _is_tallied(self, want: Want, metric: Metric) -> bool:
        return bool(self._study.layout.clustered or metric.average or (self._study.job.pairs and not want.per_class))

    def _rank(
        self, ranker: Ranker, groups: int, metrics: list[Metric], traced: list[Callable[..., Any]]
    ) -> tuple[Blocks, Any]:
        """A ranking's blocks, and its rows' values of the `traced` influences."""
        study, grouping, target = self._study, ranker.grouping, ranker.target
        formulas = {metric.formula for metric in metrics}
        curve = grouping.whole and target.kind != "pairs"
        rule = study.job.cutoff_rules.get(target.model) if grouping.whole else None
        calibrates = curve and bool(study.job.row_values) and study.job.probable(target.model, study.survey.spans)
        view = Summary(
            groups,
            ranker.order,
            ranker.sides,
            rows=study.survey.repeated * ranker.repeats * curve,
            fine=self.fine,
            placements=grouping.intervals,
            precisions=ranked.average_precision in formulas,
            pulls=grouping.intervals,
            scores=ranked.ece in formulas or calibrates,
            bins=ranked.ece in formulas or curve,
            limits=tuple(metric.limit for metric in metrics if metric.limit),
            rules=(*([rule] if rule else []), *(SIDES if ranked.ks in formulas else ())),
        )
        ranking = self._log.rank(ranker, ranker.order, groups, bool(traced), squares=study.options.ci is not None)
        parts = ranking.sweep(view)
        blocks = Blocks.join(parts)
        if rule:
            study.cutoffs[target.model] = _cutoff(rule, blocks, ranker.order)
        if not traced:
            return blocks, None
        ends = np.cumsum([len(part.group) for part in parts]) - 1
        centres = tuple(_centre(influence, blocks, ends) for influence in traced)
        return blocks, ranking.per_row(Influences(centres, ranker.sides), len(traced))

    def _add_columns(self, grouping: Grouping, want: Want, metric: Metric) -> None:
        own = targets(self._study, want, metric)
        lines = tuple(self._lines[grouping, target, metric.influence] for target in own)  # type: ignore[index]
        ranker = self.rankers[grouping, own[0]]
        if metric.average in ("macro", "weighted"):
            blocks = [self.blocks[grouping, target] for target in own]
            shares = combined(metric, blocks, np.stack([defined(metric.formula(one)) for one in blocks], axis=1))
            column = Column(lines, grouping, np.nan_to_num(shares), ranker.balance)
            name = column_name(grouping, want.model, metric)
            self.columns[name] = self.tallied[name] = column
        if metric.average in (None, "micro") or (self._by_rows and grouping.whole and metric.ranks == "class"):
            for target, line in zip(own, lines, strict=True):
                name = column_name(grouping, want.model, metric, target)
                self.columns[name] = Column((line,), grouping, repeats=ranker.repeats)
                if metric.average in (None, "micro") and self._is_tallied(want, metric):
                    self.tallied[name] = self.columns[name]


def column_name(grouping: Grouping, model: Model, metric: Metric, target: Target | None = None) -> tuple[Model, Any]:
    """The name of the rows' influence on a metric of one target, or else on its average over the classes."""
    return model, (grouping, metric.influence, *(target[1:] if target else (metric.ranks, metric.average)))


def _cutoff(rule: Rule, blocks: Blocks, order: Order) -> Any:
    """The score that the rule chooses; NaN to flag nobody, and None if no score will do."""
    (chosen,), counts = rule.choose(blocks)
    return None if np.isnan(counts).any() else math.nan if chosen < 0 else order.scores(blocks.key[[chosen]])[0]


def _centre(influence: Callable[..., ranked.Linear], blocks: Blocks, ends: np.ndarray) -> Centre:
    """`ends` are the blocks at which the stretches of the sweep ended."""
    linear, precision = influence(blocks, False), influence is ranked.precision_influence
    offset, scale = (np.where(np.isfinite(values), values, 0) for values in (linear.offset, linear.scale))
    edge = (blocks.starts[1:] - 1 if precision else blocks.starts[:-1]).clip(0, len(blocks.group) - 1)
    cut_short = {(int(blocks.group[end]), int(blocks.key[end])): offset[:, end] for end in ends if precision}
    return Centre(precision, offset[:, edge], scale, cut_short)
