"""The table that `join` names: its columns in use, held in memory, and an index of its ids."""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, arrow_distinct, filtering, keys
from fastroc.inputs.batch import RawRows
from fastroc.inputs.categorical import Categorical, code_type, recode, unify
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.faults import ColumnFault, RowLocator, explain
from fastroc.inputs.fragments import Source, all_loaders
from fastroc.inputs.number_columns import read_numbers
from fastroc.inputs.numbers import Numbers
from fastroc.inputs.process_cache import ProcessCache
from fastroc.inputs.roles import NUMBER_ROLES, ColumnUse
from fastroc.kernels import hashing
from fastroc.kernels.compiler import frozen

READ_ROWS = 2**18
MOST_ROWS = 2**31 - 2  # they are numbered in 32 bits
NO_PARTNER = -1  # in place of a row's index
# Where rows pair by position, columns that both sides have get the role `on` and this name. They are only compared.
SHARED = "shared"
_SEPARATOR = "\x1f"  # ASCII's, between the parts of an id that has several columns


def id_texts(uses: Sequence[ColumnUse], rows: RawRows) -> list[pa.Array]:
    """Each column of the role `on` as text, so that 7, 7.0 and "7" are one id."""
    texts = []
    for use, column in zip(uses, rows.columns, strict=True):
        try:
            if use.role == "on":
                texts.append(_as_text(column))
        except ColumnFault as fault:
            if use.name != SHARED:
                raise explain(fault, use, rows.where) from None
            texts.append(pa.nulls(rows.row_count, arrow.TEXT))  # such as lists, which are not compared
    return texts


def _as_text(column: RawColumn) -> pa.Array:
    if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind == "i" and column.dtype.isnative:
        column = arrow.from_numpy(column)
    if isinstance(column, pa.Array | pa.ChunkedArray) and pa.types.is_integer(column.type):
        return arrow.joined(arrow.chunks_of(column)).cast(arrow.TEXT)  # ids seldom repeat, so coding them saves nothing
    codes, values = keys.code_labels(column)
    values = arrow.from_values(values)
    if arrow.type_kind(values.type) == "number":
        values = arrow.cast_if_exact(values, pa.int64())
    elif pa.types.is_timestamp(values.type):  # each unit and zone has its own text
        values = arrow.cast_if_exact(values, pa.timestamp("s", values.type.tz and "UTC"))
    try:
        texts = values.cast(arrow.TEXT)
    except pa.ArrowException:
        raise ColumnFault(f"holds values of type {values.type}", "Convert it to text or whole numbers.") from None
    in_row_order = len(texts) == len(codes) and (codes[1:] > codes[:-1]).all()
    return texts if in_row_order else arrow.take(texts, codes)


def as_one_id(texts: Sequence[pa.Array]) -> pa.Array:
    """Ids of several columns as one text, which is null if any part is."""
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, arrow.from_texts([_SEPARATOR])[0])


class IdIndex:
    """Finds rows by id. PyArrow would hash all ids again for each batch, so a table of their hashes is kept here."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = texts
        present = np.flatnonzero(arrow.to_numpy(texts.is_valid())).astype(np.int32) if texts.null_count else None
        hashes = arrow_distinct.hash_texts(texts if present is None else arrow.take(texts, present))
        self._slots, self._known = hashing.empty_slots(len(hashes)), np.empty(len(hashes), np.int64)
        numbers = np.empty(len(hashes), np.int32)
        self._count = hashing.number_keys(frozen(hashes), self._slots, self._known, 0, numbers)
        self._rows = present  # a row for each number, unless the numbers are the rows
        self._tied_rows = np.empty(0, np.int32)  # those that share a hash: repeated ids, or else a collision
        if self._count < len(numbers):
            rows = np.arange(len(texts), dtype=np.int32) if present is None else present
            self._rows = rows[np.unique(numbers, return_index=True)[1]]
            self._tied_rows = rows[np.bincount(numbers)[numbers] > 1]

    def first_repeat(self) -> int | None:
        """The first row whose id an earlier row has."""
        repeats = self._tied_rows[self._among_tied(arrow.take(self._texts, self._tied_rows)) != self._tied_rows]
        return int(repeats[0]) if len(repeats) else None

    def find(self, texts: pa.Array) -> np.ndarray:
        """The row of each id, or `NO_PARTNER`. Texts are compared, so that equal hashes alone pair no rows."""
        rows = np.full(len(texts), NO_PARTNER, np.int32)
        if not self._count:
            return rows
        hashing.find_keys(frozen(arrow_distinct.hash_texts(texts)), self._slots, self._known, rows)
        np.maximum(rows, 0, out=rows)  # an unknown hash gets some row, whose text then differs
        if self._rows is not None:
            rows = self._rows[rows]
        equal = arrow_distinct.texts_equal(texts, self._texts, rows)
        unequal = np.flatnonzero(~equal | arrow.to_numpy(texts.is_null()) if texts.null_count else ~equal)
        rows[unequal] = self._among_tied(arrow.take(texts, unequal))
        return rows

    def _among_tied(self, texts: pa.Array) -> np.ndarray:
        """The first row with each id, among the rows whose hashes are not unique; or `NO_PARTNER`."""
        return np.append(self._tied_rows, NO_PARTNER)[arrow.index_in(texts, arrow.take(self._texts, self._tied_rows))]


class JoinContents(NamedTuple):
    """The whole table. Each of `columns` ends in one more row, a missing value, which `NO_PARTNER` picks."""

    columns: dict[ColumnUse, Numbers | Categorical]
    texts: list[pa.Array]  # the columns of the role `on`
    passing: np.ndarray  # which rows meet the conditions on its columns. The last is true
    by_id: IdIndex | None  # None where rows pair by position


_CONTENTS: ProcessCache[JoinContents] = ProcessCache(size=2)


class JoinTable:
    """The columns of the joined table that are in use.

    If it comes from files, it is pickled without its rows, and each process that needs them reads them once.
    """

    def __init__(self, source: Source, name: str, *, by_id: bool) -> None:
        self.request, self.name, self.by_id = source.request, name, by_id
        self.portable = all(fragment.portable for fragment in source.fragments)
        self._fragments, self._open_id = source.fragments, uuid.uuid4().int
        self.held: JoinContents | None = self._read()
        if not self.portable:
            self._fragments = ()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "held": None if self.portable else self.held}

    @property
    def contents(self) -> JoinContents:
        if self.held is None:
            self.held = _CONTENTS.get(self._open_id, self._read)
        return self.held

    @property
    def rows(self) -> int:
        return len(self.contents.passing) - 1

    def take(self, use: ColumnUse, rows: np.ndarray) -> RawColumn:
        """These rows of a column, with a missing value for `NO_PARTNER`."""
        column = self.contents.columns[use]
        if isinstance(column, Categorical):
            return column.take(rows)
        assert column.missing is not None
        values, missing = column.values[rows], column.missing[rows]
        if column.grades is not None:
            return pa.DictionaryArray.from_arrays(arrow.from_numpy(values, missing), column.grades, ordered=True)
        if not missing.any():
            return values
        return np.ma.array(values, mask=np.broadcast_to(missing, values.T.shape).T)

    def equals(self, other: "JoinTable") -> bool:
        """Whether both hold the same ids and labels, in the same order."""
        if self is other:
            return True
        mine, theirs, rows = self.contents, other.contents, np.arange(self.rows)
        if self.rows != other.rows or mine.texts != theirs.texts or list(mine.columns) != list(theirs.columns):
            return False
        return all(_comparable(self.take(use, rows)) == _comparable(other.take(use, rows)) for use in mine.columns)

    def where(self, row: int | None) -> str:
        """Names a row for a message. Files are read again to find its line."""
        if row is not None and self.portable:
            first = 0
            with contextlib.suppress(InputError):  # they may be gone by now
                for rows in self._raw_rows():
                    if row < first + rows.row_count:
                        return rows.where(row - first)
                    first += rows.row_count
        return RowLocator(self.name, 0)(row)

    def _raw_rows(self) -> Iterator[RawRows]:
        batches = (loader() for loader in all_loaders(self._fragments, READ_ROWS))
        return (batch.raw for batch in batches if batch.raw and batch.raw.row_count)

    def _read(self) -> JoinContents:
        uses = self.request.uses
        parts: dict[ColumnUse, list] = {use: [] for use in uses if use.role not in ("on", "filter")}
        id_parts, passing = [], []
        for rows in self._raw_rows():
            id_parts.append(id_texts(uses, rows))
            filtered = self.request.layout.filters
            passing.append(
                filtering.passing(uses, rows.columns, rows.where) if filtered else np.ones(rows.row_count, bool)
            )
            for use, column in dict(zip(uses, rows.columns, strict=True)).items():
                try:
                    if use in parts:
                        parts[use].append(_converted(use, column))
                except ColumnFault as fault:
                    raise explain(fault, use, rows.where) from None
        if not passing:
            raise InputError(f"There are no rows in {self.name}: it is empty.")
        if sum(map(len, passing)) > MOST_ROWS:
            raise InputError(f"{self.name} has more than {MOST_ROWS:,} rows, which is the limit for join.")
        texts = [arrow.joined(column) for column in zip(*id_parts, strict=True)]
        index = IdIndex(as_one_id(texts)) if self.by_id else None
        if index and (row := index.first_repeat()) is not None:
            repeated = ", ".join(quoted(column[row].as_py()) for column in texts)
            raise InputError(
                f"The id {repeated} is repeated at {self.where(row)}, so its label is not certain. "
                "Keep one row for each id, or name more columns in on."
            )
        columns = {use: self._concatenated(use, column) for use, column in parts.items()}
        return JoinContents(columns, texts, np.concatenate([*passing, [True]]), index)

    def _concatenated(self, use: ColumnUse, parts: list) -> Numbers | Categorical:
        """The parts of a column end to end, and then a missing value."""
        if all(isinstance(part, Categorical) for part in parts):
            values, (*places, null) = unify([*(part.values for part in parts), pa.nulls(1)], sort=False)
            codes = [recode(part.codes, place, len(values)) for part, place in zip(parts, places, strict=True)]
            return Categorical(np.concatenate([*codes, null.astype(code_type(len(values)))]), values)
        # A part with only missing values shows neither the length of its lists nor its categories.
        filled = [part for part in parts if getattr(part, "missing", None) is None or not part.missing.all()] or parts
        if any(
            isinstance(part, Categorical) or _shape_and_grades(part) != _shape_and_grades(filled[0]) for part in filled
        ):
            raise InputError(f"{use} has lists of different lengths, or different ordered categories, in {self.name}.")
        shape, dtype = filled[0].values.shape[1:], filled[0].values.dtype
        parts = [*parts, Numbers(np.zeros(1), np.ones(1, bool))]
        masks = [np.zeros(len(part.values), bool) if part.missing is None else part.missing for part in parts]
        arrays = [
            np.zeros((len(mask), *shape), dtype) if mask.all() else part.values
            for part, mask in zip(parts, masks, strict=True)
        ]
        return Numbers(np.concatenate(arrays), np.concatenate(masks), filled[0].grades)


def _converted(use: ColumnUse, column: RawColumn) -> Numbers | Categorical:
    """A part of a column, as the table holds it. An ordered categorical is held as ranks, which keep its order."""
    if not isinstance(column, Categorical) and (use.role in NUMBER_ROLES or arrow.is_ordered(column)):
        return read_numbers(column)
    return keys.code_labels(column)


def _shape_and_grades(part: Numbers) -> object:
    """What all parts of a column must share: the length of their lists, and their ordered categories."""
    return part.values.shape[1:], part.grades


def _comparable(column: RawColumn) -> object:
    """A column in a form that `==` compares whole."""
    if isinstance(column, Categorical):
        return _as_text(column)
    return column.tobytes() if isinstance(column, np.ndarray) else column
