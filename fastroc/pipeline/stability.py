"""The population stability index: how a sample's scores spread over the bins of the baseline's, in each group."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.engine.buckets import Edges
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.tally import LABEL, ROWS, WEIGHT, Key, TallySpec
from fastroc.estimators.base import Estimand
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rankings import Ranker
from fastroc.pipeline.rows import LogReader
from fastroc.study import Study

BIN = Key("bin")
EMPTY_BIN_ROWS = 0.5


class Reference(NamedTuple):
    """The baseline's bins, in order. A group without rows has one bin, whose share is NaN."""

    group: np.ndarray
    first_key: np.ndarray
    share: np.ndarray  # of its group's weight

    @staticmethod
    def of(estimand: Estimand, observed: ObservedSums) -> "Reference":
        blocks = observed.blocks(estimand.estimator.rankings(estimand)[0])
        begins_group = np.diff(blocks.group, prepend=-1) != 0
        firsts = np.flatnonzero(begins_group | (np.diff(blocks.bin, prepend=-1) != 0))
        group, first_key = (
            blocks.group[firsts],
            np.where(begins_group[firsts], 0, blocks.key[firsts - 1] + np.uint64(1)),
        )
        share = np.add.reduceat(blocks.weight.sum(axis=0), firsts) / blocks.totals.sum(axis=0)[group]
        empty = np.flatnonzero(np.diff(blocks.starts) == 0)
        at = group.searchsorted(empty)
        return Reference(
            np.insert(group, at, empty).astype(np.int32), np.insert(first_key, at, 0), np.insert(share, at, np.nan)
        )


@dataclass(frozen=True, kw_only=True)
class _BinReader(LogReader):
    ranker: Ranker
    edges: Edges
    grouping: Grouping

    def key(self, key: Key, batch: Batch, start: int) -> Categorical:
        if key != BIN:
            return super().key(key, batch, start)
        keys = self.ranker.order.keys(self.ranker.order.bits(self.ranker.scores(batch)))
        group = None if self.grouping.whole else self.grouping.of_rows(batch)
        return Categorical(self.edges.find(keys, group), range(len(self.edges.key)))


def index(reference: Reference | None, study: Study, estimand: Estimand, grouping: Grouping, log: Log) -> np.ndarray:
    """Each group's sum over the bins of (p - q) log(p / q), where p is this log's share and q the baseline's."""
    if reference is None:
        return np.full(grouping.size, np.nan)
    group, ranker = reference.group, Ranker.of(study, estimand.estimator.rankings(estimand)[0])
    edges = Edges(group, reference.first_key, reference.first_key, grouping.size)
    reader = _BinReader(**vars(LogReader.of(study)), ranker=ranker, edges=edges, grouping=grouping)
    tally = study.design.with_class_weights(reader.count("Counting", log, [TallySpec((BIN, LABEL), (ROWS, WEIGHT))])[0])
    rows, weight = (np.bincount(tally.keys[BIN].codes, tally.sums[term], len(group)) for term in (ROWS, WEIGHT))
    share = np.where(
        rows > 0, weight / np.bincount(group, weight)[group], EMPTY_BIN_ROWS / np.bincount(group, rows)[group]
    )
    stability = np.bincount(group, (share - reference.share) * np.log(share / reference.share))
    return np.where(np.isfinite(stability), stability, np.nan)
