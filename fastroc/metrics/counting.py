"""Labels and predictions, counted into the cells of a confusion table or into each class's four counts."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import combine
from fastroc.kernels.codes import narrow
from fastroc.kernels.compiler import frozen
from fastroc.kernels.tally import add_up
from fastroc.metrics.arrays import TASK_ROWS, Column, check_rows, map_chunks, weights_of
from fastroc.metrics.labels import classes_of, indicator_values, is_matrix, is_text, places_of, target_of, union
from fastroc.stats.tables import Counts, Tables

SMALL_CLASSES = 15  # integers below this are their own codes, and a pair of them fits a byte
PROBED_ROWS = 16  # the first rows, which must be small integers before a pass assumes that all rows are


class Confusion(NamedTuple):
    """A confusion table in sparse form: entry i adds `weight[i]` to the cell `(actual[i], predicted[i])`.

    `actual` and `predicted` are indexes into `classes`. Several entries may share a cell, and a weight may be zero.
    """

    classes: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray  # int64 without sample weights
    true_classes: np.ndarray | None = None  # the classes in y_true, including those whose rows all weigh zero

    def tables(self) -> Tables:
        """The table in the form that the metrics' formulas take."""
        group = np.zeros(len(self.weight), np.intp)
        return Tables((1, len(self.classes)), group, self.actual, self.predicted, self.weight)

    def among(self, labels: np.ndarray) -> "Confusion":
        """The table of only these classes, in their order. One of them must be some row's label."""
        seen = self.classes[self.actual[self.weight > 0]] if self.true_classes is None else self.true_classes
        if (places_of(seen, labels) < 0).all():
            raise InputError(
                f"At least one of the labels must be in y_true, which holds {listing(np.unique(seen).tolist())}."
            )
        places = places_of(self.classes, labels)
        actual, predicted = places[self.actual], places[self.predicted]
        kept = (actual >= 0) & (predicted >= 0)
        return Confusion(labels, actual[kept], predicted[kept], self.weight[kept])


class Indicators(NamedTuple):
    """Multilabel targets as they were given, as matrices of rows by labels. A label is set where it is not zero."""

    actual: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray | None

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.actual.shape[1])

    def counts(self, labels: np.ndarray | None, *, by_row: bool) -> Counts:
        """`tp`, `fp`, `fn` and `tn` of each column in `labels` or, with `by_row`, of each row over those columns."""
        actual, predicted = (side.astype(bool, copy=False) for side in (self.actual, self.predicted))
        if labels is not None:
            places = places_of(labels, self.classes)
            if (places < 0).any():
                raise InputError(
                    f"For multilabel targets, labels are columns from 0 to {actual.shape[1] - 1}, "
                    f"not {listing(labels[places < 0].tolist())}."
                )
            actual, predicted = actual[:, places], predicted[:, places]
        cells = (actual & predicted, actual < predicted, actual > predicted, ~(actual | predicted))
        kept = "i" if by_row else "j"
        if self.weight is None:
            return Counts(*(np.einsum(f"ij->{kept}", cell, dtype=np.int64) for cell in cells))
        return Counts(*(np.einsum(f"i,ij->{kept}", self.weight, cell) for cell in cells))


def count(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None) -> Confusion | Indicators:
    """Check the targets and weights. Vectors of classes give their confusion table, and matrices are passed on."""
    actual, predicted = target_of(y_true, "y_true"), target_of(y_pred, "y_pred")
    check_rows(len(predicted), len(actual), "y_pred")
    weight = weights_of(sample_weight, len(actual))
    if is_matrix(actual) or is_matrix(predicted):
        if np.shape(actual) != np.shape(predicted):
            raise InputError(
                f"y_true has the shape {np.shape(actual)} and y_pred {np.shape(predicted)}. "
                "Give two vectors of classes, or two matrices of indicators with the same columns."
            )
        indicator_values(actual, "y_true")
        indicator_values(predicted, "y_pred")
        return Indicators(actual, predicted, weight)
    if weight is None and _seems_small(actual) and _seems_small(predicted):
        return _count_small(actual, predicted) or _count_coded(actual, predicted, None)
    return _count_coded(actual, predicted, weight)


def count_classes(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None) -> Confusion:
    """Like `count`, for metrics that have no multilabel form."""
    counted = count(y_true, y_pred, sample_weight)
    if isinstance(counted, Indicators):
        raise InputError("multilabel-indicator is not supported by this metric. Give one class for each row.")
    return counted


@functools.lru_cache(maxsize=SMALL_CLASSES)
def _grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each cell of a square table."""
    return np.divmod(np.arange(size * size), size)


def _seems_small(column: Column) -> bool:
    """Whether `_count_small` is worth a try. For a short column it always is, since a failure costs little."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "i" or column.itemsize < 4:
        return False
    return len(column) <= TASK_ROWS or all(0 <= value < SMALL_CLASSES for value in column[:PROBED_ROWS].tolist())


def _count_small(actual: np.ndarray, predicted: np.ndarray) -> Confusion | None:
    """The table of the commonest labels, 0, 1, 2 and so on, in one pass. None if there are others."""

    def count_chunk(chunk: slice) -> np.ndarray | None:
        one, other = frozen(actual[chunk]), frozen(predicted[chunk])
        codes = np.empty(len(one), np.uint8), np.empty(len(one), np.uint8)
        ends = narrow(one, codes[0]) + narrow(other, codes[1])
        size = max(ends) + 1
        if min(ends) < 0 or size > SMALL_CLASSES:
            return None
        return add_up(combine(codes, (size, size)), size * size).reshape(size, size)

    tables = map_chunks(count_chunk, len(actual))
    parts = [part for part in tables if part is not None]
    if len(parts) < len(tables):
        return None
    table, *rest = sorted(parts, key=len, reverse=True)
    for part in rest:
        table[: len(part), : len(part)] += part
    classes = table.diagonal().nonzero()[0]
    if len(classes) < len(table):
        classes = (table + table.T).any(axis=0).nonzero()[0]
        table = table[classes[:, None], classes]
    return Confusion(classes, *_grid(len(classes)), table.ravel())


def _count_coded(y_true: Column, y_pred: Column, weight: np.ndarray | None) -> Confusion:
    """The table of classes of any type, which are coded first."""
    true, pred = classes_of(y_true, "y_true"), classes_of(y_pred, "y_pred")
    if is_text(true.values) != is_text(pred.values):
        raise InputError(
            f"Mix of label input types: y_true holds {listing(true.values.tolist())} "
            f"and y_pred {listing(pred.values.tolist())}. Give both as text, or both as numbers."
        )
    classes, (true_places, pred_places) = union([true.values, pred.values])
    rows, shape = len(true.codes), (len(true.values), len(pred.values))
    size = shape[0] * shape[1]
    if size > rows:  # there are more cells than rows, so each row becomes an entry
        actual, predicted = true_places[true.codes], pred_places[pred.codes]
        return Confusion(classes, actual, predicted, np.ones(rows, np.int64) if weight is None else weight, true.values)

    def count_chunk(chunk: slice) -> np.ndarray:
        cells = combine([true.codes[chunk], pred.codes[chunk]], shape)
        return add_up(cells, size, None if weight is None else weight[chunk])

    sums = functools.reduce(np.add, map_chunks(count_chunk, rows, max(TASK_ROWS, 4 * size)))
    return Confusion(classes, true_places.repeat(shape[1]), np.tile(pred_places, shape[0]), sums, true.values)
