"""The order of the passes, from a surveyed log to its results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastroc.analysis import passes
from fastroc.analysis.job import Job
from fastroc.analysis.rankings import Rankings
from fastroc.analysis.resampled import Bootstrap, Plan
from fastroc.analysis.scopes import Findings
from fastroc.analysis.study import Study
from fastroc.engine import dropped
from fastroc.engine.log import Log
from fastroc.engine.survey import Codebook, Surveys
from fastroc.engine.tally import Tally
from fastroc.inputs.batch import Model
from fastroc.inputs.coded import Coded, Values, cross
from fastroc.stats import curves, folds
from fastroc.stats.intervals import Confidence
from fastroc.stats.results import Cells, Deferred, LostSlices, Results
from fastroc.stats.sweeps import tail_shares


@np.errstate(all="ignore")  # what is undefined becomes NaN, and gets its reason from the catalog
def analyse(job: Job, surveys: Surveys, kept: Callable[[], Log], threads: int) -> Results:
    """Everything that follows the first pass. `kept` gives the log, and is called only if the job keeps rows."""
    weighted = job.layout.weighted or job.layout.counted or bool(job.options.class_weights)
    study = Study(job, surveys.whole(weighted, threads), threads)
    if study.survey.fold is not None and folds.leave_one_out(study.survey.repeated, len(study.survey.fold)):
        study.groupings = [grouping for grouping in study.groupings if not grouping.folds]
        study.notes.append(folds.POOLED_NOTE)
    codebook, plan, log, rankings = Codebook(study.survey), Plan(study), None, None
    if job.keeps_rows:
        log = kept().changed(codebook)
        if job.options.random_folds:
            log = passes.with_random_folds(study, log, job.options.random_folds)
        rankings = Rankings(study, log, plan.by_unit)
        counted = passes.class_tally(study, log) if any(m.ranks == "pairs" for m in study.wants.values()) else None
        for grouping in study.groupings:
            rankings.rank(grouping, passes.balance(grouping, counted, study.count) if counted else None)

    tally, columns = study.survey.tally, rankings.tallied if rankings else {}
    if tally and not columns:
        tally = study.finished(replace(tally, entries=codebook([tally.entries], 1)[0]))
    else:
        assert log and rankings
        tally = passes.full_tally(study, log, columns, rankings.values)

    found = [Findings(study, own, tally, rankings) for own in study.groupings]
    if plan.wants or plan.skipped:
        Bootstrap(study, plan, found[0], rankings).run(log)
    for findings in found:
        findings.annotate()
    results = _results(study, found)
    _add_tables(results, study, found[0].tally)
    if rankings:
        _add_curves(results, study, rankings)
    return results


def _results(study: Study, found: list[Findings]) -> Results:
    survey, options, names = study.survey, study.options, study.classes.names
    by = {(bool(own.grouping.slices), bool(own.grouping.folds)): own for own in found}
    whole, sliced, folded = found[0], by.get((True, False)), by.get((False, True))
    class_weights = np.bincount(whole.tally.entries.label.codes, whole.tally.sums[None], study.count)
    results = Results(
        rows=survey.repeated,
        dropped=survey.dropped.rows,
        classes=names,
        positive=None if study.positive is None else names[study.positive],
        models=tuple(model.name for model in study.job.models),
        baseline=study.job.baseline.name,
        ci=options.ci,
        level=options.level,
        weighted=study.weighted,
        repeated=bool(options.fold_design and options.fold_design.repeated),
        clusters=None if survey.cluster is None else len(survey.cluster),
        class_shares=class_weights / class_weights.sum(),
        named=study.job.named,
        default_cutoff=tuple(
            model.name
            for model, cutoff in study.job.cutoffs.items()
            if cutoff is None and model.pred is None and model in study.predicting and study.width(model) == 2
        ),
        overall=whole.scope({}),
        notes=study.notes,
    )
    keys = _keys(study, survey.slices)
    if sliced:
        results.slices = sliced.scope(keys)
        results.slice_dropped, lost = dropped.by_slice(survey.dropped, survey.slices)
        results.lost_slices = LostSlices(_keys(study, lost.slices), lost.counts) if lost.rows else None
    if folded:
        results.folds = folded.scope({"fold": np.arange(folded.grouping.folds) if survey.fold is None else survey.fold})
        if study.layout.folded and folds.need_pooling(folded.class_rows):
            results.notes.append(folds.POOLED_NOTE)
        elif study.layout.folded:
            results.pooled, results.overall = results.overall, folded.fold_means({}, whole)
            if sliced:
                results.pooled_slices, crossed = sliced.scope(keys), by[True, True]
                means = crossed.fold_means(keys, sliced)
                results.slices = folds.pool_small_slices(means, results.pooled_slices, crossed.class_rows)
    return results


def _keys(study: Study, slices: tuple[Coded, ...]) -> dict[str, Values]:
    return {name: key.values.take(key.codes) for name, key in zip(study.layout.by, slices, strict=True)}


def _add_tables(results: Results, study: Study, tally: Tally) -> None:
    models = [model for model in study.job.models if model in study.predicting and study.cutoffs[model] is not None]
    results.confusion = {model.name: _cells(study, model, tally) for model in models}


def _cells(study: Study, model: Model, tally: Tally) -> Cells:
    tables = study.tables(model, False, tally.entries, np.zeros(len(tally.rows), np.intp), 1, tally.sums)
    width = tables.shape[1]
    actual, predicted, counts = tables.actual, tables.predicted, np.ldexp(tables.weight, tally.exponent)
    cells = actual * np.int64(width) + predicted
    if not (cells[1:] > cells[:-1]).all():
        cell, (actual, predicted) = cross([actual, predicted], (width, width))
        counts = np.bincount(cell, counts)
    names = study.classes.names
    if width != study.count:
        names = (f"not {names[study.positive or 0]}", names[study.positive or 0])
    return Cells(
        names,
        actual.astype(np.int64),
        predicted.astype(np.int64),
        counts if study.weighted else counts.astype(np.int64),
    )


def _add_curves(results: Results, study: Study, rankings: Rankings) -> None:
    unit, shares = 2.0**study.weighing.exponent, tail_shares(study.survey.repeated, rankings.fine)
    reach = Confidence(study.options.level).reach(shares) if study.options.ci and not study.layout.clustered else np.nan
    ranked = {
        (target.model.name, study.classes.names[target.cls]): (blocks, study.order(target.model))
        for (grouping, target), blocks in rankings.blocks.items()
        if grouping.whole and target.kind == "class" and target.cls is not None
    }
    results.curves = Deferred({key: partial(curves.curve, *own, shares, unit) for key, own in ranked.items()})
    results.bins = Deferred({key: partial(curves.bins, own[0], unit, reach) for key, own in ranked.items()})
