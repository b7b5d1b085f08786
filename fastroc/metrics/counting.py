"""Labels and predictions, counted into the cells of a confusion table or into each class's four counts."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, listing
from fastroc.inputs.categorical import combine
from fastroc.kernels.codes import narrow
from fastroc.kernels.compiler import frozen
from fastroc.kernels.tally import add_up
from fastroc.metrics.arrays import PIECE_ROWS, check_rows, in_pieces, weights_of
from fastroc.metrics.labels import classes_of, indicator_values, is_matrix, is_text, places_of, target_of, union
from fastroc.stats.tables import Counts, Tables

SMALL = 15  # integers below this are their own codes, and a pair of them fits a byte
PROBED = 16  # rows that are looked at before a pass is spent on that hope


class Confusion(NamedTuple):
    """A sparse table: each entry adds its weight to one cell. Entries may share a cell, or be empty."""

    classes: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray  # int64 without sample weights
    true_classes: np.ndarray | None = None  # those of the labels, where a weight of zero could hide one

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
    """Multilabel targets as they were given: whatever is not zero is set."""

    actual: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray | None

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.actual.shape[1])

    def counts(self, labels: np.ndarray | None, *, by_row: bool) -> Counts:
        """The counts of each of these columns or, `by_row`, of each row within them."""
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


def count(y_true: Any, y_pred: Any, sample_weight: Any) -> Confusion | Indicators:
    """Check two targets against each other, and count them if each row has one class."""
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


def count_classes(y_true: Any, y_pred: Any, sample_weight: Any) -> Confusion:
    """Like `count`, for metrics that have no multilabel form."""
    counted = count(y_true, y_pred, sample_weight)
    if isinstance(counted, Indicators):
        raise InputError("multilabel-indicator is not supported by this metric. Give one class for each row.")
    return counted


@functools.lru_cache(maxsize=SMALL)
def _grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each cell of a square table."""
    return np.divmod(np.arange(size * size), size)


def _seems_small(column: Any) -> bool:
    if not isinstance(column, np.ndarray) or column.dtype.kind != "i" or column.itemsize < 4:
        return False
    return len(column) <= PIECE_ROWS or all(0 <= value < SMALL for value in column[:PROBED].tolist())


def _count_small(actual: np.ndarray, predicted: np.ndarray) -> Confusion | None:
    """The table of the commonest labels, 0, 1, 2 and so on, in one pass. None if there are others."""

    def count_piece(cut: slice) -> np.ndarray | None:
        one, other = frozen(actual[cut]), frozen(predicted[cut])
        codes = np.empty(len(one), np.uint8), np.empty(len(one), np.uint8)
        ends = narrow(one, codes[0]) + narrow(other, codes[1])
        size = max(ends) + 1
        if min(ends) < 0 or size > SMALL:
            return None
        return add_up(combine(codes, (size, size)), size * size).reshape(size, size)

    found = in_pieces(count_piece, len(actual))
    parts = [part for part in found if part is not None]
    if len(parts) < len(found):
        return None
    table, *rest = sorted(parts, key=len, reverse=True)
    for part in rest:
        table[: len(part), : len(part)] += part
    classes = table.diagonal().nonzero()[0]
    if len(classes) < len(table):
        classes = (table + table.T).any(axis=0).nonzero()[0]
        table = table[classes[:, None], classes]
    return Confusion(classes, *_grid(len(classes)), table.ravel())


def _count_coded(y_true: Any, y_pred: Any, weight: np.ndarray | None) -> Confusion:
    true, pred = classes_of(y_true, "y_true"), classes_of(y_pred, "y_pred")
    if is_text(true.values) != is_text(pred.values):
        raise InputError(
            f"Mix of label input types: y_true holds {listing(true.values.tolist())} "
            f"and y_pred {listing(pred.values.tolist())}. Give both as text, or both as numbers."
        )
    classes, (true_places, pred_places) = union([true.values, pred.values])
    rows, shape = len(true.codes), (len(true.values), len(pred.values))
    size = shape[0] * shape[1]
    if size > rows:  # the rows themselves are the shorter list of entries
        actual, predicted = true_places[true.codes], pred_places[pred.codes]
        return Confusion(classes, actual, predicted, np.ones(rows, np.int64) if weight is None else weight, true.values)

    def count_piece(cut: slice) -> np.ndarray:
        cells = combine([true.codes[cut], pred.codes[cut]], shape)
        return add_up(cells, size, None if weight is None else weight[cut])

    sums = functools.reduce(np.add, in_pieces(count_piece, rows, max(PIECE_ROWS, 4 * size)))
    return Confusion(classes, true_places.repeat(shape[1]), np.tile(pred_places, shape[0]), sums, true.values)
