"""Operations on whole batches: picking, joining and splitting their rows, and working out their weights."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, Values, cross, recode, unify
from fastroc.kernels import ranges as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.tally import add_up
from fastroc.threads import joined

_CATEGORICAL_FIELDS = ("label", "preds", "by", "fold", "unit", "sample")
_ARRAY_FIELDS = ("scores", "probas", "weight", "counts", "cluster")


def size(batch: Batch) -> int:
    return len(batch.label.codes)


def _columns(batch: Batch, fields: Sequence[str]) -> Iterator:
    """The batch's columns in these fields, one by one. A field holds a column, a tuple of columns, or None."""
    for field in fields:
        column = getattr(batch, field)
        if type(column) is tuple:
            yield from column
        elif column is not None:
            yield column


def _mapped(
    batch: Batch, of_key: Callable[[Categorical], Categorical], of_array: Callable[[np.ndarray], np.ndarray]
) -> Batch:
    """The batch with `of_key` applied to each categorical column, and `of_array` to each other one.

    Columns are visited in the order of `_columns`. The record of the dropped rows' slices is left out.
    """
    changed: dict = {}
    for fields, change in ((_CATEGORICAL_FIELDS, of_key), (_ARRAY_FIELDS, of_array)):
        for field in fields:
            if (column := getattr(batch, field)) is not None:
                changed[field] = tuple(map(change, column)) if type(column) is tuple else change(column)
    return batch._replace(dropped_by=(), dropped_counts=None, **changed)


def take(batch: Batch, rows: np.ndarray) -> Batch:
    """A copy of these rows. Its categorical columns keep only the values that occur in them."""
    return _mapped(batch, lambda key: key.take(rows), lambda array: frozen(array[rows]))


def copied(batch: Batch) -> Batch:
    """A copy that shares no memory with the caller's data."""
    return _mapped(
        batch,
        lambda key: Categorical(frozen(key.codes.copy()), copy.deepcopy(key.values)),
        lambda array: frozen(array.copy()),
    )


def sliced(batch: Batch, rows: slice) -> Batch:
    """A view of these rows. Its categorical columns keep all their values, even those that no longer occur."""
    return _mapped(batch, lambda key: Categorical(key.codes[rows], key.values), lambda array: array[rows])


def nbytes(batch: Batch) -> int:
    keys = sum(key.codes.nbytes + key.values.nbytes for key in _columns(batch, (*_CATEGORICAL_FIELDS, "dropped_by")))
    return keys + sum(array.nbytes for array in _columns(batch, (*_ARRAY_FIELDS, "dropped_counts")))


def split(batches: Sequence[Batch], part_of: Callable[[Batch], np.ndarray], parts: int) -> list[list[Batch]]:
    """Split the rows into `parts` lists of batches, keeping their order within each.

    `part_of(batch)` gives each row's part, as uint8 or int32.
    """
    results: list[list[Batch]] = [[] for _ in range(parts)]
    # Batches whose scores differ in type are not joined, because a cut-off is rounded to each score's own type.
    for _, alike in itertools.groupby(batches, lambda batch: [score.dtype for score in batch.scores]):
        whole = _joined(list(alike))
        part = part_of(whole)
        starts = np.concatenate([[0], np.cumsum(add_up(part, parts))])
        places = part.astype(np.uint32)
        kernels.find_places(starts[:-1].astype(np.uint32), places)
        ordered = _moved(whole, places)
        for index in np.flatnonzero(np.diff(starts)):
            results[index].append(sliced(ordered, slice(starts[index], starts[index + 1])))
    return results


def _moved(batch: Batch, places: np.ndarray) -> Batch:
    """The batch with row i moved to row `places[i]`."""

    def moved(array: np.ndarray) -> np.ndarray:
        out = np.empty_like(array)
        out[places] = array
        return frozen(out)

    return _mapped(batch, lambda key: Categorical(moved(key.codes), key.values), moved)


def _joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    keys = map(concatenated, zip(*(_columns(batch, _CATEGORICAL_FIELDS) for batch in batches), strict=True))
    arrays = map(np.concatenate, zip(*(_columns(batch, _ARRAY_FIELDS) for batch in batches), strict=True))
    whole = _mapped(batches[0], lambda _: next(keys), lambda _: next(arrays))
    spans, proba_spans = widest([batch.spans for batch in batches]), widest([batch.proba_spans for batch in batches])
    return whole._replace(spans=spans, proba_spans=proba_spans)


def widest(parts: Sequence[Sequence[tuple[float, float]]]) -> tuple[tuple[float, float], ...]:
    """Each score's (least, greatest) over all parts, given those of each part."""
    return tuple((min(low for low, _ in spans), max(high for _, high in spans)) for spans in zip(*parts, strict=True))


def same_values(left: Values, right: Values) -> bool:
    """Whether two columns' codes are known to mean the same. The check is quick, and may miss equal Arrow values."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left is right or (left.dtype == right.dtype and np.array_equal(left, right))
    return left is right or (isinstance(left, range) and isinstance(right, range) and left == right)


def concatenated(parts: Sequence[Categorical], *, sort: bool = False) -> Categorical:
    """Categorical columns end to end, recoded to one list of values. With `sort`, that list is sorted."""
    if not sort and all(same_values(part.values, parts[0].values) for part in parts):
        return Categorical(joined([part.codes for part in parts]), parts[0].values)
    values, places = unify([part.values for part in parts], sort=sort)
    return Categorical(
        joined([recode(part.codes, at, len(values)) for part, at in zip(parts, places, strict=True)]), values
    )


def distinct(keys: Sequence[Categorical]) -> tuple[np.ndarray, list[Categorical]]:
    """`np.unique` over the rows of several categorical columns.

    Returns each row's index among the distinct rows, and the distinct rows as columns, sorted by their codes.
    """
    numbers, rows = cross([key.codes for key in keys], [len(key.values) for key in keys])
    return numbers, [
        Categorical(codes.astype(key.codes.dtype), key.values) for key, codes in zip(keys, rows, strict=True)
    ]


class Weights(NamedTuple):
    """What each row adds to the number of rows, to the sum of weights and to the sum of squared weights.

    None means that every row adds 1. But if only `squared` is None, it is the square of `weight`.
    """

    counts: np.ndarray | None = None
    weight: np.ndarray | None = None
    squared: np.ndarray | None = None


def weights(weight: np.ndarray | None, counts: np.ndarray | None, exponent: int = 0) -> Weights:
    """The `Weights` of rows that each have a `weight` and occurred `counts` times. Either may be None.

    Weights are divided by `2 ** exponent`: see `exponent_of`.
    """
    if weight is None:
        return Weights(counts, counts, counts)
    weight = np.ldexp(weight, -exponent) if exponent else weight
    return Weights(None, weight) if counts is None else Weights(counts, weight * counts, weight * weight * counts)


def exponent_of(largest: float) -> int:
    """The power of two to divide weights by, given the `largest`, so that their squares neither overflow nor vanish.

    It is 0 for weights of ordinary size, which saves a pass over them.
    """
    return 0 if 2.0**-40 < largest < 2.0**40 else int(np.frexp(largest)[1]) - 1
