"""Runs the passes of a plan, in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fastroc.engine.grouping import GroupedTallies, Grouping
from fastroc.engine.log import Log
from fastroc.engine.tally import LABEL, WEIGHT, Tally
from fastroc.estimators.base import Trace
from fastroc.estimators.catalog import RARE, points_for_rare_positives
from fastroc.inputs.batch import Model
from fastroc.pipeline.bootstrapping import Bootstrap
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.fits import fit_lines
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rankings import Rankings
from fastroc.pipeline.rows import LogReader
from fastroc.pipeline.within_clusters import rank_within_clusters
from fastroc.plan import Plan, make_plan
from fastroc.study import Study


def run_whole(
    study: Study,
    groupings: Sequence[Grouping],
    log: Log | None,
    counted: Mapping[tuple[Model, ...], Tally],
    threads: int,
    adds_points: bool = True,
) -> dict[Grouping, GroupEstimates]:
    """The results of these groupings, of which the first is all rows.

    The rows are counted before the rest is planned if that tells whether the standard set gains operating points.
    """
    reader = LogReader.of(study)
    if adds_points and study.may_add_points:
        if not counted:
            assert log is not None
            specs = make_plan(study, groupings).tallies
            counted = dict(zip(specs, reader.count("Counting", log, list(specs.values())), strict=True))
        tally = study.design.with_class_weights(next(iter(counted.values())))
        positives = tally.sums[WEIGHT] @ (tally.keys[LABEL].codes == study.classes.positive)
        if 0 < positives < RARE * tally.sums[WEIGHT].sum():
            study.add_points(points_for_rare_positives(study.profile.rows))
    return run_plan(study, make_plan(study, groupings, tallied=bool(counted)), log, reader, counted, threads)


def run_plan(
    study: Study,
    plan: Plan,
    log: Log | None,
    reader: LogReader,
    counted: Mapping[tuple[Model, ...], Tally],
    threads: int,
) -> dict[Grouping, GroupEstimates]:
    """The results of the plan's groupings. `counted` are the tallies of the first pass, which may have kept no log."""
    design, tallies = study.design, dict(counted)
    if plan.tallies:
        assert log is not None
        tallies |= zip(plan.tallies, reader.count("Counting", log, list(plan.tallies.values())), strict=True)
    tallies = {models: design.with_class_weights(tally) for models, tally in tallies.items()}
    observed = {
        grouping: ObservedSums(design, GroupedTallies(grouping, tallies), reader.cutoffs) for grouping in plan.groupings
    }

    rankings = None
    if plan.rankings:
        assert log is not None
        rankings = Rankings(study, log)
        for grouping, sums in observed.items():
            rankings.run([ranking for ranking in plan.rankings if ranking.grouping == grouping], sums)
        if rankings.cutoffs:
            reader = replace(reader, cutoffs={**reader.cutoffs, **rankings.cutoffs})
            for sums in observed.values():
                sums.cutoffs = reader.cutoffs

    for of_model in plan.fits:
        assert log is not None
        fit_lines(of_model, log, reader, observed[of_model[0].grouping])
    fits = {column: fitted for sums in observed.values() for column, fitted in sums.fits.items()}

    if specs := [*plan.tallies_at_rules.values(), *plan.trace_tallies.values()]:
        assert log is not None
        traces = {term.first for spec in specs for term in spec.terms if isinstance(term.first, Trace)}
        columns = {trace: rankings.column(trace, observed[trace.grouping]) for trace in traces if rankings}
        later = replace(reader, traces=columns, fits=fits).count(
            "Counting", log, specs, rankings.values if rankings else ()
        )
        later = [design.with_class_weights(tally) for tally in later]
        tallies |= zip(plan.tallies_at_rules, later, strict=False)  # in place, so that every grouping sees them
        for grouping, tally in zip(plan.trace_tallies, later[len(plan.tallies_at_rules) :], strict=True):
            observed[grouping].tallies.add(tally)

    if plan.within_clusters:
        assert log is not None
        rank_within_clusters(study, log, plan.within_clusters, observed)

    results = {grouping: GroupEstimates(study, sums, threads) for grouping, sums in observed.items()}
    for resampling in plan.resamplings:
        Bootstrap(study, resampling, results[plan.groupings[0]]).run(log, reader, rankings, threads)
    for of_grouping in results.values():
        of_grouping.annotate()
    return results
