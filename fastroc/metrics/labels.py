"""Checks and codes targets: a vector with one class for each row, or a multilabel matrix of 0 and 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs.categorical import Categorical, as_list, code_few_items, code_type, recode
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.keys import code_labels
from fastroc.kernels.compiler import frozen
from fastroc.metrics.arrays import Column, array_of, column_of, map_chunks, missing_value_error
from fastroc.metrics.checks import ClassLabel, WrongType

SHORT_TEXT = 256  # up to this many rows of text, a plain dict codes them faster than a kernel


def target_of(values: ArrayLike, name: str) -> Column:
    """A column that is not empty, or a matrix of at least two columns."""
    column = column_of(values, name)
    if isinstance(column, np.ndarray) and column.ndim > 1:
        if column.ndim > 2 or not column.shape[1]:
            raise InputError(f"{name} must be a vector or a matrix, but its shape is {column.shape}.")
        column = column[:, 0] if column.shape[1] == 1 else column
    if not len(column):
        raise InputError(f"Found empty input: {name} needs at least one row.")
    return column


def is_matrix(target: Column) -> bool:
    return getattr(target, "ndim", 1) == 2


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind == "U" or (values.dtype.kind in "OT" and all(isinstance(v, str) for v in values[:1]))


def indicator_values(matrix: np.ndarray, name: str) -> list[ClassLabel]:
    """The one or two whole numbers that a multilabel target holds."""
    values = classes_of(matrix.ravel("K"), name).values if matrix.dtype.kind in "biuf" else None
    if values is None or len(values) > 2:
        raise InputError(f"multiclass-multioutput is not supported: as a matrix, {name} may hold only 0 and 1.")
    return values.tolist()


def classes_of(column: Column, name: str) -> Categorical:
    """Code each row's class. The result's values are the classes that occur, as a sorted NumPy array."""
    if isinstance(column, np.ndarray) and column.dtype == object and not is_text(column):
        raise WrongType(f"{name} has the type object but holds no text, an unknown format. Convert it with astype.")
    try:
        parts = map_chunks(lambda chunk: _code_chunk(column[chunk], name), len(column))
    except _Missing:
        raise missing_value_error(name, np.array([_is_missing(value) for value in as_list(column)])) from None
    except ColumnFault as fault:
        raise WrongType(f"{name} {fault.problem}. {fault.remedy}") from None
    if len(parts) == 1:
        return parts[0]
    values, places = union([part.values for part in parts])
    codes = [recode(part.codes, place, len(values)) for part, place in zip(parts, places, strict=True)]
    return Categorical(frozen(np.concatenate(codes)), values)


def union(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted classes of several columns together, and for each column the indexes of its classes among them.

    The result keeps the first column's type if that has every class. This decides if a report says 1, 1.0 or True.
    """
    first = columns[0]
    if all(len(column) == len(first) and (column == first).all() for column in columns[1:]):
        return first, [np.arange(len(first))] * len(columns)
    values = np.unique(np.concatenate(columns))
    return first if len(values) == len(first) else values, [values.searchsorted(column) for column in columns]


def labels_of(labels: ArrayLike) -> np.ndarray:
    """The `labels` option as a vector."""
    array = array_of(labels, "labels")
    if array.ndim > 1:
        raise InputError(f"labels must be a flat list, but its shape is {array.shape}.")
    return array


def places_of(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The index of each of `values` in `among`: the last if it occurs several times, and -1 if it does not occur."""
    places = {value: place for place, value in enumerate(among.tolist())}
    return np.array([places.get(value, -1) for value in values.tolist()], np.intp)


def columns_of(classes: np.ndarray, known: np.ndarray, width: int, name: str) -> np.ndarray:
    """The column of each of `classes` in the matrix `name`, whose `width` columns stand for the `known` classes."""
    if len(known) != width:
        raise InputError(
            f"{name} is for {width} classes, but there are {len(known)}: {listing(known.tolist())}. "
            "List one class for each column in `labels`."
        )
    columns = np.arange(width) if known is classes else places_of(classes, known)
    if known is not classes and (columns < 0).any():
        raise InputError(f"y_true holds {listing(classes[columns < 0].tolist())}, which `labels` lacks.")
    return columns


def rows_of(classes: Categorical, label: ClassLabel) -> np.ndarray:
    """1 in the rows of this class, and 0 in the others."""
    return recode(classes.codes, np.array([value == label for value in classes.values.tolist()]), 2)


def is_conventional(values: Sequence[ClassLabel]) -> bool:
    """Whether these are labels of which 1 is taken to be the positive one."""
    return set(values) <= {0, 1} or set(values) <= {-1, 1}


def unknown_positive_error(values: Sequence[ClassLabel]) -> InputError:
    return InputError(f"y_true takes the values {listing(values)}, so pos_label must say which of them is positive.")


def check_positive(label: ClassLabel, classes: np.ndarray) -> None:
    """Refuse a `pos_label` that is neither of two classes. Beside a single class, it may be the absent one."""
    if len(classes) > 1 and label not in classes.tolist():
        raise InputError(f"pos_label={quoted(label)} is not a valid label. Choose from: {listing(classes.tolist())}.")


class _Missing(Exception):
    """A chunk has a missing label. `classes_of` catches this, since only it can number the row in the whole column."""


def _is_missing(value: object) -> bool:
    """Whether a value is None, NaN or pandas' NA, whose comparisons give NA and not a bool."""
    return value is None or (value != value) is not False


def _code_chunk(column: Column, name: str) -> Categorical:
    kind = column.dtype.kind if isinstance(column, np.ndarray) else None
    if kind in ("U", "O", "T"):
        return _code_text(column.astype(object) if kind == "T" else column, name)
    if kind in ("S", "c", "V"):
        raise WrongType(f"{name} holds values of type {column.dtype}. Classes are whole numbers, bools or str.")
    if kind in ("M", "m"):
        values, codes = np.unique(column, return_inverse=True)
        return Categorical(frozen(codes.astype(code_type(len(values)))), values)
    coded = code_labels(column.astype(np.float64) if kind == "f" and column.itemsize not in (4, 8) else column)
    if not isinstance(coded.values, np.ndarray):
        return _sorted(coded.codes, as_list(coded.values), name)

    return Categorical(coded.codes, coded.values.astype(np.float64)) if kind == "f" else coded


def _code_text(column: np.ndarray, name: str) -> Categorical:
    """Code NumPy's text without PyArrow, whose conversion of it would import pandas."""
    if len(column) > SHORT_TEXT and (few := code_few_items(column)):
        return few.map_values(_code_strings(column[few.values].tolist(), name))
    return _code_strings(column.tolist(), name)


def _code_strings(rows: list[object], name: str) -> Categorical:
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    except TypeError:
        raise WrongType(f"{name} holds several values in a row. Give a matrix of indicators instead.") from None
    if not all(isinstance(value, str) or _is_missing(value) for value in places):
        raise WrongType(f"{name} mixes text with other values. Give it one type throughout.")
    return _sorted(np.fromiter(map(places.__getitem__, rows), np.int32, len(rows)), list(places), name)


def _sorted(codes: np.ndarray, distinct: list[object], name: str) -> Categorical:
    """Check that the values are classes, and put them in order."""
    if any(map(_is_missing, distinct)):
        raise _Missing
    if isinstance(distinct[0], bytes):
        raise WrongType(f"{name} holds bytes. Classes are whole numbers, bools or str.")
    values = np.array(distinct, object if isinstance(distinct[0], str) else None)
    if isinstance(distinct[0], int) and values.dtype.kind == "f":
        values = np.array(distinct, np.uint64)
    if values.dtype.kind == "f":
        not_classes = (values != np.floor(values)) | (np.abs(values) >= 2**63)
        if not_classes.any():
            raise InputError(
                f"{name} is continuous: it holds {values[not_classes][0]}, which is not a class. "
                "Were the arguments swapped, or does it need a cut-off?"
            )
    order = values.argsort()
    return Categorical(recode(codes, order.argsort(), len(order)), values[order])
