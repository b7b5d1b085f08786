"""Small operations on Arrow arrays, and conversions to and from NumPy.

PyArrow's own `pa.array`, `pa.scalar` and `to_numpy` import pandas if it is installed, which would slow every start.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs import arrow_extensions
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.zones import local_ticks

Column: TypeAlias = pa.Array | pa.ChunkedArray

SPARK_FIELDS = ("type", "size", "indices", "values")  # of the struct that holds a vector, in any order
TEXT = pa.large_string()
UUID, PERIOD = "arrow.uuid", "pandas.period"  # the extension types that are read as text
_AS_BYTES = {pa.string(): pa.binary(), TEXT: pa.large_binary(), pa.string_view(): pa.binary_view()}
_TEXTS = {pa.string(), TEXT, pa.string_view()}
_BYTES = {pa.binary(), pa.large_binary(), pa.binary_view()}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_DTYPES = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
}


def is_text(kind: pa.DataType) -> bool:
    """Whether this is a type of strings or of bytes."""
    return kind in _TEXTS or kind in _BYTES


def is_list(kind: pa.DataType) -> bool:
    """Whether each row holds a list."""
    return isinstance(kind, _LISTS)


def is_ordered(column: object) -> bool:
    """Whether this is an Arrow column of ordered categories."""
    return isinstance(column, pa.Array | pa.ChunkedArray) and getattr(column.type, "ordered", False)


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and sorted(field.name for field in kind) == sorted(SPARK_FIELDS)


def check_intact(column: Column) -> None:
    """Raise a `ColumnFault` for dictionary indices or offsets that point outside their data.

    Arrow's readers and constructors leave these unchecked, and both its kernels and ours trust them.
    """
    checked = None  # chunks often share one dictionary, which may be large
    try:
        for chunk in getattr(column, "chunks", [column]):
            if isinstance(chunk, pa.DictionaryArray):
                if checked is None or not _same_memory(chunk.dictionary, checked):
                    chunk.dictionary.validate(full=True)
                    checked = chunk.dictionary
                _check_indices(chunk)
            elif chunk.type in _AS_BYTES:  # whether text is UTF-8 is asked later, of the distinct values alone
                chunk.view(_AS_BYTES[chunk.type]).validate(full=True)
            elif type_kind(chunk.type) not in ("bool", "integer", "number", "time") or chunk.type.num_fields:
                chunk.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise corrupt(error) from None


def corrupt(reason: object) -> ColumnFault:
    """The fault of a column that breaks the rules of Arrow's format."""
    return ColumnFault(f"is corrupt ({reason})", "Write it again.")


def _same_memory(left: pa.Array, right: pa.Array) -> bool:
    addresses = [[buffer and buffer.address for buffer in array.buffers()] for array in (left, right)]
    return (left.offset, len(left), addresses[0]) == (right.offset, len(right), addresses[1])


def _check_indices(array: pa.DictionaryArray) -> None:
    indices = to_numpy(array.indices.drop_null() if array.indices.null_count else array.indices)
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < len(array.dictionary):
        raise corrupt(f"an index lies outside its dictionary of {len(array.dictionary):,} values")


def numpy_type(kind: pa.DataType) -> np.dtype | None:
    """The NumPy type of an Arrow type of bools, integers or floats, and None for any other."""
    return _DTYPES.get(kind) if pa.types.is_primitive(kind) else None


def type_kind(kind: pa.DataType) -> str:
    """The kind of an Arrow type: "bool", "integer", "number", "text", "time", "list", "grade" or "other".

    "grade" is an ordered categorical. These words are shown to users in the preview of a file.
    """
    if isinstance(kind, pa.BaseExtensionType):
        return "text" if kind.extension_name in (UUID, PERIOD) else type_kind(kind.storage_type)
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return "grade" if getattr(kind, "ordered", False) else type_kind(kind.value_type)
    words = {
        "bool": pa.types.is_boolean(kind),
        "integer": pa.types.is_integer(kind),
        "number": pa.types.is_floating(kind) or pa.types.is_decimal(kind),
        "text": is_text(kind),
        "time": pa.types.is_temporal(kind),
        "list": is_list(kind) or _is_spark_vector(kind),
    }
    return next((word for word, fits in words.items() if fits), "other")


def _packed_bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """Bools, integers or floats as an Arrow array, with a null in each row that is `missing`."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _packed_bits(values) if values.dtype == bool else pa.py_buffer(values)
    valid = None if missing is None else _packed_bits(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def from_values(values: np.ndarray | pa.Array) -> pa.Array:
    """The distinct values of a `Categorical` as an Arrow array, which they may be already."""
    return from_numpy(values) if isinstance(values, np.ndarray) else values


def from_texts(texts: Sequence[str]) -> pa.Array:
    """Python strings as an Arrow array."""
    whole = "".join(texts)
    parts = texts if whole.isascii() else [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, parts), np.int64, len(texts)), out=offsets[1:])
    data = pa.py_buffer(whole.encode(errors="backslashreplace"))
    return pa.Array.from_buffers(TEXT, len(texts), [None, pa.py_buffer(offsets), data])


def _unpacked_bits(bits: pa.Buffer, array: pa.Array) -> np.ndarray:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(bits, np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def to_numpy(array: pa.Array) -> np.ndarray:
    """An array of bools, integers or floats in NumPy. Numbers are not copied, and a null's row holds any value."""
    dtype = _DTYPES[array.type]
    if not len(array):
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _unpacked_bits(array.buffers()[1], array)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def nulls(array: pa.Array) -> np.ndarray | None:
    """A mask of the null rows, or None if there are none."""
    if not array.null_count:
        return None
    return np.ones(len(array), bool) if pa.types.is_null(array.type) else ~_unpacked_bits(array.buffers()[0], array)


def holds(condition: pa.Array) -> np.ndarray:
    """A column of bools as a NumPy mask, in which a null is False."""
    missing = nulls(condition)
    return to_numpy(condition) if missing is None else to_numpy(condition) & ~missing


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """A mask of the texts in which a regular expression finds a match. A null has none."""
    return holds(pc.match_substring_regex(texts, pattern))


def with_nulls(array: pa.Array, missing: np.ndarray) -> pa.Array:
    """The array with a null in each row that is `missing`."""
    return take(array, np.arange(len(array)), missing) if missing.any() else array


def list_lengths(lists: pa.Array) -> np.ndarray:
    """Each list's length, and 0 for a null."""
    lengths, missing = to_numpy(pc.list_value_length(lists)), nulls(lists)
    return lengths if missing is None else np.where(missing, 0, lengths)


def text_offsets(texts: pa.Array) -> np.ndarray:
    """Where each string starts in the array's data buffer, and where the last one ends. Views have no offsets."""
    dtype = np.dtype(np.int32 if texts.type in (pa.string(), pa.binary()) else np.int64)
    return np.frombuffer(texts.buffers()[1], dtype, len(texts) + 1, texts.offset * dtype.itemsize)


def without_views(array: pa.Array) -> pa.Array:
    """Views as strings with offsets, since `take` and the string functions have no kernels for views."""
    if array.type == pa.string_view():
        return array.cast(TEXT)
    return array.cast(pa.large_binary()) if array.type == pa.binary_view() else array


def take(array: pa.Array, rows: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """The array's values at the indexes `rows`, with a null wherever the mask `missing` is set."""
    return without_views(array).take(from_numpy(rows, missing))


def joined(chunks: Sequence[pa.Array]) -> pa.Array:
    """Chunks of one type as one array. A single chunk is not copied."""
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def rebatched(batches: Iterable[pa.RecordBatch], least_rows: int) -> Iterator[pa.Table]:
    """Consecutive record batches, gathered into tables of at least `least_rows` rows.

    A table ends early at the last batch, and where the schema changes.
    """
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if held and batch.schema != held[0].schema:  # as the unit of a file's timestamps may
            yield pa.Table.from_batches(held)
            held, rows = [], 0
        held.append(batch)
        rows += batch.num_rows
        if rows >= least_rows:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)


def chunks_of(column: Column) -> list[pa.Array]:
    """A column's rows as plain arrays, with extension types and run-end encoding undone.

    The result is a single array, unless the column's chunks have different dictionaries.
    """
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)] or [pa.nulls(0, column.type)]
    if isinstance(column.type, pa.BaseExtensionType):
        return chunks_of(pa.chunked_array(list(map(_without_extension, chunks))))
    if pa.types.is_run_end_encoded(column.type):
        return chunks_of(pa.chunked_array([pc.run_end_decode(chunk) for chunk in chunks]))
    if pa.types.is_dictionary(column.type):
        first = chunks[0].dictionary
        if not all(chunk.dictionary.equals(first) for chunk in chunks[1:]):
            return chunks
    return [joined(chunks)]


def _without_extension(array: pa.ExtensionArray) -> pa.Array:
    if array.type.extension_name == PERIOD:
        return arrow_extensions.period_texts(array.storage, array.type.__arrow_ext_serialize__())
    return arrow_extensions.uuid_texts(array.storage) if array.type.extension_name == UUID else array.storage


def as_values(array: pa.Array) -> np.ndarray | pa.Array:
    """Distinct values in the form that a `Categorical` holds them.

    Integers become int64 and text becomes `TEXT`, where that is exact. Bools and int64 without a null become NumPy.
    """
    if pa.types.is_integer(array.type) or (pa.types.is_decimal(array.type) and array.type.scale == 0):
        array = cast_if_exact(array, pa.int64())
    elif array.type in _TEXTS:
        array = array.cast(TEXT)
    elif array.type in _BYTES:
        array = cast_if_exact(array.cast(pa.large_binary()), TEXT)
    return to_numpy(array) if array.type in (pa.int64(), pa.bool_()) and not array.null_count else array


def cast_if_exact(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The array in this type, or as it is if that would change a value."""
    try:
        return array.cast(kind)
    except pa.ArrowInvalid:
        return array


def widened(columns: Sequence[np.ndarray | pa.Array]) -> list[pa.Array]:
    """Several non-empty arrays of values, cast to one type that holds all their values exactly."""
    arrays = list(map(from_values, columns))
    examples = {array.type: array for array in arrays if array.null_count < len(array)}
    kinds = set(examples) or {arrays[0].type}
    try:
        kind = _widest(_in_one_zone(kinds, arrays))
        return [array.cast(kind) if array.type in examples else pa.nulls(len(array), kind) for array in arrays]
    except (pa.ArrowException, ColumnFault):
        kinds_text = " and ".join(
            f"{type_kind(k)} ({quoted(array.drop_null()[0].as_py())})" for k, array in examples.items()
        )
        raise InputError(
            f"A column holds {kinds_text} in different parts of the log, and such values cannot be matched. "
            "Give it one type throughout."
        ) from None


def _in_one_zone(kinds: set[pa.DataType], arrays: Sequence[pa.Array]) -> set[pa.DataType]:
    """The timestamp types with a single time zone, if their zones only differ in name, as UTC and +00:00 do.

    Zones that show different clocks at any time in the `arrays` are refused.
    """
    zones = sorted({getattr(kind, "tz", None) or "" for kind in kinds}, key=lambda zone: (zone != "UTC", zone))
    if len(zones) < 2 or "" in zones:
        return kinds
    for array in (array.drop_null() for array in arrays if array.type in kinds):
        clocks = [local_ticks(array.cast(pa.timestamp(array.type.unit, zone))) for zone in zones]
        if not all(np.array_equal(clock, clocks[0]) for clock in clocks):
            raise InputError(
                f"A column has the time zones {listing(zones)} in different parts of the log. Give it one."
            )
    return {pa.timestamp(kind.unit, zones[0]) for kind in kinds}


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    """The type that holds values of all these types. PyArrow raises an error if there is none."""
    if len(kinds) == 1:
        return next(iter(kinds))
    words = set(map(type_kind, kinds))
    if words <= {"bool", "integer"}:
        return pa.decimal128(20) if pa.uint64() in kinds else pa.int64()
    if words <= {"bool", "integer", "number"} and any(map(pa.types.is_floating, kinds)):
        return pa.float64()
    schemas = [pa.schema([("value", pa.decimal128(20) if type_kind(k) == "integer" else k)]) for k in kinds]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def index_in(array: pa.Array, among: pa.Array) -> np.ndarray:
    """The index of each of the array's values in `among`, or -1 where it is absent. A null matches a null."""
    indexes = pc.index_in(array, value_set=among)
    absent = nulls(indexes)
    return to_numpy(indexes) if absent is None else np.where(absent, -1, to_numpy(indexes))
