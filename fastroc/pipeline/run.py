"""From a scanned log to its results."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from fastroc.engine.codebook import Codebook
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log
from fastroc.engine.scan import Scanned
from fastroc.inputs.batch import Batch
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
    study = Study(query, scanned.profiles.whole(query.design.may_weigh_nothing, query.layout.filters))
    slice_counts = study.profile.slice_counts
    # The first slicing shares the passes over all rows, unless it takes rounds. Any other has passes of its own.
    shares_passes = bool(slice_counts) and rounds.round_units(study, slice_counts[0], limit) is None
    groupings = [grouping for grouping in study.groupings if shares_passes or not grouping.slices]
    later = range(int(shares_passes), len(slice_counts))
    plan = make_plan(study, groupings, tallied=bool(study.profile.tallies))

    coder = ClassCoder(study.classes, study.column_classes)
    reader = LogReader(query, {model: task.threshold for model, task in query.tasks.items()}, study.design, coder)
    codebook = Codebook(study.profile, query.layout.slicings)
    numbering = Numbering(codebook, study.design, keeps_ids=bool(plan.within_clusters))
    tallies = zip(scanner.first_pass.tallies, study.profile.tallies, strict=True)
    counted = {models: numbering.of_tally(tally, coder) for models, tally in tallies}
    log = None
    if scanner.keeps_rows:
        log = scanned.log().transformed(numbering) if study.has_keys else scanned.log()
        if query.options.random_folds:
            log = with_random_folds(study, log, reader, query.options.random_folds)
        if (query.layout.by or query.layout.clustered) and len(plan.passes()) + len(slice_counts[1:]) >= WORTH_STORING:
            log = log.stored()

    results = run_plan(study, plan, log, reader, counted, threads)
    reader = replace(reader, cutoffs=results[groupings[0]].observed.cutoffs)
    others = (_run_slicing(study, log, reader, slicing, limit, threads) for slicing in later)
    return assemble(study, results, chain([results] if shares_passes else [], chain.from_iterable(others)))


def _run_slicing(
    study: Study, log: Log | None, reader: LogReader, slicing: int, limit: int, threads: int
) -> Iterator[Mapping[Grouping, GroupEstimates]]:
    """The estimates of one slicing: of all its slices at once, or of a round of them at a time."""
    assert log is not None
    log, count = log.transformed(partial(_sliced_by, slicing)), study.profile.slice_counts[slicing]
    units = rounds.round_units(study, count, limit)
    for slices, part in [(count, log)] if units is None else rounds.in_rounds(study, log, reader, units):
        plan = make_plan(study, study.sliced_groupings(slices), cutoffs_chosen=True)
        yield run_plan(study, plan, part, reader, {}, threads)


def _sliced_by(slicing: int, partition: list[Batch], threads: int) -> list[Batch]:
    """Numbered batches with this slicing alone. The passes take their slices from the first `by` column."""
    return [batch._replace(by=(batch.by[slicing],)) for batch in partition]
