"""Passes over a numbered log: its tally, and random folds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastroc.analysis.rankings import Column
from fastroc.analysis.study import Coder, Grouping, Study, Weighing
from fastroc.engine import batches, dealing, tally
from fastroc.engine.log import Log
from fastroc.engine.tally import Lines, Tally
from fastroc.errors import InputError
from fastroc.inputs.batch import Batch
from fastroc.inputs.coded import Coded, translate
from fastroc.kernels.tally import add_up
from fastroc.threads import each, runs_of

MOST_TALLIED = 12_000_000  # rows at once, so that Ctrl-C does not wait


def full_tally(study: Study, log: Log, columns: dict[Any, Column], values: list[Any]) -> Tally:
    """The log's tally by every key, with the rows' losses and these influences."""
    kinds = [*study.job.row_values, *dict.fromkeys(kind for _, kind in columns)]
    lines = partial(_lines, study.coder, columns)
    task = partial(_tally, lines, study.job.products(kinds), study.survey.exponent)
    return study.finished(_merged(log.map("Counting", task, values=values)))


def class_tally(study: Study, log: Log) -> Tally:
    """The log's tally by slice, fold, cluster and label alone."""
    return study.finished(_merged(log.map("Counting", partial(_tally, _labels, (), study.survey.exponent), values=[])))


def _lines(coder: Coder, columns: dict[Any, Column], values: Any, batch: Batch, start: int) -> Lines:
    lines = coder.lines(batch)
    lines.values.update({name: column.of(values, batch, start, coder.weighing) for name, column in columns.items()})
    return lines


def _labels(values: Any, batch: Batch, start: int) -> Lines:
    return Lines(batch._replace(preds=()), {}, Counter())


def _tally(
    lines: Any, products: Iterable[frozenset], exponent: int, parts: list[Batch], threads: int, values: Any
) -> Tally:
    sizes = list(map(batches.size, parts))
    starts = np.cumsum([0, *sizes]).tolist()
    # Where the keys are many, a batch's tally is no smaller than the batch, so batches are tallied together.
    keys = math.prod(len(key.values) for key in batches.columns(parts[0], ("by", "fold", "cluster", "label")))

    def of_run(run: Sequence[int]) -> Tally:
        own = each(lambda index: lines(values, parts[index], starts[index]), run, threads)
        common = [name for name in own[0].values if all(name in part.values for part in own)]
        own = [part._replace(values={name: part.values[name] for name in common}) for part in own]
        return tally.tally(own, products, exponent, threads)

    return tally.merge(each(of_run, runs_of(range(len(parts)), sizes, min(16 * keys, MOST_TALLIED)), threads), threads)


def _merged(tallies: Iterable[Tally]) -> Tally:
    waiting: list[Tally] = []
    for found in tallies:
        waiting.append(found)
        if sum(len(part.rows) for part in waiting) > 2 * len(waiting[0].rows) + 2**18:
            waiting = [tally.merge(waiting)]
    return tally.merge(waiting)


def balance(grouping: Grouping, counted: Tally, classes: int) -> np.ndarray:
    """(group, class): the weight under which all of a group's classes weigh alike."""
    cell = grouping.of(counted.entries) * np.int64(classes) + counted.entries.label.codes
    return 1 / np.bincount(cell, counted.sums[None], grouping.size * classes).reshape(-1, classes).clip(1e-300)


def with_random_folds(study: Study, log: Log, folds: int) -> Log:
    """The log with stratified random folds, or folds of whole clusters."""
    shares, seed, units = [1 / folds] * folds, study.options.seed, study.survey.cluster
    count, kind = (study.survey.rows, "rows") if units is None else (len(units), "clusters")
    if folds > count:
        raise InputError(f"Cannot make {folds:,} folds of {count:,} {kind}. Ask for fewer folds.")
    if units is not None:
        counted = class_tally(study, log)
        pair, keys = batches.distinct([counted.entries.cluster, counted.entries.label])  # type: ignore[list-item]
        rows = np.bincount(pair, counted.rows).astype(np.int64)
        return log.changed(
            partial(_fold_clusters, dealing.deal_groups([keys[0].codes, keys[1].codes, rows], shares, seed))
        )
    counts = np.array(list(log.map("Counting", partial(_count_classes, study.weighing))))
    quotas = dealing.quotas(counts.sum(axis=0), shares, seed)
    return log.changed(partial(_fold_rows, study.weighing, quotas, seed), np.cumsum(counts, axis=0) - counts)


def _count_classes(weighing: Weighing, parts: list[Batch], threads: int) -> np.ndarray:
    return sum(each(lambda batch: add_up(weighing.actual(batch), len(weighing.classes.names)), parts, threads))  # type: ignore[return-value]


def _fold_rows(
    weighing: Weighing, quotas: np.ndarray, seed: int, parts: list[Batch], threads: int, before: np.ndarray
) -> list[Batch]:
    counts, folds = np.array([_count_classes(weighing, [batch], 1) for batch in parts]), np.arange(quotas.shape[1])
    earlier = before + np.cumsum(counts, axis=0) - counts

    def fold(index: int) -> Batch:
        return parts[index]._replace(
            fold=Coded(dealing.deal(weighing.actual(parts[index]), earlier[index], quotas, seed, 1), folds)
        )

    return each(fold, range(len(parts)), threads)


def _fold_clusters(folds: np.ndarray, parts: list[Batch], threads: int) -> list[Batch]:
    values = np.arange(int(folds.max()) + 1)

    def fold(batch: Batch) -> Batch:
        return batch._replace(fold=batch.cluster and Coded(translate(batch.cluster.codes, folds, len(values)), values))

    return each(fold, parts, threads)
