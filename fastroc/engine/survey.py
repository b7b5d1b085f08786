"""What the first pass learns about a log: its size, its distinct keys, its scores' spans, and perhaps its tally."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastroc.engine import batches, dropped, tally
from fastroc.engine.dropped import Dropped
from fastroc.engine.tally import Tally
from fastroc.errors import InputError, listing
from fastroc.inputs.batch import Batch
from fastroc.inputs.coded import Coded, Values, locate, translate, unify
from fastroc.inputs.numbers import EXACT, widest_type
from fastroc.threads import each

MOST_SLICES = 10_000_000
PENDING = 2**21  # entries that may wait to be merged, beyond twice those already merged


@dataclass
class Survey:
    """It holds no rows. Surveys of parts of a log merge into that of the whole."""

    rows: int  # as stored
    repeated: int  # as if repeated
    dropped: Dropped
    label: Values
    preds: tuple[Values, ...]
    cluster: Values
    fold: Values
    slices: tuple[Coded, ...]  # the distinct rows of the `by` columns
    spans: tuple[tuple[float, float], ...]
    whole_spans: tuple[tuple[float, float], ...]  # of the batches in which a score was an integer
    grades: tuple[list[Any] | None, ...]
    types: tuple[np.dtype, ...]  # of the scores, then of the probabilities
    width: int | None  # of the probabilities
    exponent: int  # of the weights
    tally: Tally | None = None

    @property
    def entries(self) -> int:
        keys = [self.label, *self.preds, () if self.cluster is None else self.cluster, self.dropped.counts]
        return sum(map(len, [*keys, *(key.codes for key in self.slices), self.tally.rows if self.tally else ()]))


def survey(batch: Batch) -> Survey:
    """The survey of a batch that is not empty."""
    slices = [Coded(np.arange(len(key.values), dtype=np.int32), key.values) for key in batch.by]
    integers = [
        own.dtype.kind != "f" and grades is None for own, grades in zip(batch.scores, batch.grades, strict=True)
    ]
    return Survey(
        rows=batches.size(batch),
        repeated=batches.size(batch) if batch.counts is None else int(batch.counts.sum()),
        dropped=dropped.of_batch(batch),
        label=batch.label.values,
        preds=tuple(pred.values for pred in batch.preds),
        cluster=batch.cluster and batch.cluster.values,
        fold=batch.fold and batch.fold.values,
        slices=tuple(batches.distinct(batch.by)[1] if len(slices) > 1 else slices),
        spans=batch.spans,
        whole_spans=tuple(span if whole else (0, 0) for span, whole in zip(batch.spans, integers, strict=True)),
        grades=batch.grades,
        types=tuple(column.dtype for column in (*batch.scores, *batch.probas)),
        width=batch.probas[0].shape[1] if batch.probas else None,
        exponent=batches.exponent_of(batch.heaviest),
    )


def merge(parts: Sequence[Survey], threads: int = 1) -> Survey:
    """The survey of these parts together, with slices and folds in sorted order."""

    def union(columns: Sequence[Values], sort: bool = False) -> Values:
        return columns[0] if columns[0] is None or (len(columns) == 1 and not sort) else unify(columns, sort=sort)[0]

    if len(widths := {part.width for part in parts}) > 1:
        raise InputError(f"The rows of proba differ in length: {listing(widths)}. Each needs one for every class.")
    slices = [batches.concatenated(key, sort=True) for key in zip(*(part.slices for part in parts), strict=True)]
    slices = batches.distinct(slices)[1] if slices else []
    if slices and len(slices[0].codes) > MOST_SLICES:
        raise InputError(f"by makes more than {MOST_SLICES:,} slices, which is the limit. Is one column an id?")
    if any(part.grades != parts[0].grades for part in parts):
        raise InputError(
            "A score column does not have the same ordered categories throughout. "
            "Give every part the full list of categories, or use numbers."
        )
    types = tuple(map(widest_type, zip(*(part.types for part in parts), strict=True)))
    whole_spans = _widest([part.whole_spans for part in parts])
    for dtype, (low, high) in zip(types, whole_spans, strict=False):
        if (dtype.kind == "u" and low < 0) or (dtype.kind == "f" and max(-low, high) >= EXACT):
            raise InputError(
                f"A score column holds whole numbers from {low:.0f} to {high:.0f} in one part of the log, which do "
                f"not all fit the {dtype} of another. Give it one type throughout."
            )
    return Survey(
        rows=sum(part.rows for part in parts),
        repeated=sum(part.repeated for part in parts),
        dropped=dropped.merge([part.dropped for part in parts]),
        label=union([part.label for part in parts]),
        preds=tuple(map(union, zip(*(part.preds for part in parts), strict=True))),
        cluster=union([part.cluster for part in parts]),
        fold=union([part.fold for part in parts], sort=True),
        slices=tuple(slices),
        spans=_widest([part.spans for part in parts]),
        whole_spans=whole_spans,
        grades=parts[0].grades,
        types=types,
        width=parts[0].width,
        exponent=max(part.exponent for part in parts),
        tally=parts[0].tally and tally.merge([part.tally for part in parts if part.tally], threads),
    )


def _widest(parts: Sequence[Sequence[tuple[float, float]]]) -> tuple[tuple[float, float], ...]:
    return tuple((min(low for low, _ in own), max(high for _, high in own)) for own in zip(*parts, strict=True))


class Surveys:
    """Surveys as they arrive. They are merged whenever they have grown, so that the work stays linear."""

    def __init__(self) -> None:
        self.parts: list[Survey] = []
        self.dropped = Dropped()  # in batches that were left empty
        self._waiting = 0

    def add(self, found: Survey | Dropped) -> None:
        """Add a survey, or the rows dropped from a batch that has none left."""
        if isinstance(found, Dropped):
            self.dropped = dropped.merge([self.dropped, found])
            return
        self.parts.append(found)
        self._waiting += found.entries + 8192  # a part costs that much however small it is
        if self._waiting > PENDING + 2 * self.parts[0].entries:
            self.parts, self._waiting = [merge(self.parts)], 0

    def extend(self, other: "Surveys") -> None:
        self.add(other.dropped)
        for found in list(other.parts):
            self.add(found)

    def whole(self, weighted: bool, threads: int) -> Survey:
        if not self.parts:
            why = f"all {self.dropped.rows:,} have a missing value" if self.dropped.rows else "the data is empty"
            raise InputError(f"There are no rows to evaluate: {why}{', or every weight or count is zero' * weighted}.")
        found = merge(self.parts, threads)
        found.dropped = dropped.merge([found.dropped, self.dropped])
        return found


class Codebook:
    """Gives the slices, folds and clusters of any batch their numbers in the whole log."""

    def __init__(self, whole: Survey) -> None:
        self._among = [
            *(key.values for key in whole.slices),
            *(v for v in (whole.fold, whole.cluster) if v is not None),
        ]
        self._slices = len(whole.slices[0].codes) if whole.slices else 0
        if whole.slices:
            self._numbering = batches.Numbering(
                *zip(*((key.codes, len(key.values)) for key in whole.slices), strict=True)
            )

    def __call__(self, parts: list[Batch], threads: int) -> list[Batch]:
        """The batches with one `by` column, and with values that are 0, 1, 2, ... for it, `fold` and `cluster`."""
        if not self._among:
            return parts
        fields = ("by", "fold", "cluster")
        keys = zip(*(batches.columns(batch, fields) for batch in parts), strict=True)
        places = [locate([key.values for key in own], among) for own, among in zip(keys, self._among, strict=True)]
        numbers, slices = [np.arange(len(among)) for among in self._among], np.arange(self._slices)

        def recode(index: int) -> Batch:
            tables = ((own[index], values) for own, values in zip(places, numbers, strict=True))

            def numbered(key: Coded) -> Coded:
                table, values = next(tables)
                return Coded(translate(key.codes, table, len(values)), values)

            batch = batches.mapped(parts[index], numbered, fields)
            if not batch.by:
                return batch
            return batch._replace(by=(Coded(self._numbering([key.codes for key in batch.by]), slices),))

        return each(recode, range(len(parts)), threads)
