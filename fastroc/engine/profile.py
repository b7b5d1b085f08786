"""What the first pass learns about a log: its size, its distinct keys and its scores' spans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastroc.engine import batches, clusters, dropped, tally
from fastroc.engine.clusters import ClusterIds
from fastroc.engine.dropped import Dropped, Slices
from fastroc.engine.merging import Merger
from fastroc.engine.tally import Tally
from fastroc.errors import InputError, listing
from fastroc.inputs.batch import Batch, ClassOrder, Slicing
from fastroc.inputs.categorical import Categorical, Values, code_integers, unify
from fastroc.inputs.conditions import no_rows_pass
from fastroc.inputs.numbers import EXACT, widest_type

MOST_SLICES = 10_000_000


@dataclass
class Profile:
    """A description of some rows that holds none of them. Profiles of parts of a log merge into that of the whole."""

    stored_rows: int
    rows: int  # as if repeated by their counts
    dropped: Dropped
    label: Values
    preds: tuple[Values, ...]
    clusters: ClusterIds | None
    cluster_example: Values | None  # one id, to tell whether those of two parts are of one type
    fold: Values | None
    slicings: tuple[Slices, ...]
    spans: tuple[tuple[float, float], ...]
    integer_spans: tuple[tuple[float, float], ...]  # of the batches in which a score was an integer
    grades: tuple[list[object] | None, ...]
    types: tuple[np.dtype, ...]  # of the scores, then of the probabilities
    width: int | None  # of the probabilities
    exponent: int  # of the weights
    proba_spans: tuple[tuple[float, float], ...]
    class_orders: frozenset[ClassOrder]
    tallies: tuple[Tally, ...] = ()  # those that were counted in the first pass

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
    if len(keys) > 1:
        return tuple(batches.distinct(keys)[1])
    return (Categorical(np.arange(len(keys[0].values), dtype=np.int32), keys[0].values),)


def _merged_slices(parts: Sequence[Slices]) -> Slices:
    return tuple(batches.distinct([batches.concatenated(key, sort=True) for key in zip(*parts, strict=True)])[1])


def merge(parts: Sequence[Profile]) -> Profile:
    """The profile of these parts together, with slices and folds in sorted order."""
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
    ids = profile.clusters.ids if profile.clusters else ()
    slices = (key.codes for slices in profile.slicings for key in slices)
    keys = [profile.label, *profile.preds, ids, *(lost.counts for lost in profile.dropped.slicings), *slices]
    return sum(map(len, keys)) + sum(map(tally.size, profile.tallies))


def _distinct_rows(parts: Sequence[np.ndarray]) -> np.ndarray:
    return code_integers(np.concatenate([np.empty(0, np.int64), *parts])).values


class Profiles:
    """The profiles of a log's batches, as they arrive."""

    def __init__(self) -> None:
        self._merger = Merger(merge, _size)
        self._dropped = Dropped()  # in batches that were left empty
        self._partners = Merger(_distinct_rows, len)
        self.paired_rows = 0  # of the data, with `join`

    @property
    def parts(self) -> list[Profile]:
        return self._merger.parts

    def add(self, part: Profile | Dropped) -> None:
        """Add a profile, or the rows dropped from a batch that has none left."""
        if isinstance(part, Dropped):
            self._dropped = dropped.merge([self._dropped, part])
        else:
            self._merger.add(part)

    @property
    def partners(self) -> np.ndarray:
        """The rows of a joined table that are some row's partner."""
        return self._partners.merged()

    def add_partners(self, rows: np.ndarray | None) -> None:
        if rows is not None:
            self._partners.add(rows)
            self.paired_rows += len(rows)

    def extend(self, other: "Profiles") -> None:
        self.paired_rows += other.paired_rows
        for rows in list(other._partners.parts):
            self._partners.add(rows)
        self.add(other._dropped)
        for part in list(other.parts):
            self.add(part)

    def whole(self, may_weigh_nothing: bool, filters: Sequence[str] = ()) -> Profile:
        """The profile of the log, which must have rows."""
        if not self.parts and filters and not self._dropped.rows:
            raise no_rows_pass(filters, " with a weight or count above zero" if may_weigh_nothing else "")
        if not self.parts:
            why = f"all {self._dropped.rows:,} have a missing value" if self._dropped.rows else "the data is empty"
            if may_weigh_nothing:
                why += ", or every weight or count is zero"
            raise InputError(f"There are no rows to evaluate: {why}.")
        whole = self._merger.merged()
        return replace(whole, dropped=dropped.merge([whole.dropped, self._dropped])) if self._dropped.rows else whole
