"""Puts the groupings' estimates together as the `Results` that a report shows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fastroc.engine import dropped
from fastroc.engine.grouping import Grouping
from fastroc.engine.tally import WEIGHT
from fastroc.estimators.base import Classifier
from fastroc.inference import folds
from fastroc.inference.confidence import critical_value
from fastroc.inputs.categorical import cross
from fastroc.pipeline import curves
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rankings import fineness
from fastroc.pipeline.rounds import joined_scopes
from fastroc.pipeline.slice_keys import joined_keys
from fastroc.pipeline.smooth_calibration import calibration_curve
from fastroc.results import Cells, Deferred, LostSlices, Results, Scope
from fastroc.stats.decisions import AT_THRESHOLDS
from fastroc.stats.sweeps import tail_shares
from fastroc.study import Study

ByGrouping = Mapping[Grouping, GroupEstimates]


def assemble(study: Study, estimates: ByGrouping, rounds: Iterable[ByGrouping]) -> Results:
    """`estimates` has the groupings without slices, and each of `rounds` has those of the next slices of a slicing."""
    whole, folded = _find(estimates, by_slice=False, by_fold=False), _find(estimates, by_slice=False, by_fold=True)
    assert whole is not None
    results = _overall(study, whole)
    if folded:
        keys = np.arange(folded.observed.groups) if study.profile.fold is None else study.profile.fold
        results.folds = folded.scope({"fold": keys})
        if study.query.layout.folded and folds.need_pooling(folded.class_rows):
            results.notes.append(folds.POOLED_NOTE)
        elif study.query.layout.folded:
            results.pooled, results.overall = results.overall, folded.fold_means({}, whole)
    if (scopes := _slice_scopes(results, rounds))[0]:
        add_slices(results, study, *scopes)
    _add_curves(results, study, whole.observed)
    return results


def _find(estimates: ByGrouping, by_slice: bool, by_fold: bool) -> GroupEstimates | None:
    kinds = {(bool(grouping.slices), bool(grouping.folds)): of_grouping for grouping, of_grouping in estimates.items()}
    return kinds.get((by_slice, by_fold))


def _overall(study: Study, whole: GroupEstimates) -> Results:
    query, profile, names, observed = study.query, study.profile, study.classes.names, whole.observed
    (class_weights,) = observed.by_class(len(names), WEIGHT)
    predicting = [classifier for classifier in study.classifiers.values() if classifier.predicts]
    return Results(
        rows=profile.rows,
        dropped=profile.dropped.rows,
        classes=names,
        positive=None if study.classes.positive is None else names[study.classes.positive],
        models=tuple(model.name for model in query.tasks),
        baseline=query.baseline.name,
        ci=query.options.ci,
        level=query.options.level,
        weighted=study.design.weighted,
        repeated=query.options.repeats_rows,
        clusters=profile.clusters.number if profile.clusters else None,
        clusters_estimated=bool(profile.clusters and not profile.clusters.complete),
        class_shares=class_weights / class_weights.sum(),
        named=query.named,
        default_cutoff=tuple(
            classifier.model.name
            for classifier in predicting
            if not query.tasks[classifier.model].has_cutoff
            and classifier.model.pred is None
            and classifier.table_classes == 2
        ),
        overall=whole.scope({}),
        confusion={
            classifier.model.name: _cells(classifier, observed)
            for classifier in predicting
            if observed.cutoffs[classifier.model] is not None
        },
        notes=study.notes,
    )


def _slice_scopes(results: Results, rounds: Iterable[ByGrouping]) -> tuple[list[Scope], list[Scope]]:
    """Each round's results over all its rows; and their means over the folds, if the overall results are such."""
    pooled, means = [], []
    for estimates in rounds:
        sliced, crossed = _find(estimates, by_slice=True, by_fold=False), _find(estimates, by_slice=True, by_fold=True)
        assert sliced is not None
        pooled.append(sliced.scope({}))
        if results.pooled and crossed:
            means.append(folds.pool_small_slices(crossed.fold_means({}, sliced), pooled[-1], crossed.class_rows))
        del estimates, sliced, crossed  # or their sums would be held throughout the next round
    return pooled, means


def add_slices(results: Results, study: Study, pooled: list[Scope], means: list[Scope]) -> None:
    """Join the scopes of all rounds and slicings, and give them their keys."""
    profile, layout = study.profile, study.query.layout
    keys, slicings = joined_keys(layout, profile.slicings)
    results.by_each = bool(layout.by_each)
    results.slices = replace(joined_scopes(pooled), keys=keys, slicings=slicings)
    if means:
        results.pooled_slices = results.slices
        results.slices = replace(joined_scopes(means), keys=keys, slicings=slicings)
    losses = [dropped.by_slice(profile.dropped, place, slices) for place, slices in enumerate(profile.slicings)]
    results.slice_dropped = np.concatenate([counts for counts, _ in losses])
    if len(counts := np.concatenate([lost.counts for _, lost in losses])):
        keys, slicings = joined_keys(layout, [lost.slices for _, lost in losses])
        results.lost_slices = LostSlices(keys, counts, slicings)


def _cells(classifier: Classifier, observed: ObservedSums) -> Cells:
    tables, names = observed.tables(classifier), classifier.class_names
    width, actual, predicted = tables.shape[1], tables.actual, tables.predicted
    counts = np.ldexp(tables.weight, observed.exponent) if observed.exponent else tables.weight
    if width != classifier.classes or (classifier.by_cutoff and classifier.positive == 0):
        # The entries may share a cell, or be out of order.
        cell, (actual, predicted) = cross([actual, predicted], (width, width))
        counts = np.bincount(cell, counts)
    if width != classifier.classes:
        positive = names[classifier.positive or 0]
        names = (f"not {positive}", positive)
    counts = counts if observed.design.weighted else counts.astype(np.int64)
    return Cells(names, actual.astype(np.int32, copy=False), predicted.astype(np.int32, copy=False), counts)


def _add_curves(results: Results, study: Study, observed: ObservedSums) -> None:
    ranked = {
        (model.name, study.classes.names[cls]): blocks
        for (model, scheme, cls), blocks in observed.ranked.items()
        if scheme == "class" and cls is not None
    }
    if not ranked:
        return
    shares = tail_shares(study.profile.rows, fineness(study))
    independent = not (study.design.clustered or study.options.repeats_rows)  # the curves' bands assume so
    critical = float(critical_value(study.options.level)) if study.options.ci and independent else np.nan
    results.curves = Deferred({key: partial(curves.curve, blocks, shares, critical) for key, blocks in ranked.items()})
    results.bins = Deferred({key: partial(curves.bins, blocks, critical) for key, blocks in ranked.items()})
    with_thresholds = {
        key: blocks for key, blocks in ranked.items() if blocks.resolution.cutoffs >= AT_THRESHOLDS.cutoffs
    }
    results.decisions = Deferred(
        {key: partial(curves.decisions, blocks, critical) for key, blocks in with_thresholds.items()}
    )
    results.calibration_curves = Deferred(
        {
            key: partial(calibration_curve, blocks, shares, critical)
            for key, blocks in with_thresholds.items()
            if "scores" in blocks.sums
        }
    )
