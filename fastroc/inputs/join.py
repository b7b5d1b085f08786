"""Pairs the rows of the data with those of the table that `join` names, by id or by position.

Both sides are read as any source is, but left unchecked. Each batch of the data then takes its partners' columns, and
is checked as one. A row without a partner has missing values in the other side's columns.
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
from fastroc.inputs.classes import meaning
from fastroc.inputs.files.cells import MISSING
from fastroc.inputs.fragments import FIRST_ROWS, BasePiece, Source, learn_list_lengths
from fastroc.inputs.join_table import NO_PARTNER, JoinTable, as_one_id, id_texts
from fastroc.inputs.request import CLASS_ROLES, NUMBER_ROLES, Draft, Request, Use

_GIVE_ON = "Name the column of ids that pairs them, with on (--on)."


def joined_source(draft: Draft, data: Source, table: JoinTable, first_row: int) -> tuple[Source, "Join"]:
    """The source of the data's rows with their partners. By position, the first pairs with the table's `first_row`."""
    sides = {False: data.request, True: table.request}
    from_text = any(side.layout.from_text for side in sides.values() if any(u.role in CLASS_ROLES for u in side.uses))
    request = draft.completed(lambda use: use.column in sides[use.joined].list_columns, from_text=from_text)
    request.score_types.update(data.request.score_types)
    join = Join(request, data.request.uses, table)
    fragments: list[Fragment] = [_ByPosition(request, data.fragments, join, first_row)]
    if table.by_id:
        fragments = [_ById(request, fragment, join) for fragment in data.fragments]
    if all(fragment.portable or fragment.rows is not None for fragment in data.fragments):  # not streams or pipes
        learn_list_lengths(request, (loader for fragment in fragments for loader in fragment.loaders(FIRST_ROWS)))
    return Source(request, fragments, piped=data.piped), join


class Join(NamedTuple):
    """Checks the data's rows together with their partners."""

    request: Request  # of the whole job
    data_uses: tuple[Use, ...]
    table: JoinTable

    def batch(self, rows: RawRows, first_row: int) -> Batch:
        """The batch of some rows of the data. By position, the first pairs with the table's `first_row`."""
        contents, texts = self.table.contents, id_texts(self.data_uses, rows)
        passing = np.ones(rows.count, bool)
        if any(use.condition for use in self.data_uses):
            passing = filtering.passing(self.data_uses, rows.columns, rows.where)
        if contents.by_id is None:
            partners = np.arange(first_row, first_row + rows.count)
            self._check_agreement(rows, texts, first_row)
        else:
            partners = contents.by_id.find(as_one_id(texts))

        def where(row: int | None) -> str:
            if row is None:
                return f"{rows.where(None)}, joined with {self.table.name}"
            if partners[row] == NO_PARTNER:
                return f"{rows.where(row)}, which has no partner in {self.table.name}"
            return f"{rows.where(row)}, joined with {self.table.where(int(partners[row]))}"

        stored = {_reading(use): column for use, column in zip(self.data_uses, rows.columns, strict=True)}
        columns = [self._joined(use, partners) if use.joined else stored[_reading(use)] for use in self.request.uses]
        batch = check(self.request, columns, where, passing & contents.passing[partners])
        return batch._replace(partners=partners[partners != NO_PARTNER])

    def unpaired(self, partners: np.ndarray) -> Batch | None:
        """Once all the data is read: the table's rows that were nobody's partner, as a batch of missing rows."""
        rows = np.flatnonzero(np.bincount(partners, minlength=self.table.rows) == 0)
        if len(rows) and not self.table.by_id:
            raise self._unequal(f"{len(partners):,}")
        if not len(rows) or self.request.layout.filters:  # their partners may have failed the filter, unread
            return None

        def where(row: int | None) -> str:
            return f"{self.table.where(None if row is None else int(rows[row]))}, which has no partner in the data"

        nulls, nans = pa.nulls(len(rows)), np.ma.array(np.zeros(len(rows)), mask=True)
        absent = [use for use in self.request.uses if not use.joined]
        if all(use.role == "by" for use in absent):  # a missing slice key alone leaves no row out
            absent.append(self.request.uses[0])
        columns = [
            self._joined(use, rows) if use not in absent else nans if use.role in NUMBER_ROLES else nulls
            for use in self.request.uses
        ]
        return check(self.request, columns, where)

    def _joined(self, use: Use, rows: np.ndarray) -> object:
        if use.condition:  # the table has applied it already
            return None
        return self.table.take(next(held for held in self.table.request.uses if _reading(held) == _reading(use)), rows)

    def _check_agreement(self, rows: RawRows, texts: Sequence[pa.Array], first_row: int) -> None:
        """Refuse rows that pair by position, but differ in a column that both sides have."""
        if first_row + rows.count > self.table.rows:
            raise self._unequal("more")
        shared = [use.column for use in self.data_uses if use.role == "on"]
        for name, mine, whole in zip(shared, texts, self.table.contents.texts, strict=True):
            theirs = whole.slice(first_row, rows.count)
            alike = arrow.holds(pc.or_kleene(pc.equal(mine, theirs), pc.and_(mine.is_null(), theirs.is_null())))
            others = np.flatnonzero(~alike)
            spellings = (arrow.take(column, others).to_pylist() for column in (mine, theirs))
            for row, left, right in zip(others.tolist(), *spellings, strict=True):
                if _value(left) != _value(right):
                    raise InputError(
                        f"The rows cannot be paired by position: the column {quoted(name)} holds {quoted(left)} at "
                        f"{rows.where(row)}, but {quoted(right)} at {self.table.where(first_row + row)}. {_GIVE_ON}"
                    )

    def _unequal(self, data_rows: str) -> InputError:
        return InputError(
            f"The rows cannot be paired by position: {self.table.name} has {self.table.rows:,}, "
            f"and the data has {data_rows}. {_GIVE_ON}"
        )


def _reading(use: Use) -> object:
    """What tells how a column is read. Several labels give their columns other roles than the arguments did."""
    return use.column, {"labels": "label", "proba": "score"}.get(use.role, use.role)


def _value(text: str | None) -> object:
    """What a cell stands for, in whichever way a number, a bool, a time or a missing value is spelled."""
    value = None if text is None or text.lower() in MISSING else meaning(text)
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
        return self.join.batch(batch.raw, self.first_row) if batch.raw and batch.raw.count else batch._replace(raw=None)


class _ReadAlready(NamedTuple):
    batch: Batch
    repeatable: bool = False

    def __call__(self) -> Batch:
        return self.batch


@dataclass
class _ById(BasePiece):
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
class _ByPosition(BasePiece):
    """All the data as one fragment, since a row's position is known only once those before it are read."""

    fragments: Sequence[Fragment]
    join: Join
    first_row: int

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        row = self.first_row
        for fragment in self.fragments:
            for loader in fragment.loaders(batch_rows):
                batch = loader()
                yield _JoinedRows(self.join, _ReadAlready(batch), row)
                row += batch.raw.count if batch.raw else 0
