"""Random folds of a numbered log: stratified by class, and of whole clusters if it has any."""

from functools import partial

import numpy as np

from fastroc.engine import dealing
from fastroc.engine.log import Log
from fastroc.engine.tally import LABEL, ROWS, UNIT, TallySpec
from fastroc.errors import InputError
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, recode
from fastroc.kernels.tally import add_up
from fastroc.pipeline.rows import ClassCoder, LogReader
from fastroc.study import Study
from fastroc.threads import each


def with_random_folds(study: Study, log: Log, reader: LogReader, folds: int) -> Log:
    shares, seed, design = [1 / folds] * folds, study.options.seed, study.design
    count, kind = (design.clusters, "clusters") if design.clustered else (study.profile.stored_rows, "rows")
    if folds > count:
        raise InputError(f"Cannot make {folds:,} folds of {count:,} {kind}. Ask for fewer folds.")
    if design.clustered:
        (tally,) = reader.count("Counting", log, [TallySpec((UNIT, LABEL), (ROWS,))])
        table = [tally.keys[UNIT].codes, tally.keys[LABEL].codes, tally.sums[ROWS].astype(np.int64)]
        return log.transformed(partial(_fold_clusters, dealing.deal_groups(table, shares, seed), folds))
    counts = np.array(list(log.map("Counting", partial(_count_partition, reader.coder))))
    quotas = dealing.quotas(counts.sum(axis=0), shares, seed)
    return log.transformed(partial(_fold_rows, reader.coder, quotas, seed), np.cumsum(counts, axis=0) - counts)


def _class_rows(coder: ClassCoder, partition: list[Batch], threads: int) -> np.ndarray:
    """(batch, class)."""
    return np.array(
        each(lambda batch: add_up(coder.labels(batch.label).codes, len(coder.classes.names)), partition, threads)
    )


def _count_partition(coder: ClassCoder, partition: list[Batch], threads: int, values: object) -> np.ndarray:
    return _class_rows(coder, partition, threads).sum(axis=0)


def _fold_rows(
    coder: ClassCoder, quotas: np.ndarray, seed: int, partition: list[Batch], threads: int, before_partition: np.ndarray
) -> list[Batch]:
    counts = _class_rows(coder, partition, threads)
    before = before_partition + np.cumsum(counts, axis=0) - counts

    def with_folds(index: int) -> Batch:
        folds = dealing.deal(coder.labels(partition[index].label).codes, before[index], quotas, seed, 1)
        return partition[index]._replace(fold=Categorical(folds, range(quotas.shape[1])))

    return each(with_folds, range(len(partition)), threads)


def _fold_clusters(fold_of_cluster: np.ndarray, folds: int, partition: list[Batch], threads: int) -> list[Batch]:
    def with_folds(batch: Batch) -> Batch:
        assert batch.unit is not None
        return batch._replace(fold=Categorical(recode(batch.unit.codes, fold_of_cluster, folds), range(folds)))

    return each(with_folds, partition, threads)
