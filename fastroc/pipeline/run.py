"""From a scanned log to its results."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fastroc.engine.codebook import Codebook
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.scan import Scanned
from fastroc.pipeline import rounds
from fastroc.pipeline.assembly import assemble
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.first_pass import Numbering, QueryScanner
from fastroc.pipeline.passes import run_plan
from fastroc.pipeline.random_folds import with_random_folds
from fastroc.pipeline.rows import ClassCoder, LogReader
from fastroc.plan import make_plan
from fastroc.results import Results
from fastroc.study import Study

WORTH_STORING = 3  # passes. With so many, numbering the keys once and reading them back beats reading the source


@np.errstate(all="ignore")  # what is undefined becomes NaN, and gets its reason from the catalog
def evaluate_scanned(scanner: QueryScanner, scanned: Scanned, limit: int, threads: int) -> Results:
    """Everything that follows the first pass, within `limit` bytes."""
    query = scanner.query
    study = Study(query, scanned.profiles.whole(query.design.may_weigh_nothing))
    units = rounds.round_units(study, limit)
    groupings = [grouping for grouping in study.groupings if units is None or not grouping.slices]
    plan = make_plan(study, groupings, tallied=bool(study.profile.tallies))

    coder = ClassCoder(study.classes, study.column_classes)
    reader = LogReader(query, {model: task.threshold for model, task in query.tasks.items()}, study.design, coder)
    numbering = Numbering(Codebook(study.profile), study.design, keeps_ids=bool(plan.within_clusters))
    tallies = zip(scanner.first_pass.tallies, study.profile.tallies, strict=True)
    counted = {models: numbering.of_tally(tally, coder) for models, tally in tallies}
    log = None
    if scanner.keeps_rows:
        log = scanned.log().transformed(numbering) if study.has_keys else scanned.log()
        if query.options.random_folds:
            log = with_random_folds(study, log, reader, query.options.random_folds)
        if (query.layout.by or query.layout.clustered) and len(plan.passes()) >= WORTH_STORING:
            log = log.stored()

    results = run_plan(study, plan, log, reader, counted, threads)
    if units is None or log is None:
        return assemble(study, results, [results] if query.layout.by else [])
    reader = replace(reader, cutoffs=results[groupings[0]].observed.cutoffs)
    return assemble(study, results, _run_rounds(study, log, reader, units, threads))


def _run_rounds(
    study: Study, log: Log, reader: LogReader, units: int, threads: int
) -> Iterator[Mapping[Grouping, GroupEstimates]]:
    for slices, part in rounds.in_rounds(study, log, reader, units):
        groupings = [grouping._replace(slices=slices) for grouping in study.groupings if grouping.slices]
        yield run_plan(study, make_plan(study, groupings, cutoffs_chosen=True), part, reader, {}, threads)
