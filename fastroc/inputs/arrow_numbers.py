"""Reads numbers out of Arrow columns: plain numbers, decimals, ordered categories, lists and Spark's vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import quoted
from fastroc.inputs import arrow, arrow_keys
from fastroc.inputs.classes import MOST_CLASSES
from fastroc.inputs.column_types import ArrayColumn
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.numbers import EXACT, Numbers

SPARSE = 0  # the `type` of a Spark vector that lists its indices


def read(column: ArrayColumn) -> Numbers:
    """The numbers in an Arrow column, or in a NumPy array of objects or text. Any other content is a `ColumnFault`."""
    if isinstance(column, np.ndarray):
        masked = np.ma.getmaskarray(column).ravel() if np.ma.is_masked(column) else None
        flat = read(arrow_keys.from_objects(np.asarray(column).ravel(), masked))
        return flat if column.ndim == 1 else _as_matrix(flat, *column.shape)
    chunks = arrow.chunks_of(column)
    kind = chunks[0].type
    if pa.types.is_dictionary(kind):
        if kind.ordered:
            return _read_grades(chunks)
        chunks = [arrow.joined([arrow.without_views(chunk.dictionary).take(chunk.indices) for chunk in chunks])]
    (array,) = chunks
    if arrow.numpy_type(array.type) is not None:
        return Numbers(arrow.to_numpy(array), arrow.nulls(array))
    if arrow.type_kind(array.type) == "list":
        return _read_lists(array) if arrow.is_list(array.type) else _read_spark_vectors(array)
    if array.null_count == len(array):
        return Numbers(np.zeros(len(array), np.float32), arrow.nulls(array))
    if pa.types.is_decimal(array.type):
        text = array.cast(pa.string())  # the direct cast to float64 is not correctly rounded
        floats = text.cast(pa.float64())
        return read(as_integers_if_whole(floats, text) if array.type.scale <= 0 else floats)
    row = int(arrow.holds(array.is_valid()).argmax())
    raise ColumnFault(
        f"holds {quoted(array[row].as_py())}, which is not a number",
        "Convert it to numbers. Grades work as scores in an ordered categorical, and predicted classes as pred.",
        row,
    )


def as_integers_if_whole(floats: pa.Array, text: pa.Array | None) -> pa.Array | None:
    """The floats as 64-bit integers if all are whole, and otherwise as they are.

    Past 2**53 a float may have lost digits, so such integers are parsed from the `text` that the floats were read from.
    If that is needed but not given, the result is None.
    """
    # The first few rows settle it for most columns of scores, at no cost.
    if not all(_is_whole(arrow.to_numpy(part.drop_null())) for part in (floats[:64], floats)):
        return floats
    numbers = arrow.to_numpy(floats.drop_null())
    largest = np.abs(numbers).max(initial=0)
    if largest < EXACT:
        return floats.cast(pa.int64())
    if largest > 2.0**64:
        return floats
    if text is None:
        return None
    digits = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
    for kind in (pa.int64(), pa.uint64()):
        try:
            return digits.cast(kind)
        except pa.ArrowInvalid:
            continue
    return floats


def _is_whole(numbers: np.ndarray) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def _read_grades(chunks: list[pa.Array]) -> Numbers:
    """An ordered categorical as the ranks of its categories."""
    array = chunks[0]
    if len(chunks) > 1:
        raise ColumnFault("has chunks whose ordered categories differ", "Give each the full list, or use numbers.")
    ranks = arrow.from_numpy(np.arange(len(array.dictionary)), arrow.nulls(array.dictionary)).take(array.indices)
    return Numbers(arrow.to_numpy(ranks), arrow.nulls(ranks), array.dictionary.to_pylist())


def _as_matrix(flat: Numbers, rows: int, width: int) -> Numbers:
    """A flat column as a matrix. A row is missing if any of its numbers is."""
    missing = None if flat.missing is None else np.asarray(flat.missing.reshape(rows, width).any(axis=1))
    return Numbers(flat.values.reshape(rows, width), missing)


def _common_length(lengths: np.ndarray, present: np.ndarray) -> int:
    """The length that the lists in all `present` rows must share."""
    width = int(lengths[present.argmax()]) if present.any() else 0
    wrong = present & (lengths != width)
    if wrong.any():
        row = int(wrong.argmax())
        raise ColumnFault(f"holds a list of {lengths[row]} after lists of {width}", "Give one value per class.", row)
    if not 0 <= width <= MOST_CLASSES:
        raise ColumnFault(f"holds lists of {width:,} values", f"The limit is {MOST_CLASSES:,} classes.")
    return width


def _read_lists(array: pa.Array) -> Numbers:
    """A column of lists of one length as a matrix."""
    present = arrow.holds(array.is_valid())
    width = _common_length(arrow.list_lengths(array), present)
    flat = read(array.flatten())
    if flat.values.ndim != 1 or flat.grades is not None:
        raise ColumnFault(f"holds values of type {array.type}", "Give a list of numbers in each row.")
    rows = _as_matrix(flat, int(present.sum()), width)
    if present.all():
        return rows
    values, missing = np.zeros((len(array), width), rows.values.dtype), ~present
    values[present] = rows.values
    if rows.missing is not None:
        missing[present] = rows.missing
    return Numbers(values, missing)


def _read_spark_vectors(array: pa.StructArray) -> Numbers:
    """Spark's vectors, dense or sparse, as a matrix."""
    fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    kinds, sizes, indices, lists = (fields[name] for name in arrow.SPARK_FIELDS)
    if not arrow.is_list(lists.type):
        raise ColumnFault(f"holds values of type {array.type}", "Give a list of numbers in each row.")
    present = arrow.holds(lists.is_valid()) & arrow.holds(kinds.is_valid())
    sparse = present & (read(kinds).values == SPARSE)
    if not sparse.any():
        return _read_lists(arrow.with_nulls(lists, ~present))
    lengths = arrow.list_lengths(lists)
    if (
        not arrow.is_list(indices.type)
        or (sparse & (~arrow.holds(sizes.is_valid()) | (arrow.list_lengths(indices) != lengths))).any()
    ):
        raise ColumnFault("holds a sparse vector without its size or indices", "Write the column again.")
    width = _common_length(np.where(sparse, read(sizes).values, lengths).astype(np.int64), present)
    flat, rows = read(lists.flatten()), np.repeat(np.arange(len(array)), lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    places[sparse[rows]] = read(arrow.take(indices, np.flatnonzero(sparse)).flatten()).values
    outside = (places < 0) | (places >= width)
    if outside.any():
        raise ColumnFault("holds a vector with an index past its size", "Write it again.", int(rows[outside.argmax()]))
    values, missing = np.zeros((len(array), width)), ~present
    values[rows, places] = flat.values
    if flat.missing is not None:
        missing[rows[flat.missing]] = True
    return Numbers(values, missing)
