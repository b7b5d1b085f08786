"""What the engine does to whole batches: pick rows, weigh them, and number their keys."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastroc.inputs.batch import Batch
from fastroc.inputs.coded import Coded, Values, combine, cross, translate, unify
from fastroc.kernels.compiler import frozen
from fastroc.threads import joined

KEYS = ("cluster", "by", "fold", "label", "preds")
NUMBERS = ("scores", "probas", "weight", "counts")
DENSE_CELLS = 2**24  # up to here a table of all combinations is kept, rather than searched


def size(batch: Batch) -> int:
    return len(batch.label.codes)


def columns(batch: Batch, fields: Sequence[str] = KEYS) -> Iterator[Any]:
    for column in (getattr(batch, field) for field in fields):
        yield from column if type(column) is tuple else () if column is None else (column,)


def mapped(batch: Batch, change: Callable[[Any], Any], fields: Sequence[str] = KEYS) -> Batch:
    """The batch with each of these columns changed, in the order of `columns`."""
    found = {field: column for field in fields if (column := getattr(batch, field)) is not None}
    changed: Any = {name: tuple(map(change, old)) if type(old) is tuple else change(old) for name, old in found.items()}
    return batch._replace(**changed)


def with_keys(batch: Batch, keys: Sequence[Coded]) -> Batch:
    """The batch with these columns in the place of `columns(batch)`."""
    fresh = iter(keys)
    return mapped(batch, lambda _: next(fresh))


def take(batch: Batch, rows: np.ndarray) -> Batch:
    """A copy of these rows, without the keys of those that were dropped."""
    batch = _without_dropped(batch)
    return mapped(mapped(batch, lambda column: column.take(rows)), lambda column: frozen(column[rows]), NUMBERS)


def copied(batch: Batch) -> Batch:
    """A copy that shares no memory with the caller's data."""
    keys = mapped(_without_dropped(batch), lambda key: Coded(frozen(key.codes.copy()), copy.deepcopy(key.values)))
    return mapped(keys, lambda column: frozen(column.copy()), NUMBERS)


def _without_dropped(batch: Batch) -> Batch:
    return batch._replace(dropped_by=(), dropped_counts=None)


def sliced(batch: Batch, rows: slice) -> Batch:
    """A view of these rows. Its keys keep values that it may not hold."""
    return mapped(mapped(batch, lambda key: Coded(key.codes[rows], key.values)), lambda own: own[rows], NUMBERS)


def nbytes(batch: Batch) -> int:
    keys = sum(column.codes.nbytes + column.values.nbytes for column in columns(batch, (*KEYS, "dropped_by")))
    return keys + sum(column.nbytes for column in columns(batch, (*NUMBERS, "dropped_counts")))


def _same(left: Values, right: Values) -> bool:
    """Whether two batches have the very same values, as far as that is quickly told."""
    plain = isinstance(left, np.ndarray) and isinstance(right, np.ndarray) and left.dtype == right.dtype
    return left is right or (plain and np.array_equal(left, right))


def concatenated(parts: Sequence[Coded], *, sort: bool = False) -> Coded:
    """Coded columns end to end."""
    if not sort and all(_same(part.values, parts[0].values) for part in parts):
        return Coded(joined([part.codes for part in parts]), parts[0].values)
    values, places = unify([part.values for part in parts], sort=sort)
    return Coded(
        joined([translate(part.codes, at, len(values)) for part, at in zip(parts, places, strict=True)]), values
    )


def distinct(keys: Sequence[Coded]) -> tuple[np.ndarray, list[Coded]]:
    """Each row's number among the distinct rows of these columns, and those rows, sorted by their codes."""
    numbers, rows = cross([key.codes for key in keys], [len(key.values) for key in keys])
    return numbers, [Coded(codes.astype(key.codes.dtype), key.values) for key, codes in zip(keys, rows, strict=True)]


class Numbering:
    """Finds rows of codes among known ones, which are distinct and sorted."""

    def __init__(self, known: Sequence[np.ndarray], sizes: Sequence[int]) -> None:
        self._steps: list[tuple[tuple[int, int], np.ndarray, int]] = []
        numbers, count = np.zeros(len(known[0]), np.int64), 1
        for codes, width in zip(known, sizes, strict=True):  # a column at a time, so that no product overflows
            cells, shape = numbers * width + codes, (count, width)
            fresh = np.diff(cells, prepend=-1) != 0
            table, numbers, count = cells[fresh], np.cumsum(fresh) - 1, int(fresh.sum())
            if shape[0] * width <= DENSE_CELLS:
                table = np.zeros(shape[0] * width, np.int32)
                table[cells] = numbers
            self._steps.append((shape, table, count))

    def __call__(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        numbers = None
        for codes, (shape, table, count) in zip(rows, self._steps, strict=True):
            cells = codes if numbers is None else combine([numbers, codes], shape)
            dense = shape[0] * shape[1] <= DENSE_CELLS
            numbers = translate(cells, table, count) if dense else table.searchsorted(cells).astype(np.int32)
        return numbers  # type: ignore[return-value]


class Masses(NamedTuple):
    """What each row adds to a sum of weights, and to one of squared weights. None is one, or `mass` squared."""

    mass: np.ndarray | None
    square: np.ndarray | None


def masses(weight: np.ndarray | None, counts: np.ndarray | None, exponent: int) -> Masses:
    """Weights are divided by `2 ** exponent`, so that their squares stay within float64."""
    if weight is None:
        return Masses(counts, counts)
    weight = np.ldexp(weight, -exponent) if exponent else weight
    return Masses(weight, None) if counts is None else Masses(weight * counts, weight * weight * counts)


def exponent_of(largest: float) -> int:
    """The exponent for `masses`. Ordinary weights get 0, which spares a pass over them."""
    return 0 if 2.0**-40 < largest < 2.0**40 else int(np.frexp(largest)[1]) - 1
