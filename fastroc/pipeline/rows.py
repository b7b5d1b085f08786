"""What tallies take from a batch: its keys, its weights, and the values of its rows."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches, counting
from fastroc.engine.batches import Weights
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.steps import RowValues
from fastroc.engine.tally import FOLD, LABEL, UNIT, Key, Tally, TallySpec
from fastroc.estimators.base import FitColumn, RowColumn, Trace
from fastroc.inference.design import Design
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.categorical import Categorical, code_type, recode
from fastroc.inputs.classes import Classes
from fastroc.inputs.numbers import clipped
from fastroc.query import Query
from fastroc.stats.logistic import Fitted, Regressor
from fastroc.stats.losses import Forecast, probability
from fastroc.study import Study

Cutoffs = Mapping[Model, float | np.generic | None]  # NaN flags nobody; None says that no score meets the rule

_FLAGS = np.array([False, True])


def flagged(score: np.ndarray, cutoff: float | np.generic | None, higher: bool) -> np.ndarray:
    """Whether each score meets the cut-off, as in `Cutoffs`. A Python number is first rounded to the scores' type."""
    cutoff = math.nan if cutoff is None else cutoff
    if not isinstance(cutoff, np.generic) and abs(cutoff) < math.inf:
        if score.dtype.kind == "f":
            with np.errstate(over="ignore"):
                cutoff = score.dtype.type(cutoff)
        else:
            cutoff = math.ceil(cutoff) if higher else math.floor(cutoff)
    return score >= cutoff if higher else score <= cutoff


class ClassCoder(NamedTuple):
    """Recodes labels and predictions to the numbers of the log's classes."""

    classes: Classes
    column_classes: np.ndarray  # the class of each column of probabilities

    def labels(self, label: Categorical) -> Categorical:
        return self._recoded(label, self.classes.index(label.values))

    def predictions(self, model: Model, predicted: Categorical) -> Categorical:
        """Those of a cut-off stay 0 and 1."""
        if model.pred is not None:
            return self.labels(predicted)
        if model.proba is not None:
            return self._recoded(predicted, self.column_classes[predicted.values])
        return Categorical(recode(predicted.codes, predicted.values, 2), range(2))

    def key(self, key: Key, column: Categorical) -> Categorical:
        """Any key's column, recoded if it holds labels or predictions."""
        if isinstance(key.of, Model):
            return self.predictions(key.of, column)
        return self.labels(column) if key == LABEL else column

    def _recoded(self, column: Categorical, classes: np.ndarray) -> Categorical:
        return Categorical(recode(column.codes, classes, len(self.classes.names)), range(len(self.classes.names)))


@dataclass(frozen=True)
class BatchReader:
    """Reads batches as they come from the source. Each has codes and a unit of weight of its own."""

    query: Query
    cutoffs: Cutoffs

    def exponent(self, batch: Batch) -> int:
        return batches.exponent_of(batch.heaviest)

    def weights(self, batch: Batch) -> Weights:
        return batches.weights(batch.weight, batch.counts, self.exponent(batch))

    def key(self, key: Key, batch: Batch, start: int) -> Categorical:
        if isinstance(key.of, Model):
            return self._predicted(key.of, batch)
        column = (
            batch.by[key.of]
            if isinstance(key.of, int)
            else {LABEL: batch.label, FOLD: batch.fold, UNIT: batch.unit}[key]
        )
        assert column is not None
        return column

    def fill(self, columns: Sequence[Hashable], batch: Batch, start: int, out: np.ndarray) -> None:
        model, forecast = None, None
        for column, line in zip(columns, out, strict=True):
            if isinstance(column, RowColumn):
                if column.model != model:
                    model, forecast = column.model, self._forecast(column.model, batch)
                line[:] = 0 if forecast is None else column.value(forecast)

    def _predicted(self, model: Model, batch: Batch) -> Categorical:
        """Classes, or the columns of the largest probabilities, or whether scores meet the cut-off."""
        if model.pred is not None:
            return batch.preds[model.pred]
        if model.proba is not None:
            width = batch.probas[model.proba].shape[1]
            return Categorical(batch.probas[model.proba].argmax(axis=1).astype(code_type(width)), np.arange(width))
        assert model.score is not None
        cutoff, higher = self.cutoffs[model], self.query.tasks[model].higher
        return Categorical(flagged(batch.scores[model.score], cutoff, higher).view(np.uint8), _FLAGS)

    def _forecast(self, model: Model, batch: Batch) -> Forecast | None:
        """None if these scores are no probabilities, in which case no result reads their sums."""
        rules, layout = self.query.rules, self.query.layout
        if not self.query.tasks[model].has_probabilities(batch):
            return None
        if model.score is not None:
            score = batch.scores[model.score]
            positive = recode(batch.label.codes, rules.is_positive(batch.label.values, layout), 2)
            return Forecast(clipped(score, batch.spans[model.score]), positive)
        proba = clipped(batch.probas[model.proba or 0], batch.proba_spans[model.proba or 0])
        column = rules.proba_columns(batch.label.values, layout, proba.shape[1])[batch.label.codes]
        return Forecast(
            proba, column, int(rules.is_positive(rules.proba_order(layout, proba.shape[1]), layout).argmax())
        )


class TraceColumn(NamedTuple):
    """How a trace is put together from the values that rankings handed back to the rows."""

    lines: tuple[tuple[int, int], ...]  # which ranking's values, and which line of them
    grouping: Grouping
    shares: np.ndarray | None = None  # (group, line): for an average over the classes
    balance: np.ndarray | None = None  # (group, class): the further weight that the rankings gave the rows
    repeats: int = 1  # how many ranked scores each row has


@dataclass(frozen=True)
class LogReader(BatchReader):
    """Reads the batches of a numbered log, with classes for codes."""

    design: Design
    coder: ClassCoder
    traces: Mapping[Trace, TraceColumn] = field(default_factory=dict)
    fits: Mapping[FitColumn, Fitted] = field(default_factory=dict)
    # Of the partition that is being read: what rankings handed back to its rows, and its first row's place in the log.
    values: Sequence[RowValues] = ()
    first_row: int = 0

    @staticmethod
    def of(study: Study, cutoffs: Cutoffs | None = None) -> "LogReader":
        """At these cut-offs, or else at those that were given."""
        cutoffs = cutoffs or {model: task.threshold for model, task in study.query.tasks.items()}
        return LogReader(study.query, cutoffs, study.design, ClassCoder(study.classes, study.column_classes))

    def exponent(self, batch: Batch) -> int:
        return self.design.row_exponent

    def key(self, key: Key, batch: Batch, start: int) -> Categorical:
        return self.coder.key(key, super().key(key, batch, start))

    def fill(self, columns: Sequence[Hashable], batch: Batch, start: int, out: np.ndarray) -> None:
        super().fill(columns, batch, start, out)
        rows = batches.size(batch)

        @functools.lru_cache(maxsize=1)  # the lines of one ranking are mostly asked for one after the other
        def taken(ranking: int, repeats: int) -> np.ndarray:
            return self.values[ranking].take(start * repeats, rows * repeats)

        @functools.lru_cache(maxsize=1)
        def regressed(model: Model) -> tuple[Regressor, np.ndarray]:
            scores, label = self.probabilities(model, batch)
            return Regressor.of(scores), label

        for column, line in zip(columns, out, strict=True):
            if isinstance(column, Trace):
                line[:] = self._trace(self.traces[column], batch, taken)
            elif isinstance(column, FitColumn):
                group = None if column.grouping.whole else column.grouping.of_rows(batch)
                line[:] = self.fits[column].influence(*regressed(column.model), group)

    def probabilities(self, model: Model, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probability of being positive, and as uint8 whether it is."""
        forecast, classes = self._forecast(model, batch), self.coder.classes
        assert forecast is not None
        return probability(forecast), recode(
            batch.label.codes, classes.index(batch.label.values) == classes.positive, 2
        )

    def count(self, text: str, log: Log, specs: Sequence[TallySpec], values: Sequence = ()) -> list[Tally]:
        """Pass over the log for these tallies. `values` are results of `per_row`, which `traces` refer to."""
        first_rows = np.cumsum([0, *log.sizes]).tolist()
        return counting.merged(log.map(text, _Counting(self, specs), first_rows, values=values), len(specs))

    def _trace(self, trace: TraceColumn, batch: Batch, taken: Callable[[int, int], np.ndarray]) -> np.ndarray:
        lines = (taken(ranking, trace.repeats)[line] for ranking, line in trace.lines)
        if trace.shares is None:
            return next(lines) if trace.repeats == 1 else next(lines).reshape(-1, trace.repeats).sum(axis=1)
        group, total = 0 if trace.grouping.whole else trace.grouping.of_rows(batch), np.zeros(batches.size(batch))
        for line, shares in zip(lines, trace.shares.T, strict=True):
            total += line * shares[group]
        return total if trace.balance is None else total * trace.balance[group, self.coder.labels(batch.label).codes]


@dataclass(frozen=True)
class _Counting:
    """The task that tallies one partition."""

    reader: LogReader
    specs: Sequence[TallySpec]

    def __call__(
        self, partition: list[Batch], threads: int, values: Sequence[RowValues], first_row: int
    ) -> list[Tally]:
        return counting.count(self.specs, replace(self.reader, values=values, first_row=first_row), partition, threads)
