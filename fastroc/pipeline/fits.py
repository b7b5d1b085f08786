"""The passes that fit calibration lines: one for each of Newton's steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastroc.engine import batches
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.tally import WEIGHT, Term
from fastroc.estimators.base import FitColumn, RowColumn
from fastroc.inputs.batch import Batch, Model
from fastroc.kernels import logistic as kernels
from fastroc.kernels.compiler import frozen
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rows import LogReader
from fastroc.stats import losses
from fastroc.stats.logistic import Line, Newton, Regressor
from fastroc.threads import imap, runs_of, stretches

MOST_STEPS = 60  # a fit that exists takes three or four, and a nearly separated one about twenty
AT_ONCE = 2**15  # rows, whose arrays stay in the cache

Sums = tuple[np.ndarray, np.ndarray]  # by (fit, group, sum); and the logits' spans by (group, label, end)


def fit_lines(columns: Sequence[FitColumn], log: Log, reader: LogReader, observed: ObservedSums) -> None:
    """Make these regressions, which are of one model and grouping, and put them into `observed`."""
    model, grouping, entries = columns[0].model, observed.grouping, observed.entries()
    weight, positive = entries.sums[WEIGHT], entries.label == reader.coder.classes.positive
    rows, positives, scores = (
        np.bincount(entries.group, sums, observed.groups)
        for sums in (weight, weight * positive, entries.sums[Term(1, RowColumn(model, losses.probability))])
    )
    searches = [Newton.start(column.fit, positives / rows, scores / rows) for column in columns]
    for step in range(MOST_STEPS):
        if not (open_ := [search for search in searches if search.searching.any()]):
            break
        groups = np.logical_or.reduce([search.searching for search in open_])
        task = _Step(reader, model, grouping, [search.line for search in open_], groups, with_spans=step == 0)
        sums, spans = _added(log.map("Fitting", task))
        for search, of_search in zip(open_, sums, strict=True):
            if step == 0 and search.fit.has_slope:  # where a cut-off parts the classes, the slope would grow for ever
                search.searching &= (spans[:, 1, 0] < spans[:, 0, 1]) & (spans[:, 0, 0] < spans[:, 1, 1])
            search.advance(of_search)
    observed.fits |= {column: search.result() for column, search in zip(columns, searches, strict=True)}


def _added(parts: Iterator[Sums]) -> Sums:
    sums, spans = next(parts)
    for more_sums, more_spans in parts:
        sums += more_sums
        spans = np.where([True, False], np.minimum(spans, more_spans), np.maximum(spans, more_spans))
    return sums, spans


@dataclass(frozen=True)
class _Step:
    """The task that sums one partition for a step of some regressions, in the groups that are still `searching`."""

    reader: LogReader
    model: Model
    grouping: Grouping
    lines: Sequence[Line]
    searching: np.ndarray
    with_spans: bool

    def __call__(self, partition: list[Batch], threads: int, values: object) -> Sums:
        runs = runs_of(partition, list(map(batches.size, partition)), max(4 * self.grouping.size, AT_ONCE))
        return _added(imap(self._of_run, runs, threads))

    def _of_run(self, run: Sequence[Batch]) -> Sums:
        sums = np.zeros((len(self.lines), self.grouping.size, kernels.SUMS))
        spans = np.tile([np.inf, -np.inf], (self.grouping.size if self.with_spans else 0, 2, 1))
        for batch in run:
            probability, label = self.reader.probabilities(self.model, batch)
            weight = self.reader.design.weights(batch, self.reader.coder.labels(batch.label).codes).weight
            group = None if self.grouping.whole else self.grouping.of_rows(batch)
            rows, columns = probability, [probability, label, weight, group]
            if group is not None and not self.searching.all():
                rows = np.flatnonzero(self.searching[group])
                columns = [None if column is None else column[rows] for column in columns]
            for part in stretches(len(rows), AT_ONCE):
                self._add([None if column is None else frozen(column[part]) for column in columns], sums, spans)
        return sums, spans

    def _add(self, columns: Sequence, sums: np.ndarray, spans: np.ndarray) -> None:
        probability, label, weight, group = columns
        scores = Regressor.of(probability)
        if self.with_spans:
            kernels.widen_spans(scores.logits, label, group, spans)
        for line, out in zip(self.lines, sums, strict=True):
            kernels.add_newton_sums(scores.logits, line.odds_against(scores, group), label, weight, group, out)
