"""What the first pass learns about a log: its size, its classes, slices and folds, and the range of each score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastroc.engine import batches, clusters, dropped, tally
from fastroc.engine.clusters import ClusterIds
from fastroc.engine.dropped import Dropped, Slices
from fastroc.engine.merging import Merger
from fastroc.engine.running_count import KeyColumns, RunningCount
from fastroc.engine.tally import Tally
from fastroc.errors import InputError, listing
from fastroc.inputs.batch import Batch, ClassOrder, Slicing
from fastroc.inputs.categorical import Categorical, Values, unify
from fastroc.inputs.conditions import no_rows_pass
from fastroc.inputs.numbers import EXACT, widest_type

MOST_SLICES = 10_000_000


@dataclass
class Profile:
    """A description of some rows that holds none of them. `merge` combines those of a log's batches."""

    stored_rows: int  # where a row with a count is one row
    rows: int  # where a row with a count stands for that many
    dropped: Dropped
    label: Values  # the distinct labels
    preds: tuple[Values, ...]  # the distinct values of each column of predictions
    clusters: ClusterIds | None
    cluster_example: Values | None  # one id, to tell whether those of two parts are of one type
    fold: Values | None  # the distinct folds
    slicings: tuple[Slices, ...]  # the slices that occur in each slicing
    spans: tuple[tuple[float, float], ...]  # each score's least and greatest value
    integer_spans: tuple[tuple[float, float], ...]  # the same, over the batches in which the score was an integer
    grades: tuple[list[object] | None, ...]  # for each score that is an ordered categorical, its categories
    types: tuple[np.dtype, ...]  # of the scores, then of the probabilities
    width: int | None  # how many probabilities a row has for each model
    exponent: int  # weights are divided by 2**exponent: see `batches.exponent_of`
    proba_spans: tuple[tuple[float, float], ...]  # each model's least and greatest probability
    class_orders: frozenset[ClassOrder]  # the categories of the labels and predictions that are ordered categoricals
    tallies: tuple[Tally, ...] = ()  # those that were counted in the first pass

    # In a batch's profile: by the place of a tally that is left empty, the keys that a `RunningCount` is to count.
    uncounted: Mapping[int, KeyColumns] = field(default_factory=dict)

    @property
    def slice_counts(self) -> list[int]:
        """How many slices each slicing has."""
        return [len(slices[0].codes) for slices in self.slicings]


def of_batch(batch: Batch, slicings: Sequence[Slicing]) -> Profile:
    """The profile of a batch that is not empty."""
    integer_spans = tuple(
        span if score.dtype.kind != "f" and grades is None else (0, 0)
        for score, span, grades in zip(batch.scores, batch.spans, batch.grades, strict=True)
    )
    return Profile(
        stored_rows=batches.size(batch),
        rows=batches.size(batch) if batch.counts is None else int(batch.counts.sum()),
        dropped=dropped.of_batch(batch, slicings),
        label=batch.label.values,
        preds=tuple(pred.values for pred in batch.preds),
        clusters=None if batch.cluster is None else clusters.of_rows(batch.cluster),
        cluster_example=batch.cluster_example,
        fold=batch.fold and batch.fold.values,
        slicings=tuple(_slices([batch.by[column] for column in slicing]) for slicing in slicings),
        spans=batch.spans,
        integer_spans=integer_spans,
        grades=batch.grades,
        types=tuple(column.dtype for column in (*batch.scores, *batch.probas)),
        width=batch.probas[0].shape[1] if batch.probas else None,
        exponent=batches.exponent_of(batch.heaviest),
        proba_spans=batch.proba_spans,
        class_orders=batch.class_orders,
    )


def _slices(keys: Sequence[Categorical]) -> Slices:
    """The combinations of these columns that occur. Every value of a batch's column occurs, so one needs no pass."""
    if len(keys) > 1:
        return tuple(batches.distinct(keys)[1])
    return (Categorical(np.arange(len(keys[0].values), dtype=np.int32), keys[0].values),)


def _merged_slices(parts: Sequence[Slices]) -> Slices:
    _, union = dropped.union_of_slices(parts)
    return tuple(union)


def merge(parts: Sequence[Profile]) -> Profile:
    """The profile of these parts together, with slices and folds in sorted order. Refuses parts that disagree."""
    first = parts[0]
    if len(parts) == 1 and not first.slicings and first.fold is None:
        return first
    if len(heads := {len(part.preds) for part in parts}) > 1:
        raise InputError(f"The rows of label differ in length: {listing(heads)}. Each needs one entry for every label.")
    if len(widths := {part.width for part in parts}) > 1:
        raise InputError(f"The rows of proba differ in length: {listing(widths)}. Each needs one for every class.")
    slicings = tuple(map(_merged_slices, zip(*(part.slicings for part in parts), strict=True)))
    if sum(len(slices[0].codes) for slices in slicings) > MOST_SLICES:
        argument = "by_each" if len(slicings) > 1 else "by"
        raise InputError(f"{argument} makes more than {MOST_SLICES:,} slices, which is the limit. Is one column an id?")
    if any(part.grades != first.grades for part in parts):
        raise InputError(
            "A score column does not have the same ordered categories throughout. "
            "Give every part the full list of categories, or use numbers."
        )
    types = tuple(map(widest_type, zip(*(part.types for part in parts), strict=True)))
    integer_spans = batches.widest([part.integer_spans for part in parts])
    for dtype, (low, high) in zip(types, integer_spans, strict=False):
        if (dtype.kind == "u" and low < 0) or (dtype.kind == "f" and max(-low, high) >= EXACT):
            raise InputError(
                f"A score column holds whole numbers from {low:.0f} to {high:.0f} in one part of the log, which do "
                f"not all fit the {dtype} of another. Give it one type throughout."
            )
    return Profile(
        stored_rows=sum(part.stored_rows for part in parts),
        rows=sum(part.rows for part in parts),
        dropped=dropped.merge([part.dropped for part in parts]),
        label=_union([part.label for part in parts]),
        preds=tuple(map(_union, zip(*(part.preds for part in parts), strict=True))),
        clusters=first.clusters and clusters.merge([part.clusters for part in parts if part.clusters]),
        cluster_example=first.clusters and _union([part.cluster_example for part in parts])[:1],
        fold=None if first.fold is None else unify([part.fold for part in parts], sort=True)[0],
        slicings=slicings,
        spans=batches.widest([part.spans for part in parts]),
        integer_spans=integer_spans,
        grades=first.grades,
        types=types,
        width=first.width,
        exponent=max(part.exponent for part in parts),
        proba_spans=batches.widest([part.proba_spans for part in parts]),
        class_orders=frozenset().union(*(part.class_orders for part in parts)),
        tallies=tuple(map(tally.merge, zip(*(part.tallies for part in parts), strict=True))),
    )


def _union(columns: Sequence[Values]) -> Values:
    return columns[0] if len(columns) == 1 else unify(columns, sort=False)[0]


def _size(profile: Profile) -> int:
    """Roughly how many numbers the profile holds, for a `Merger`."""
    ids = profile.clusters.ids if profile.clusters else ()
    slices = (key.codes for slices in profile.slicings for key in slices)
    keys = [profile.label, *profile.preds, ids, *(lost.counts for lost in profile.dropped.slicings), *slices]
    return sum(map(len, keys)) + sum(map(tally.size, profile.tallies))


def _distinct_rows(parts: Sequence[np.ndarray]) -> np.ndarray:
    seen = np.zeros(max((int(part.max(initial=-1)) for part in parts), default=-1) + 1, bool)
    for part in parts:
        seen[part] = True
    return np.flatnonzero(seen)


class ProfileMerger:
    """Collects and merges the profiles of a log's batches, and with `join` notes which rows were paired."""

    def __init__(self) -> None:
        self._merger = Merger(merge, _size)
        self._dropped = Dropped()  # in batches that were left empty
        self._running: dict[int, RunningCount] = {}  # by the place of their tally
        self._partners = Merger(_distinct_rows, len)
        self.paired_rows = 0  # with `join`: the rows of the data that found a row in the joined table

    @property
    def parts(self) -> list[Profile]:
        while self._running:
            place, count = self._running.popitem()
            self._add_tally(place, count.tally())
        return self._merger.parts

    def add(self, part: Profile | Dropped) -> None:
        """Add a profile, or the rows dropped from a batch that has none left."""
        if isinstance(part, Dropped):
            self._dropped = dropped.merge([self._dropped, part])
            return
        self._merger.add(replace(part, uncounted={}) if part.uncounted else part)
        for place, keys in part.uncounted.items():
            if place not in self._running:
                self._running[place] = RunningCount(keys, list(part.tallies[place].sums))
            if former := self._running[place].add(keys):
                self._add_tally(place, former)

    def _add_tally(self, place: int, counted: Tally) -> None:
        """Merge a tally into that place of the latest profile."""
        latest = self._merger.parts[-1]
        tallies = list(latest.tallies)
        tallies[place] = tally.merge([tallies[place], counted])
        self._merger.replace_last(replace(latest, tallies=tuple(tallies)))

    @property
    def partners(self) -> np.ndarray:
        """The distinct rows of the joined table that some row of the data was paired with."""
        return self._partners.merged()

    def add_partners(self, rows: np.ndarray | None) -> None:
        if rows is not None:
            self._partners.add(rows)
            self.paired_rows += len(rows)

    def extend(self, other: "ProfileMerger") -> None:
        """Add all that `other` has collected."""
        self.paired_rows += other.paired_rows
        for rows in list(other._partners.parts):
            self._partners.add(rows)
        self.add(other._dropped)
        for part in list(other.parts):
            self.add(part)

    def whole(self, may_weigh_nothing: bool, filters: Sequence[str] = ()) -> Profile:
        """The profile of the whole log. It is an error if no row is left.

        The arguments only word that error: whether the rows have weights or counts, and the filters' conditions.
        """
        if not self.parts and filters and not self._dropped.rows:
            raise no_rows_pass(filters, " with a weight or count above zero" if may_weigh_nothing else "")
        if not self.parts:
            why = f"all {self._dropped.rows:,} have a missing value" if self._dropped.rows else "the data is empty"
            if may_weigh_nothing:
                why += ", or every weight or count is zero"
            raise InputError(f"There are no rows to evaluate: {why}.")
        whole = self._merger.merged()
        return replace(whole, dropped=dropped.merge([whole.dropped, self._dropped])) if self._dropped.rows else whole
