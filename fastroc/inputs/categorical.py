"""Columns of labels and keys, as small integer codes beside their distinct values."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

import numpy as np

from fastroc.kernels import codes as kernels
from fastroc.kernels.columns import FEW, SLOTS, code_spans, overlapping_words
from fastroc.kernels.compiler import frozen

if TYPE_CHECKING:
    import pyarrow as pa

# Distinct values. Bools and int64 without a null are a NumPy array, and all else is an Arrow array.
Values: TypeAlias = Union[np.ndarray, "pa.Array"]

ROWS_PER_TEXT = 64  # with fewer, picking out the distinct texts costs more than a kernel saves on the rows
WORTH_SAMPLING = 2**15  # rows
DENSE = 8  # integers are coded by a lookup table if it needs at most this many entries for each row


class Categorical(NamedTuple):
    """Row i holds `values[codes[i]]`. The values are distinct, and the codes are read-only uint8 or int32."""

    codes: np.ndarray
    values: Values

    def take(self, rows: np.ndarray) -> "Categorical":
        """The rows at these indexes, coded anew so that each remaining value still occurs."""
        kept = code_integers(self.codes[rows])
        if isinstance(self.values, np.ndarray):
            return Categorical(kept.codes, self.values[kept.values])
        from fastroc.inputs import arrow

        return Categorical(kept.codes, arrow.as_values(arrow.take(self.values, kept.values)))

    def map_values(self, values: "Categorical") -> "Categorical":
        """The same rows with their values translated: what was value i becomes what `values` has in row i."""
        return Categorical(recode(self.codes, values.codes, len(values.values)), values.values)


def code_type(count: int) -> type:
    """The integer type for the codes of `count` distinct values."""
    return np.uint8 if count <= 256 else np.int32


def recode(codes: np.ndarray, table: np.ndarray, count: int) -> np.ndarray:
    """`table[codes]`, where the new codes are below `count`. Nothing is copied if the table changes no code."""
    kind = code_type(count)
    if codes.dtype == kind and (table == np.arange(len(table))).all():
        return frozen(codes)
    out: np.ndarray = np.empty(len(codes), kind)
    kernels.recode(frozen(codes), table.astype(kind), out)
    return frozen(out)


def code_integers(column: np.ndarray) -> Categorical:
    """Code bools, or integers that fit int64 in the machine's byte order. The values come sorted, and each occurs.

    The method depends on their range: a lookup table if it is narrow, else sorting, and a hash table for the widest.
    """
    if not len(column):
        return Categorical(frozen(np.empty(0, np.uint8)), np.empty(0, bool if column.dtype == bool else np.int64))
    if column.dtype == bool:
        coded = code_integers(column.view(np.uint8))
        if coded.values[-1] > 1:  # a NumPy bool that was made by viewing bytes may be any byte
            return code_integers(column.view(np.uint8) > 0)
        return Categorical(coded.codes, coded.values != 0)
    codes: np.ndarray
    if column.itemsize == 1:
        codes, low, high = column.view(np.uint8), int(column.min()), int(column.max())
    else:
        column = frozen(column if column.dtype == np.int32 else column.astype(np.int64, copy=False))
        codes, low, high = _low_bits(column)
    if high - low < 256:
        codes = codes - np.uint8(low % 256) if low else codes
    elif high - low < min(DENSE * len(column), 2**31) and codes.dtype == np.int32:
        codes = codes - np.int64(low).astype(np.int32) if low else codes
    elif high - low < min(DENSE * len(column), 2**31):
        codes = np.subtract(column, np.int64(low), out=np.empty(len(column), np.int32), dtype="i8", casting="unsafe")
    elif (high - low + 1) << len(column).bit_length() < 2**63:
        return _code_by_sorting(column, low)
    else:
        return _code_by_hashing(column.astype(np.int64, copy=False))
    if high - low < 2:  # the ends occur, and nothing lies between them
        return Categorical(frozen(codes), np.array([low] if low == high else [low, high]))
    seen = np.zeros(high - low + 1, bool)
    kernels.mark_seen(frozen(codes), seen)
    present = np.flatnonzero(seen)
    return Categorical(recode(codes, np.cumsum(seen) - 1, len(present)), present + low)


def _low_bits(column: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Each integer's low bits, and the least and the greatest. They are 32 if some rows show that 8 are too few."""
    sample = column[:: len(column) // 16] if len(column) > WORTH_SAMPLING else None
    codes = np.empty(
        len(column), np.uint8 if sample is None or int(sample.max()) - int(sample.min()) < 256 else np.int32
    )
    low, high = kernels.narrow(column, codes)
    return codes, low, high


def _code_by_sorting(column: np.ndarray, low: int) -> Categorical:
    """Sort each value together with its row's number. Where most values differ, that beats a hash table."""
    bits = len(column).bit_length()
    packed = np.subtract(column, low, dtype=np.int64, casting="unsafe")
    packed <<= bits
    packed |= np.arange(len(column))
    packed.sort()
    codes = np.empty(len(column), np.int32)
    count = kernels.number_sorted(packed, bits, codes)
    return Categorical(frozen(codes.astype(code_type(count), copy=False)), packed[:count] + low)


def _code_by_hashing(column: np.ndarray) -> Categorical:
    from fastroc.inputs import arrow

    hashed = arrow.from_numpy(column).dictionary_encode()
    values = arrow.to_numpy(hashed.dictionary)
    order = np.argsort(values)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return Categorical(recode(arrow.to_numpy(hashed.indices), rank, len(order)), values[order])


def code_few_spans(data: "bytes | np.ndarray | pa.Buffer | None", offsets: np.ndarray) -> Categorical | None:
    """Code the byte strings `data[offsets[i]:offsets[i + 1]]`. None if too many differ, or there are few bytes.

    In place of each distinct string, the result's `values` has the index of a row that holds it.
    """
    if data is None or len(data) < 8:
        return None
    one_byte_each = offsets[-1] - offsets[0] == len(offsets) - 1 and (offsets[1:] > offsets[:-1]).all()
    if one_byte_each:  # as the labels 0 and 1 are
        codes, values = code_integers(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]])
        return Categorical(codes, np.array([(codes == code).argmax() for code in range(len(values))]))
    rows = len(offsets) - 1
    most = min(max(rows // ROWS_PER_TEXT, 256), FEW)
    codes, firsts = np.empty(rows, np.uint16), np.empty(most, np.int64)
    slots, known = np.full(SLOTS, -1, np.int16), np.empty((most, 3), np.uint64)
    count = code_spans(
        overlapping_words(data), frozen(offsets.astype(np.int64, copy=False)), slots, known, codes, firsts
    )
    return None if count < 0 else Categorical(frozen(codes.astype(code_type(count))), firsts[:count])


def code_few_items(column: np.ndarray) -> Categorical | None:
    """`code_few_spans` for a NumPy array of text or objects.

    Objects are compared by address, which is enough for labels, since they mostly repeat a few objects.
    """
    data = column.tobytes() if column.dtype.kind == "O" else np.ascontiguousarray(column).view(np.uint8)
    return code_few_spans(data, np.arange(0, len(data) + 1, column.itemsize))


def unify(columns: Sequence[Values], *, sort: bool) -> tuple[Values, list[np.ndarray]]:
    """The distinct values of all the columns, in their widest type, and for each column its values' indexes in them.

    Integers always come sorted. Other values are sorted, with null last, if `sort` is set, and are otherwise in the
    order in which they first occur. The indexes are int32.
    """
    filled = [column for column in columns if len(column)]
    if all(isinstance(column, np.ndarray) for column in filled):
        places, values = code_integers(np.concatenate(filled) if filled else np.empty(0, np.int64))
    else:
        from fastroc.inputs import arrow, arrow_distinct

        places, values = arrow_distinct.distinct(arrow.joined(arrow.widened(filled)), sort=sort)
    return values, _split_by_column(columns, places)


def locate(columns: Sequence[Values], among: Values) -> list[np.ndarray]:
    """For each column, the int32 indexes of its values in `among`, a result of `unify`. An absent value gets -1."""
    filled = [column for column in columns if len(column)]
    if not filled or not len(among):
        places = np.full(sum(map(len, filled)), -1)
    elif all(isinstance(column, np.ndarray) for column in (among, *filled)):
        wanted = np.concatenate(filled)
        low, span = int(among[0]), int(among[-1]) - int(among[0]) + 1
        if span <= DENSE * len(wanted) and low <= wanted.min() and wanted.max() < low + span:
            table = np.full(span, -1, np.int32)
            table[among - low] = np.arange(len(among))
            places = table[wanted - low]
        else:
            places = np.minimum(np.searchsorted(among, wanted), len(among) - 1)
            places[among[places] != wanted] = -1
    else:
        from fastroc.inputs import arrow, arrow_distinct

        known, *rest = arrow.widened([among, *filled])
        if known.type == arrow.TEXT:  # coded after the known texts, a text gets its index or else a larger code
            codes = arrow_distinct.distinct(arrow.joined([known, *rest]), sort=False)[0][len(known) :]
            places = np.where(codes < len(known), codes, -1)
        else:
            places = arrow.index_in(arrow.joined(rest), known)
    return _split_by_column(columns, places)


def _split_by_column(columns: Sequence[Values], places: np.ndarray) -> list[np.ndarray]:
    places = places.astype(np.int32, copy=False)
    return [places[start:end] for start, end in pairwise(accumulate(map(len, columns), initial=0))]


def as_list(values: Values) -> list[Any]:
    """Plain Python values, with None for a null."""
    if isinstance(values, np.ndarray):
        return values.tolist()
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def cross(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Number the distinct combinations of several columns of codes, in sorted order.

    `sizes` has each column's number of values. Returns each row's number, and for each column its code in each
    combination.
    """
    if math.prod(sizes) >= 2**63:
        head, rows = cross(columns[:2], sizes[:2])
        numbers, (first, *rest) = cross([head, *columns[2:]], [len(rows[0]), *sizes[2:]])
        return numbers, [*(row[first] for row in rows), *rest]
    coded = code_integers(combine(columns, sizes))
    return coded.codes, separate(coded.values, sizes)


def combine(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each row's index in a flattened table that has an axis of length `sizes[i]` for each column of codes."""
    cells = math.prod(sizes)
    if len(columns) == 1:
        return columns[0]
    kind, joint = np.uint8 if cells < 256 else np.int32 if cells < 2**31 else np.int64, columns[0]
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        joint = np.multiply(joint, size, out=None if joint is columns[0] else joint, dtype=kind, casting="unsafe")
        np.add(joint, column, out=joint, casting="unsafe")
    return joint


def separate(cells: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """The reverse of `combine`. `np.unravel_index` is several times slower."""
    rest: np.ndarray = cells.astype(np.int32 if math.prod(sizes) < 2**31 else np.int64, copy=False)
    columns: list[np.ndarray] = []
    for size in sizes[:0:-1]:
        higher = rest // size
        rest, columns = higher, [rest - higher * size, *columns]
    return [rest, *columns]
