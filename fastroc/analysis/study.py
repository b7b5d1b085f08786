"""What is settled once the log is surveyed: its classes, which metrics each model gets, and how rows are grouped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastroc.analysis.job import DEFAULT_CUTOFF, Job
from fastroc.engine import batches
from fastroc.engine.survey import MOST_SLICES, Survey
from fastroc.engine.tally import Lines, Tally
from fastroc.errors import InputError, listing, quoted
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.classes import Classes
from fastroc.inputs.coded import Coded, translate
from fastroc.kernels.keys import Order, order_of
from fastroc.stats.catalog import Metric, averaged, lookup
from fastroc.stats.tables import ROW_VALUES, Tables, arguments


class Want(NamedTuple):
    """One result: a model's metric, as one value or as one for each class."""

    model: Model
    name: str  # in the report
    per_class: bool


class Grouping(NamedTuple):
    """A way to group the rows: all as one, by slice, by fold, or by both."""

    slices: int = 0
    folds: int = 0
    intervals: bool = False

    @property
    def size(self) -> int:
        return max(self.slices, 1) * max(self.folds, 1)

    @property
    def whole(self) -> bool:
        return not (self.slices or self.folds)

    def of(self, batch: Batch) -> np.ndarray:
        """The group of each row of a batch that the codebook has numbered, as int32."""
        group = (
            batch.by[0].codes.astype(np.int32, copy=False) if self.slices else np.zeros(batches.size(batch), np.int32)
        )
        return group * np.int32(self.folds) + batch.fold.codes if self.folds and batch.fold else group


@dataclass(frozen=True)
class Weighing:
    """The rows' weights and counts, and the classes' weights, in units of `2 ** exponent`."""

    classes: Classes
    exponent: int
    by_class: np.ndarray | None

    def actual(self, batch: Batch) -> np.ndarray:
        """Each row's class."""
        return translate(batch.label.codes, self.classes.index(batch.label.values), len(self.classes.names))

    def masses(self, batch: Batch, by_class: bool = True) -> batches.Masses:
        if by_class and self.by_class is not None:
            return batches.masses(self.by_class[self.actual(batch)], batch.counts, 0)
        return batches.masses(batch.weight, batch.counts, self.exponent)


@dataclass(frozen=True)
class Coder:
    """The part of a study that tasks need to tally a batch."""

    job: Job
    cutoffs: dict[Model, Any]
    weighing: Weighing
    columns: np.ndarray

    def lines(self, batch: Batch) -> Lines:
        return self.job.lines(batch, self.cutoffs)

    def classified(self, keys: Batch) -> Batch:
        """The keys of lines with classes for codes, except that a cut-off's predictions stay 0 and 1."""
        classes = self.weighing.classes
        numbers = np.arange(len(classes.names))

        def predicted(model: Model, own: Coded) -> Coded:
            if model.pred is None and model.proba is None:
                return Coded(translate(own.codes, own.values, 2), np.arange(2))
            table = self.columns[own.values] if model.pred is None else classes.index(own.values)
            return Coded(translate(own.codes, table, len(numbers)), numbers)

        preds = tuple(map(predicted, self.job.models, keys.preds))
        return keys._replace(label=Coded(self.weighing.actual(keys), numbers), preds=preds)


class Study:
    """A job and the survey of its log."""

    def __init__(self, job: Job, survey: Survey, threads: int) -> None:
        self.threads = threads
        self.job, self.survey, self.options, self.layout = job, survey, job.options, job.layout
        self.classes = job.rules.settle(survey.label, survey.preds, job.layout, survey.width)
        self.count, self.positive = len(self.classes.names), self.classes.positive
        self.weighing = self._weighing()
        self.weighted = job.layout.weighted or self.weighing.by_class is not None
        self.columns = np.zeros(0, int)  # the class of each column of probabilities
        if survey.width:
            self.columns = self.classes.index(job.rules.proba_order(job.layout, survey.width))
        self.predicting = {model for model in job.models if self._predicts(model)}
        # By model: the number that scores are compared with, NaN to flag none. The ranking fills in those of
        # rules, with None where no score meets one.
        self.cutoffs: dict[Model, Any] = {
            model: math.nan if model not in self.predicting else DEFAULT_CUTOFF if own is None else own
            for model, own in job.cutoffs.items()
        }
        self.notes: list[str] = []
        self.wants: dict[Want, Metric] = {}
        for model in job.models:
            self._select(model)
        self.groupings = self._groupings()

    def _weighing(self) -> Weighing:
        given = {name: weight for name, weight in (self.options.class_weights or {}).items() if weight}
        if not given:
            return Weighing(self.classes, self.survey.exponent, None)
        by_class = np.ones(self.count)
        for name, weight in given.items():
            try:
                by_class[self.classes.find(name)] = weight
            except InputError as error:
                raise InputError(f"weight names no class. {error}") from None
        exponent = batches.exponent_of(by_class.max())
        return Weighing(self.classes, exponent, np.ldexp(by_class, -exponent))

    def _predicts(self, model: Model) -> bool:
        given = model.score is None or model.pred is not None or self.job.cutoffs[model] is not None
        return self.job.predicts and (given or self.job.probable(model, self.survey.spans))

    def _select(self, model: Model) -> None:
        """Add the model's metrics. One of the standard set that it cannot have is noted, any other is refused."""
        rule = self.job.cutoff_rules.get(model)
        left_out: dict[str, list[str]] = {}
        implied = [] if rule is None else ["cost", "cutoff"] if rule.costs else ["cutoff"]
        whose = f" of model {quoted(model.name)}" if len(self.job.models) > 1 else ""
        for metric in (*self.job.metrics, *map(lookup, implied)):
            why = self._obstacle(model, metric)
            if why is None:
                self.wants |= dict(self._forms(model, rule.priced(metric) if rule else metric))
            elif metric.name in self.job.named:
                raise InputError(f"{metric.name}{whose} cannot be computed: {why}.")
            elif metric.family != "cutoff" or model not in self.predicting:
                left_out.setdefault(why, []).append(metric.name)
        for why, names in left_out.items():
            what = "the confusion table's metrics" if "accuracy" in names else ", ".join(names)
            self.notes.append(f"Left out{whose.replace(' of', ' for', 1)}: {what} ({why}).")

    def _obstacle(self, model: Model, metric: Metric) -> str | None:
        """Why the model cannot have this metric."""
        rule, ranked = self.job.cutoff_rules.get(model), model.score is not None or model.proba is not None
        scale = "scores outside [0, 1]" if self.job.higher[model] else 'direction is "lower"'
        if metric.needs in ("scores", "probabilities") and not ranked:
            return "there are no scores: give score or proba"
        if metric.needs == "probabilities" and not self.job.probable(model, self.survey.spans):
            return f"{scale}, so they are not probabilities"
        if metric.needs == "prediction" and model not in self.predicting:
            return f"{scale}: give a cutoff"
        if metric.family == "cutoff" and (model.score is None or model.pred is not None):
            return "the predictions do not come from a cut-off"
        if metric.name == "cost" and not (rule and rule.costs):
            return 'it needs the costs, as in cutoff="cost(fn=5,fp=1)"'
        if metric.ranks == "cluster" and not self.layout.clustered:
            return "it needs cluster"
        if metric.family == "ranking" and metric.average and model.proba is None:
            return "an average over the classes needs each one's probability: give proba"
        one_class = (
            "positives" in arguments(metric.formula) if metric.family == "losses" else metric.family == "ranking"
        )
        if one_class and not (metric.averages and metric.family == "ranking") and self.positive is None:
            return f"it needs positive, one of {listing(self.classes.names)}"
        if metric.power and self.width(model) > 2 and self.job.rules.classes is None and self._positions is None:
            return "the classes are text, so give their order in classes"
        return None

    def _forms(self, model: Model, metric: Metric) -> Iterator[tuple[Want, Metric]]:
        several = (self.width(model) if metric.family == "counts" else self.count if model.proba is not None else 2) > 2
        if not metric.per_class or self.positive is not None:
            yield Want(model, metric.name, False), metric
        elif several and metric.averages:
            yield Want(model, metric.name, False), averaged(metric, "macro")
        if metric.per_class and (self.positive is None or several) and (metric.averages or metric.family == "counts"):
            yield Want(model, metric.name, True), metric

    def _groupings(self) -> list[Grouping]:
        """All rows first."""
        slices = len(self.survey.slices[0].codes) if self.survey.slices else 0
        folds = self.options.random_folds or (0 if self.survey.fold is None else len(self.survey.fold))
        if max(slices, 1) * max(folds, 1) * (self.count if self.count > 2 else 1) > MOST_SLICES:
            raise InputError(
                f"{max(slices, 1):,} slices, {max(folds, 1):,} folds and {self.count:,} classes make more than "
                f"{MOST_SLICES:,} groups, which is the limit. Slice by fewer columns."
            )
        intervals, design = self.options.ci is not None, self.options.fold_design
        pooled = intervals and not (design and design.repeated)
        found = [Grouping(intervals=pooled)]
        found += [Grouping(slices=slices, intervals=pooled)] * bool(slices)
        found += [Grouping(folds=folds, intervals=intervals)] * bool(folds)
        return found + [Grouping(slices, folds)] * bool(slices and self.layout.folded)

    def order(self, model: Model) -> Order:
        place = model.score if model.score is not None else len(self.survey.spans) + (model.proba or 0)
        return order_of(self.survey.types[place], self.job.higher[model])

    def width(self, model: Model, losses: bool = False) -> int:
        """The classes of the model's table: all, or two where a score sets the positive class against the rest."""
        return 2 if model.score is not None and (losses or model.pred is None) else self.count

    @property
    def _positions(self) -> np.ndarray | None:
        numeric = self.job.rules.classes is None and not any(isinstance(name, str) for name in self.classes.names)
        return np.array(self.classes.names, float) if numeric else None

    @property
    def coder(self) -> Coder:
        cutoffs = {model: math.nan if cutoff is None else cutoff for model, cutoff in self.cutoffs.items()}
        return Coder(self.job, cutoffs, self.weighing, self.columns)

    def finished(self, tally: Tally) -> Tally:
        """A tally of `Job.lines`, with classes for codes and with the classes' weights."""
        tally = replace(tally, entries=self.coder.classified(tally.entries))
        by_class = self.weighing.by_class
        return (
            tally if by_class is None else tally.weighted(by_class[tally.entries.label.codes], self.weighing.exponent)
        )

    def tables(self, model: Model, losses: bool, entries: Batch, group: np.ndarray, groups: int, sums: Any) -> Tables:
        """The model's confusion tables, or those that hold its `losses`, from a finished tally's entries."""
        actual, positive, width = entries.label.codes, self.positive, self.width(model, losses)
        if width != self.count:
            actual, positive = (actual == positive).view(np.uint8), 1
        predicted = actual
        if entries.preds and not losses:
            predicted = entries.preds[self.job.models.index(model)].codes
            if model.pred is None and model.proba is None and positive == 0:
                predicted = 1 - predicted
        values = {name: sums[model, name] for name in ROW_VALUES if (model, name) in sums}
        positions = self._positions if width > 2 else None
        return Tables((groups, width), group, actual, predicted, sums[None], positive, positions, values)
