"""Codes labels and keys as a `Categorical` with PyArrow's help: text, dictionaries, floats, dates and nulls.

Plain NumPy integers need no PyArrow, and are coded in `keys`.
"""

import contextlib

import numpy as np
import pyarrow as pa

from fastroc.errors import quoted
from fastroc.inputs import arrow, arrow_distinct
from fastroc.inputs.categorical import (
    Categorical,
    Values,
    code_few_items,
    code_few_spans,
    code_integers,
    code_type,
    unify,
)
from fastroc.inputs.column_types import ArrayColumn
from fastroc.inputs.faults import ColumnFault
from fastroc.kernels.compiler import frozen

KERNEL_ROWS = 4096  # below this many rows, Arrow's hash table costs less than loading a kernel
_ARROW_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s"}  # for NumPy's units of time that Arrow lacks


def code_any(column: ArrayColumn) -> Categorical:
    """Code a NumPy array, masked or not, or an Arrow column. Missing values share one code, whose value is null."""
    if isinstance(column, np.ndarray):
        return _code_numpy(column)
    parts = [_code_array(chunk) for chunk in arrow.chunks_of(column)]
    if len(parts) == 1:
        return parts[0]
    values, places = unify([part.values for part in parts], sort=False)
    return _categorical(np.concatenate([place[part.codes] for part, place in zip(parts, places, strict=True)]), values)


def from_objects(column: np.ndarray, missing: np.ndarray | None = None) -> arrow.Column:
    """Python objects, or NumPy's text or dates, as an Arrow column. None, NaN and pandas' NA are null."""
    if missing is None and (column.dtype.kind == "U" or (column.dtype.kind in "OT" and len(column) < KERNEL_ROWS)):
        with contextlib.suppress(TypeError):  # not all are text
            return arrow.from_texts(column.tolist())
    if column.dtype.kind == "O" and (kind := _type_keyed_by_text(column)):
        column = np.fromiter(
            (str(value) if isinstance(value, kind) else value for value in column), object, len(column)
        )
    elif column.dtype.kind in "UST":
        column = column.astype(object)  # PyArrow would cut text at a NUL
    elif column.dtype.kind == "M" and (unit := np.datetime_data(column.dtype)[0]) in _ARROW_UNITS:
        column = column.astype(f"M8[{_ARROW_UNITS[unit]}]")
    elif not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    if missing is not None:
        column = np.where(missing, np.array(None, column.dtype), column)
    try:
        try:
            return pa.array(column, from_pandas=True)
        except OverflowError:
            return pa.array(column, pa.decimal128(38), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        kinds = {type(value).__name__: value for value in column[::-1] if value is not None}
        examples = " and ".join(f"{kind} ({quoted(value)})" for kind, value in list(kinds.items())[:4])
        raise ColumnFault(f"holds values of type {examples}", "Give it either text or numbers throughout.") from None


def _type_keyed_by_text(objects: np.ndarray) -> type | None:
    """The type of the first object that is not missing, if it is a UUID, or a period or interval of pandas."""
    absent = ("NoneType", "float", "NAType", "NaTType")
    kind = next((kind for kind in map(type, objects) if kind.__name__ not in absent), object)
    return kind if kind.__name__ in ("UUID", "Period", "Interval") else None


def _categorical(codes: np.ndarray, values: Values) -> Categorical:
    return Categorical(frozen(codes.astype(code_type(len(values)), copy=False)), values)


def _code_numpy(column: np.ndarray) -> Categorical:
    missing = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
    column = np.asarray(column)
    if column.dtype.kind in "biuf":
        return _code_array(arrow.from_numpy(column, missing))
    if (
        column.dtype.kind in "USO"
        and missing is None
        and len(column) >= KERNEL_ROWS
        and (few := code_few_items(column))
    ):
        return few.map_values(code_any(from_objects(column[few.values])))
    return code_any(from_objects(column, missing))


def _code_text(array: pa.Array) -> Categorical | None:
    """Code text without nulls by a kernel that compares bytes. None if it has too many distinct values for that."""
    rows, buffers = len(array), array.buffers()
    if array.type in (pa.string_view(), pa.binary_view()):
        # Equal views are equal text. Long texts can be equal in different places, and are then compared whole.
        few = code_few_spans(buffers[1], np.arange(array.offset, array.offset + rows + 1) * 16)
        if few is None:
            return _code_text(arrow.without_views(array))
        return few.map_values(_code_array(pa.concat_arrays([array.slice(row, 1) for row in few.values])))
    few = code_few_spans(buffers[2], arrow.text_offsets(array))
    return None if few is None else few.map_values(_code_array(arrow.take(array, few.values)))


def _code_dictionary(array: pa.DictionaryArray) -> Categorical:
    indices, missing = arrow.to_numpy(array.indices), arrow.nulls(array.indices)
    used = code_integers(indices if missing is None else np.where(missing, -1, indices.astype(np.int64)))
    return used.map_values(code_any(arrow.take(array.dictionary, used.values, used.values < 0)))


def _code_array(array: pa.Array) -> Categorical:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _code_dictionary(array)
    if pa.types.is_nested(kind):
        raise ColumnFault(f"holds several values in each row ({kind})", "Give a column of single values.")
    if arrow.type_kind(kind) in ("bool", "integer") and kind != pa.uint64() and not array.null_count:
        return code_integers(arrow.to_numpy(array))
    if arrow.is_text(kind) and len(array) >= KERNEL_ROWS and not array.null_count and (coded := _code_text(array)):
        return coded
    if pa.types.is_floating(kind):
        with np.errstate(invalid="ignore"):
            numbers = arrow.to_numpy(array).astype(np.float64) + 0.0  # -0.0 and 0.0 would hash apart
        null = arrow.nulls(array)
        array = arrow.from_numpy(numbers, np.isnan(numbers) if null is None else np.isnan(numbers) | null)
    elif pa.types.is_decimal(kind) and kind.bit_width < 128:
        array = array.cast(pa.decimal128(kind.precision, kind.scale))
    try:
        coded = _categorical(*arrow_distinct.distinct(arrow.without_views(array), sort=False))
    except pa.ArrowNotImplementedError:
        raise ColumnFault(f"holds values of type {kind}", "Convert it to text or numbers.") from None
    if arrow.is_text(kind):
        try:
            arrow.from_values(coded.values).validate(full=True)
        except pa.ArrowInvalid:
            raise arrow.corrupt("its text is not UTF-8") from None
    return coded


def as_classes(coded: Categorical, *, from_text: bool) -> Categorical:
    """Check that coded labels without a null are classes, and give their values as bools, integers or text.

    With `from_text`, other parts of the log are text files, so the values become text to match theirs.
    """
    values = arrow.from_values(coded.values)
    word = arrow.type_kind(values.type)
    if word == "number":
        for place, value in enumerate(values):
            number = value.as_py()
            if not abs(number) < 2**63 or number % 1:
                raise ColumnFault(
                    f"holds {number}, which is not a class",
                    "Classes are bool, whole numbers or text. Were label and score swapped?",
                    int((coded.codes == place).argmax()),
                )
        values = values.cast(pa.int64())
    elif len(values) and word not in ("bool", "integer") and values.type != arrow.TEXT:
        raise ColumnFault(f"holds values of type {values.type}", "Classes are bool, whole numbers or text.")
    return Categorical(coded.codes, arrow.as_values(values.cast(arrow.TEXT) if from_text else values))
