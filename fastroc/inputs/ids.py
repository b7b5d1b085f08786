"""Cluster ids as 64-bit integers, so that they need no dictionary however many they are.

A whole number stands for itself, in any type. Text is hashed: among 20 million ids, two share a hash once in 100,000
logs, and then count as one cluster.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from fastroc.inputs import keys
from fastroc.inputs.categorical import Categorical, Values
from fastroc.inputs.column_types import RawColumn
from fastroc.kernels.compiler import frozen

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Ids(NamedTuple):
    """A column of cluster ids, as numbers."""

    numbers: np.ndarray  # int64; any number where the id is missing
    missing: np.ndarray | None
    example: Values  # at most one of the ids, to tell their type


def read_ids(column: RawColumn) -> Ids:
    """The ids in a column of any type.

    Plain integers and text are converted directly, and all else once it is coded.
    """
    if type(column) is np.ndarray and column.dtype.kind in "biu" and column.ndim == 1:
        numbers = frozen(column.astype(np.int64, copy=False))
        return Ids(numbers, None, numbers[:1].copy())
    if not isinstance(column, np.ndarray | Categorical):
        from fastroc.inputs import arrow, arrow_distinct

        chunks = arrow.chunks_of(column)
        if len(chunks) == 1 and not chunks[0].null_count:
            if arrow.is_text(chunks[0].type):
                example = arrow.as_values(arrow.take(chunks[0][:1], np.arange(min(len(column), 1))))
                return Ids(frozen(arrow_distinct.hash_texts(chunks[0])), None, example)
            if (dtype := arrow.numpy_type(chunks[0].type)) is not None and dtype.kind in "biu":
                return read_ids(arrow.to_numpy(chunks[0]))
    coded = keys.code_column(column)
    missing = keys.null_rows(coded)
    example = coded.take(np.arange(min(len(coded.codes), 1)) if missing is None else np.flatnonzero(~missing)[:1])
    return Ids(frozen(_of_values(coded.values)[coded.codes]), missing, example.values)


def _of_values(values: Values) -> np.ndarray:
    """The numbers of distinct values of any type, among which may be a null."""
    if isinstance(values, np.ndarray):
        return values.astype(np.int64)
    import pyarrow as pa

    from fastroc.inputs import arrow, arrow_distinct

    kind, word = values.type, arrow.type_kind(values.type)
    if values.null_count == len(values):
        return np.zeros(len(values), np.int64)
    if word in ("bool", "integer"):
        return arrow.to_numpy(values).astype(np.int64)
    if pa.types.is_floating(kind):
        floats = arrow.to_numpy(values).astype(np.float64)
        with np.errstate(invalid="ignore"):
            return np.where(floats.astype(np.int64) == floats, floats.astype(np.int64), floats.view(np.int64))
    if pa.types.is_decimal(kind):
        return _of_decimals([value or Decimal(0) for value in values.to_pylist()])
    if word == "time" and kind.bit_width <= 64:
        # Nanoseconds may wrap around, which keeps instants apart and makes them equal in any unit.
        unit = 86_400 * 10**9 if kind == pa.date32() else _NANOSECONDS[getattr(kind, "unit", "ms")]
        return arrow.to_numpy(values.view(pa.int32() if kind.bit_width == 32 else pa.int64())) * np.int64(unit)
    if pa.types.is_fixed_size_binary(kind):
        values = values.cast(pa.large_binary())
    return arrow_distinct.hash_texts(
        values if arrow.is_text(values.type) else arrow.from_texts(list(map(str, values.to_pylist())))
    )


def _of_decimals(decimals: list[Decimal]) -> np.ndarray:
    """A whole number of 64 bits stands for itself. Any other is hashed as a fraction, which is alike in any scale."""
    from fastroc.inputs import arrow, arrow_distinct

    numbers = arrow_distinct.hash_texts(arrow.from_texts([str(value.as_integer_ratio()) for value in decimals])).view(
        np.uint64
    )
    for place, value in enumerate(decimals):
        if value % 1 == 0 and -(2**63) <= value < 2**64:
            numbers[place] = int(value) % 2**64
    return numbers.view(np.int64)
