"""What the engine does to whole batches: pick, join and split their rows, and weigh them."""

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

_KEYS = ("label", "preds", "by", "fold", "unit", "sample")
_ARRAYS = ("scores", "probas", "weight", "counts", "cluster")


def size(batch: Batch) -> int:
    return len(batch.label.codes)


def _columns(batch: Batch, fields: Sequence[str]) -> Iterator:
    for field in fields:
        column = getattr(batch, field)
        if type(column) is tuple:
            yield from column
        elif column is not None:
            yield column


def _mapped(
    batch: Batch, of_key: Callable[[Categorical], Categorical], of_array: Callable[[np.ndarray], np.ndarray]
) -> Batch:
    """The batch with each column changed, in the order of `_columns`, and without the keys of dropped rows."""
    changed: dict = {}
    for fields, change in ((_KEYS, of_key), (_ARRAYS, of_array)):
        for field in fields:
            if (column := getattr(batch, field)) is not None:
                changed[field] = tuple(map(change, column)) if type(column) is tuple else change(column)
    return batch._replace(dropped_by=(), dropped_counts=None, **changed)


def take(batch: Batch, rows: np.ndarray) -> Batch:
    """A copy of these rows, whose keys have only the values that they hold."""
    return _mapped(batch, lambda key: key.take(rows), lambda array: frozen(array[rows]))


def copied(batch: Batch) -> Batch:
    """A copy that shares no memory with the caller's data."""
    return _mapped(
        batch,
        lambda key: Categorical(frozen(key.codes.copy()), copy.deepcopy(key.values)),
        lambda array: frozen(array.copy()),
    )


def sliced(batch: Batch, rows: slice) -> Batch:
    """A view of these rows. Its keys keep values that it may not hold."""
    return _mapped(batch, lambda key: Categorical(key.codes[rows], key.values), lambda array: array[rows])


def nbytes(batch: Batch) -> int:
    keys = sum(key.codes.nbytes + key.values.nbytes for key in _columns(batch, (*_KEYS, "dropped_by")))
    return keys + sum(array.nbytes for array in _columns(batch, (*_ARRAYS, "dropped_counts")))


def split(batches: Sequence[Batch], part_of: Callable[[Batch], np.ndarray], parts: int) -> list[list[Batch]]:
    """The rows of each part, in their order. `part_of` gives a batch's rows their part, as uint8 or int32."""
    results: list[list[Batch]] = [[] for _ in range(parts)]
    # Scores of different types stay apart, since each meets a cut-off in its own.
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
    def moved(array: np.ndarray) -> np.ndarray:
        out = np.empty_like(array)
        out[places] = array
        return frozen(out)

    return _mapped(batch, lambda key: Categorical(moved(key.codes), key.values), moved)


def _joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    keys = map(concatenated, zip(*(_columns(batch, _KEYS) for batch in batches), strict=True))
    arrays = map(np.concatenate, zip(*(_columns(batch, _ARRAYS) for batch in batches), strict=True))
    whole = _mapped(batches[0], lambda _: next(keys), lambda _: next(arrays))
    spans, proba_spans = widest([batch.spans for batch in batches]), widest([batch.proba_spans for batch in batches])
    return whole._replace(spans=spans, proba_spans=proba_spans)


def widest(parts: Sequence[Sequence[tuple[float, float]]]) -> tuple[tuple[float, float], ...]:
    """Each score's least and greatest value, from those in each part."""
    return tuple((min(low for low, _ in spans), max(high for _, high in spans)) for spans in zip(*parts, strict=True))


def same_values(left: Values, right: Values) -> bool:
    """Whether two columns' codes stand for the very same values, as far as that is quickly told."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left is right or (left.dtype == right.dtype and np.array_equal(left, right))
    return left is right or (isinstance(left, range) and isinstance(right, range) and left == right)


def concatenated(parts: Sequence[Categorical], *, sort: bool = False) -> Categorical:
    """Categorical columns end to end."""
    if not sort and all(same_values(part.values, parts[0].values) for part in parts):
        return Categorical(joined([part.codes for part in parts]), parts[0].values)
    values, places = unify([part.values for part in parts], sort=sort)
    return Categorical(
        joined([recode(part.codes, at, len(values)) for part, at in zip(parts, places, strict=True)]), values
    )


def distinct(keys: Sequence[Categorical]) -> tuple[np.ndarray, list[Categorical]]:
    """Each row's number among the distinct rows of these columns, and those rows, sorted by their codes."""
    numbers, rows = cross([key.codes for key in keys], [len(key.values) for key in keys])
    return numbers, [
        Categorical(codes.astype(key.codes.dtype), key.values) for key, codes in zip(keys, rows, strict=True)
    ]


class Weights(NamedTuple):
    """What each row adds to a count of rows, to a sum of weights and to one of squared weights.

    None stands for 1, except that `squared` is then the square of `weight`.
    """

    counts: np.ndarray | None = None
    weight: np.ndarray | None = None
    squared: np.ndarray | None = None


def weights(weight: np.ndarray | None, counts: np.ndarray | None, exponent: int = 0) -> Weights:
    """From each row's weight and how often it occurred. Weights are divided by `2 ** exponent`."""
    if weight is None:
        return Weights(counts, counts, counts)
    weight = np.ldexp(weight, -exponent) if exponent else weight
    return Weights(None, weight) if counts is None else Weights(counts, weight * counts, weight * weight * counts)


def exponent_of(largest: float) -> int:
    """The exponent that keeps the squares of weights within float64. Ordinary ones get 0, which spares a pass."""
    return 0 if 2.0**-40 < largest < 2.0**40 else int(np.frexp(largest)[1]) - 1
