"""The pass that ranks within each cluster. Rows are first split by a hash of their id, so that clusters stay whole."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastroc.engine import batches
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.numbering import KeyTable, hashed
from fastroc.engine.ranking import rank
from fastroc.engine.steps import RankingSpec
from fastroc.estimators.base import Ranked
from fastroc.inference.design import Design
from fastroc.inputs.batch import Batch, Model
from fastroc.kernels.compiler import frozen
from fastroc.kernels.tally import add_up
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rankings import Ranker, Regrouping
from fastroc.stats import areas
from fastroc.stats.blocks import Blocks
from fastroc.stats.sweeps import Summary
from fastroc.study import Study
from fastroc.threads import joined


def rank_within_clusters(
    study: Study, log: Log, wanted: Sequence[tuple[Grouping, Model]], observed: Mapping[Grouping, ObservedSums]
) -> None:
    """Put into `observed` the sums of the clusters' AUCs, for each of these groupings and models."""
    tasks = tuple(
        _GroupingTask(
            Regrouping.of(sums.tallies, study.design.clusters),
            len(sums.tallies.units.group),
            [
                Ranker.of(study, Ranked(model, "class", study.classes.positive))
                for its_grouping, model in wanted
                if its_grouping == grouping
            ],
        )
        for grouping, sums in observed.items()
    )
    parts = log.map_parts("Ranking within clusters", functools.partial(_rank_part, tasks), _part_of)
    totals = functools.reduce(lambda left, right: list(map(np.add, left, right)), parts)
    for (grouping, model), total in zip(wanted, totals, strict=True):
        observed[grouping].cluster_aucs[model] = total


@dataclass(frozen=True)
class _GroupingTask:
    regrouping: Regrouping
    units: int
    rankers: list[Ranker]


def _part_of(batch: Batch, parts: int) -> np.ndarray:
    assert batch.cluster is not None
    return hashed(batch.cluster, parts)


def _clusters(part: list[Batch], design: Design) -> np.ndarray:
    """A small int32 number for each row's cluster. Where the clusters are few, they have one already."""
    if design.lists_clusters:
        return joined([batch.unit.codes for batch in part if batch.unit])
    ids = joined([batch.cluster for batch in part])
    return KeyTable(len(ids)).numbers(ids)


@np.errstate(all="ignore")
def _rank_part(tasks: Sequence[_GroupingTask], part: list[Batch], threads: int) -> list[np.ndarray]:
    """By grouping and model, as (3, unit): the weight of the clusters with an AUC, that times it, and their number."""
    sizes = list(map(batches.size, part))
    cluster, results = _clusters(part, tasks[0].rankers[0].design), []
    for task in tasks:
        regrouped, member = task.regrouping(part, 1), cluster
        if regrouped[0].by:  # a cluster's rows in one group are ranked on their own
            pairs = joined([batch.by[0].codes for batch in regrouped]) * np.int64(cluster.max() + 1) + cluster
            member = KeyTable(len(pairs)).numbers(pairs)
        unit = np.zeros(member.max() + 1, np.int32)
        unit[member] = joined([batch.unit.codes for batch in regrouped if batch.unit])
        members = np.split(frozen(member), np.cumsum(sizes)[:-1])
        for ranker in task.rankers:
            pieces = [ranker(batch)._replace(group=group) for batch, group in zip(regrouped, members, strict=True)]
            ranking = rank(pieces, RankingSpec(ranker.order, len(unit), squares=False), threads)
            blocks = Blocks.join(ranking.sweep(Summary(len(unit), ranker.order, class_weights=ranker.class_weights)))
            aucs = areas.auc(blocks)
            weight = np.where(np.isnan(aucs), 0, blocks.totals.sum(axis=0))
            sums = weight, weight * np.nan_to_num(aucs), (weight > 0) * 1.0
            results.append(np.array([add_up(unit, task.units, of_clusters) for of_clusters in sums]))
    return results
