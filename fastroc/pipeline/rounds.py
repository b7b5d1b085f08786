"""Many slices of many clusters, a few slices at a time.

A variance needs sums for each pair of slice and cluster, and those pairs can be as many as the rows. Slices do not
depend on each other, so the log is split into rounds of consecutive slices, whose pairs fit in memory.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fastroc.engine.log import Log
from fastroc.engine.tally import ROWS, SLICE, TallySpec
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, recode
from fastroc.pipeline.rows import LogReader
from fastroc.results import Inferred, Scope
from fastroc.study import Study
from fastroc.threads import each, runs_of

ROUND_BYTES = 2**30  # of a round's sums, where the limit allows: more would only leave the cache
UNIT_BYTES = 1000  # for each model: a unit's sums, and the copies made while they are merged and regrouped
LEAST_ROUND_UNITS = 2**14


def round_units(study: Study, slices: int, limit: int, parts: int = 1) -> int | None:
    """How many pairs of slice and cluster a round of a slicing may hold, or None if one pass can take them all.

    Each pair's sums may be held for several `parts` of the log.
    """
    folds = max(grouping.folds for grouping in study.groupings)
    units = max(min(limit // 2, ROUND_BYTES) // (UNIT_BYTES * len(study.classifiers) * parts), LEAST_ROUND_UNITS)
    pairs = min(slices * max(folds, 1) * study.design.clusters, study.profile.stored_rows)
    return units if study.design.clustered and slices > 1 and pairs > units else None


def in_rounds(study: Study, log: Log, reader: LogReader, units: int) -> Iterator[tuple[int, Log]]:
    """Each round's number of slices, and its rows with those slices numbered from 0."""
    tally = reader.count("Counting", log, [TallySpec((SLICE,), (ROWS,))])[0].summed((SLICE,))
    most = study.design.clusters * max(*(grouping.folds for grouping in study.groupings), 1)
    rounds = runs_of(range(len(tally)), np.minimum(tally.sums[ROWS], most).tolist(), units)
    round_of_slice = np.arange(len(rounds)).repeat(list(map(len, rounds)))
    for slices, part in zip(rounds, log.split(partial(_round_of, round_of_slice), len(rounds)), strict=True):
        yield len(slices), part.transformed(partial(_renumbered, slices[0], len(slices)))


def sliced_by(slicing: int, partition: list[Batch], threads: int) -> list[Batch]:
    """Numbered batches with this slicing alone. The passes take their slices from the first `by` column."""
    return [batch._replace(by=(batch.by[slicing],)) for batch in partition]


def _round_of(round_of_slice: np.ndarray, batch: Batch) -> np.ndarray:
    return recode(batch.by[0].codes, round_of_slice, int(round_of_slice[-1]) + 1)


def _renumbered(first: int, count: int, partition: list[Batch], threads: int) -> list[Batch]:
    def renumbered(batch: Batch) -> Batch:
        return batch._replace(by=(Categorical(np.subtract(batch.by[0].codes, first, dtype=np.int32), range(count)),))

    return each(renumbered, partition, threads)


def joined_scopes(parts: Sequence[Scope]) -> Scope:
    """The scopes of consecutive rounds and slicings as one, without keys."""
    first = parts[0]
    if len(parts) == 1:
        return first

    def joined(results: Sequence[Inferred]) -> Inferred:
        return type(results[0])(*map(np.concatenate, zip(*results, strict=True)))

    def degrees(key: tuple[str, ...]) -> np.ndarray:
        return np.concatenate([part.degrees.get(key, np.full(len(part.rows), np.inf)) for part in parts])

    # Each result is taken out of the parts as it is joined, so that they are never all held twice.
    return Scope(
        {},
        np.concatenate([part.class_rows for part in parts]),
        {key: joined([part.estimates.pop(key) for part in parts]) for key in list(first.estimates)},
        {key: joined([part.per_class.pop(key) for part in parts]) for key in list(first.per_class)},
        {key: joined([part.diffs.pop(key) for part in parts]) for key in list(first.diffs)},
        {key: degrees(key) for key in dict.fromkeys(key for part in parts for key in part.degrees)},
        sample_rows={name: np.concatenate([part.sample_rows[name] for part in parts]) for name in first.sample_rows},
        rows_per_group=None if first.rows_per_group is None else np.concatenate([part.rows for part in parts]),
    )
