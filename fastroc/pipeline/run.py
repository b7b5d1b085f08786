"""From a scanned log to its results."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from fastroc.engine.codebook import Codebook
from fastroc.engine.grouping import Grouping
from fastroc.engine.log import Log, StoredLog
from fastroc.engine.scan import FirstPassResult
from fastroc.pipeline import rounds
from fastroc.pipeline.assembly import assemble
from fastroc.pipeline.estimates import GroupEstimates
from fastroc.pipeline.first_pass import Numbering, QueryScanner
from fastroc.pipeline.heads import Heads
from fastroc.pipeline.passes import run_plan, run_whole
from fastroc.pipeline.random_folds import with_random_folds
from fastroc.pipeline.rows import LogReader
from fastroc.pipeline.samples import Samples
from fastroc.plan import make_plan
from fastroc.results import Results
from fastroc.study import Study

WORTH_STORING = 3  # passes. With so many, numbering the keys once and reading them back beats reading the source


@np.errstate(all="ignore")  # what is undefined becomes NaN, and gets its reason from the catalog
def evaluate_scanned(scanner: QueryScanner, scanned: FirstPassResult, limit: int, threads: int) -> Results:
    """Everything that follows the first pass, within `limit` bytes."""
    query = scanner.query
    profile = scanned.profiles.whole(query.design.may_weigh_nothing, query.layout.filters)
    parts = (Samples if query.layout.compared else Heads)(query, profile) if query.in_parts else None
    study = parts.study if parts else Study(query, profile)
    keeps_ids = any(estimand.estimator.needs.within_clusters for estimand in study.estimands)
    numbering = Numbering(Codebook(profile, query.layout.slicings), study.design, keeps_ids)
    log = scanned.log() if scanner.keeps_rows else None
    if log and (query.layout.by or query.layout.clustered or query.layout.folded):
        log = log.transformed(numbering)
    if parts and log:
        return parts.evaluate(log.stored() if query.layout.multilabel else log, limit, threads)
    reader = LogReader.of(study)
    tallies = zip(scanner.first_pass.tallies, profile.tallies, strict=True)
    counted = {models: numbering.of_tally(tally, reader.coder) for models, tally in tallies}

    slice_counts = profile.slice_counts
    # The first slicing shares the passes over all rows, unless it takes rounds. Any other has passes of its own.
    shares_passes = bool(slice_counts) and rounds.round_units(study, slice_counts[0], limit) is None
    groupings = [grouping for grouping in study.groupings if shares_passes or not grouping.slices]
    if log and query.options.random_folds:
        log = with_random_folds(study, log, reader, query.options.random_folds)
    if isinstance(log, StoredLog) and (query.layout.by or query.layout.clustered):
        passes = len(make_plan(study, groupings).passes()) + len(slice_counts[1:])
        log = log.stored() if passes >= WORTH_STORING else log

    results = run_whole(study, groupings, log, counted, threads)
    if later := range(int(shares_passes), len(slice_counts)):
        reader = replace(reader, cutoffs=results[groupings[0]].observed.cutoffs)
    others = (_run_slicing(study, log, reader, slicing, limit, threads) for slicing in later)
    return assemble(study, results, chain([results] if shares_passes else [], chain.from_iterable(others)))


def _run_slicing(
    study: Study, log: Log | None, reader: LogReader, slicing: int, limit: int, threads: int
) -> Iterator[Mapping[Grouping, GroupEstimates]]:
    """The estimates of one slicing: of all its slices at once, or of a round of them at a time."""
    assert log is not None
    log, count = log.transformed(partial(rounds.sliced_by, slicing)), study.profile.slice_counts[slicing]
    units = rounds.round_units(study, count, limit)
    for slices, part in [(count, log)] if units is None else rounds.in_rounds(study, log, reader, units):
        plan = make_plan(study, study.sliced_groupings(slices), cutoffs_chosen=True)
        yield run_plan(study, plan, part, reader, {}, threads)
