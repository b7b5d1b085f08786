"""Pairs the rows of the data with those of the table that `join` names, by id or by position.

Both sides are read as any source is, but left unchecked. Each batch of the data then takes the columns of its partners,
which are the rows of the table that it pairs with, and all columns are checked together. A row without a partner has
missing values in the other side's columns.
"""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, filtering
from fastroc.inputs.batch import Batch, Fragment, Loader, RawRows
from fastroc.inputs.checking import check
from fastroc.inputs.classes import CellValue, parse_cell
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.files.cells import MISSING
from fastroc.inputs.fragments import PROBE_ROWS, BaseFragment, Source, all_loaders, learn_list_lengths
from fastroc.inputs.join_table import NO_PARTNER, JoinTable, as_one_id, id_texts
from fastroc.inputs.request import Request
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import CLASS_ROLES, NUMBER_ROLES, ColumnUse

_GIVE_ON_ADVICE = "Name the column of ids that pairs them, with on (--on)."


def joined_source(builder: RequestBuilder, data: Source, table: JoinTable, first_row: int) -> tuple[Source, "Join"]:
    """The source of the data's rows with their partners. By position, the first pairs with the table's `first_row`."""
    sides = (data.request, table.request)
    from_text = any(side.layout.from_text for side in sides if any(use.role in CLASS_ROLES for use in side.uses))

    def holds_lists(use: ColumnUse) -> bool:
        return use.column in (table.request if use.joined else data.request).list_columns

    request = builder.build_whole_job(holds_lists, from_text=from_text)
    request.score_types.update(data.request.score_types)
    join = Join(request, data.request.uses, table)
    fragments: list[Fragment]
    if table.by_id:
        fragments = [_ById(request, fragment, join) for fragment in data.fragments]
    else:
        fragments = [_ByPosition(request, data.fragments, join, first_row)]
    if all(fragment.portable or fragment.rows is not None for fragment in data.fragments):  # not streams or pipes
        learn_list_lengths(request, all_loaders(fragments, PROBE_ROWS))
    return Source(request, fragments, piped=data.piped), join


class Join(NamedTuple):
    """Checks the data's rows together with their partners."""

    request: Request  # of the whole job
    data_uses: tuple[ColumnUse, ...]
    table: JoinTable

    def batch(self, rows: RawRows, first_row: int) -> Batch:
        """The batch of some rows of the data. By position, the first pairs with the table's `first_row`."""
        contents, texts = self.table.contents, id_texts(self.data_uses, rows)
        passing = np.ones(rows.row_count, bool)
        if any(use.condition for use in self.data_uses):
            passing = filtering.passing(self.data_uses, rows.columns, rows.where)
        if contents.by_id is None:
            partners = np.arange(first_row, first_row + rows.row_count)
            self._check_agreement(rows, texts, first_row)
        else:
            partners = contents.by_id.find(as_one_id(texts))

        def where(row: int | None) -> str:
            if row is None:
                return f"{rows.where(None)}, joined with {self.table.name}"
            if partners[row] == NO_PARTNER:
                return f"{rows.where(row)}, which has no partner in {self.table.name}"
            return f"{rows.where(row)}, joined with {self.table.where(int(partners[row]))}"

        stored = {_column_key(use): column for use, column in zip(self.data_uses, rows.columns, strict=True)}
        columns = [
            self._table_column(use, partners) if use.joined else stored[_column_key(use)] for use in self.request.uses
        ]
        batch = check(
            self.request, columns, where, passing & contents.passing[partners] if self.request.layout.filters else None
        )
        return batch._replace(partners=partners[partners != NO_PARTNER])

    def unpaired(self, partners: np.ndarray) -> Batch | None:
        """The table's rows that are not among the `partners` of all the data, as a batch in which they are missing."""
        alone = np.ones(self.table.rows, bool)
        alone[partners] = False
        rows = np.flatnonzero(alone)
        if len(rows) and not self.table.by_id:
            raise self._unequal_lengths(f"{len(partners):,}")
        if not len(rows) or self.request.layout.filters:  # their partners may have failed the filter, unread
            return None

        def where(row: int | None) -> str:
            return f"{self.table.where(None if row is None else int(rows[row]))}, which has no partner in the data"

        nulls, nans = pa.nulls(len(rows)), np.ma.array(np.zeros(len(rows)), mask=True)
        absent = [use for use in self.request.uses if not use.joined]
        if all(use.role == "by" for use in absent):  # a missing slice key alone leaves no row out
            absent.append(self.request.uses[0])
        columns = []
        for use in self.request.uses:
            if use in absent:
                columns.append(nans if use.role in NUMBER_ROLES else nulls)
            else:
                columns.append(self._table_column(use, rows))
        return check(self.request, columns, where)

    def _table_column(self, use: ColumnUse, rows: np.ndarray) -> RawColumn:
        """These rows of one of the table's columns."""
        if use.condition:  # the table has applied it already, so nothing reads this column
            return pa.nulls(0)
        return self.table.take(
            next(held for held in self.table.request.uses if _column_key(held) == _column_key(use)), rows
        )

    def _check_agreement(self, rows: RawRows, texts: Sequence[pa.Array], first_row: int) -> None:
        """Refuse rows that pair by position, but differ in a column that both sides have."""
        if first_row + rows.row_count > self.table.rows:
            raise self._unequal_lengths("more")
        shared = [use.column for use in self.data_uses if use.role == "on"]
        for name, in_data, table_texts in zip(shared, texts, self.table.contents.texts, strict=True):
            in_table = table_texts.slice(first_row, rows.row_count)
            both_null = pc.and_(in_data.is_null(), in_table.is_null())
            alike = arrow.holds(pc.or_kleene(pc.equal(in_data, in_table), both_null))
            others = np.flatnonzero(~alike)
            spellings = (arrow.take(column, others).to_pylist() for column in (in_data, in_table))
            for row, left, right in zip(others.tolist(), *spellings, strict=True):
                if _comparable_value(left) != _comparable_value(right):
                    raise InputError(
                        f"The rows cannot be paired by position: the column {quoted(name)} holds {quoted(left)} at "
                        f"{rows.where(row)}, but {quoted(right)} at {self.table.where(first_row + row)}. "
                        + _GIVE_ON_ADVICE
                    )

    def _unequal_lengths(self, data_rows: str) -> InputError:
        return InputError(
            f"The rows cannot be paired by position: {self.table.name} has {self.table.rows:,}, "
            f"and the data has {data_rows}. {_GIVE_ON_ADVICE}"
        )


def _column_key(use: ColumnUse) -> tuple[str, str]:
    """A key that a use of the whole job shares with the use of the side that reads its column.

    Their roles may differ: with several labels, `label` can become `labels`, and `proba` can become `score`.
    """
    return use.column, {"labels": "label", "proba": "score"}.get(use.role, use.role)


def _comparable_value(text: str | None) -> CellValue | datetime.datetime | None:
    """What a cell stands for, in whichever way a number, a bool, a time or a missing value is spelled."""
    value = None if text is None or text.lower() in MISSING else parse_cell(text)
    try:
        return datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        return value


class _JoinedRows(NamedTuple):
    """The loader of one batch of the data, with its partners."""

    join: Join
    loader: Loader
    first_row: int = 0

    @property
    def repeatable(self) -> bool:
        return self.loader.repeatable

    def __call__(self) -> Batch:
        batch = self.loader()
        if batch.raw is None or not batch.raw.row_count:
            return batch._replace(raw=None)
        return self.join.batch(batch.raw, self.first_row)


class _ReadAlready(NamedTuple):
    """The loader of a batch that had to be read beforehand."""

    batch: Batch
    repeatable: bool = False

    def __call__(self) -> Batch:
        return self.batch


@dataclass
class _ById(BaseFragment):
    """A fragment of the data, whose rows find their partners by id."""

    fragment: Fragment
    join: Join

    @property
    def rows(self) -> int | None:
        return self.fragment.rows

    @property
    def portable(self) -> bool:
        return self.fragment.portable and self.join.table.portable

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        return (_JoinedRows(self.join, loader) for loader in self.fragment.loaders(batch_rows))

    def divided(self, batch_rows: int) -> Sequence[Fragment]:
        return [replace(self, fragment=part) for part in self.fragment.divided(batch_rows)]


@dataclass
class _ByPosition(BaseFragment):
    """All the data as one fragment, since a row's position is known only once those before it are read."""

    fragments: Sequence[Fragment]
    join: Join
    first_row: int

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        row = self.first_row
        for loader in all_loaders(self.fragments, batch_rows):
            batch = loader()
            yield _JoinedRows(self.join, _ReadAlready(batch), row)
            if batch.raw is not None:
                row += batch.raw.row_count
