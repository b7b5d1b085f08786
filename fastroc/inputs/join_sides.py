"""Which columns of a join come from the data, and which from the table that `join` names."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from fastroc.errors import InputError, UnknownColumnError, quoted
from fastroc.inputs import fields
from fastroc.inputs.files import opening, partitions, paths
from fastroc.inputs.files.header import loose
from fastroc.inputs.fragments import Source
from fastroc.inputs.join import Join, joined_source
from fastroc.inputs.join_table import SHARED, JoinTable
from fastroc.inputs.memory import tables
from fastroc.inputs.memory.arrays import check_indexes
from fastroc.inputs.request import Draft, Use, refuse_label_as_model, with_derivations
from fastroc.inputs.source import names_files, open_data

Names = Mapping[str, str]  # a side's columns, each with its type in one word where that is known


class JoinSides:
    """The arguments `join` and `on`. The table is read once, however many pieces of data are joined with it."""

    def __init__(self, table: object, on: str | Iterable[str] | None) -> None:
        listed = [] if on is None else list(on) if isinstance(on, Iterable) and not isinstance(on, str) else [on]
        if on is not None and not (listed and all(isinstance(name, str | int) for name in listed)):
            raise InputError(f"on names the column of ids, or lists several, but is {quoted(on)}.")
        self.on = tuple(dict.fromkeys(map(str, listed)))
        self.first_row = 0  # of the table, with which the next data's first row pairs by position
        self.join: Join | None = None  # once some data is opened
        self._given = table
        self._names: Names | None = None
        self._table: JoinTable | None = None
        self._table_uses: list[Use] = []

    def open(self, draft: Draft, data: object, encoding: str) -> tuple[Draft, Source]:
        """The draft with each use's side and derived key, and the source of the paired rows."""
        data, data_names = _described(data, draft, encoding, draft.uses if self.on else [])
        if self._table is None:
            with _in_join():
                self._given, self._names = _described(self._given, draft, encoding, [])
        table_names = self._names
        known = [*(data_names or ()), *(table_names or ())]

        def is_joined(use: Use) -> bool:
            if use.argument == "label":
                return True
            if data_names is None or _has(data_names, use.column):
                return False
            return table_names is None or _has(table_names, use.column)

        uses = [use._replace(joined=is_joined(use)) for use in with_derivations(draft.uses, lambda: known)]
        refuse_label_as_model(uses)
        ids = [Use("on", column, "id") for column in self.on]
        if not self.on:
            check_indexes({"data": data, "join": self._given})
            ids = [Use("on", column, SHARED) for column in _shared(data_names, table_names, uses)]
        data_uses, table_uses = ([*(use for use in uses if use.joined == side), *ids] for side in (False, True))
        if not data_uses:
            raise InputError("Every column in use is in join, and none in the data. Evaluate that table itself.")
        draft = draft._replace(uses=uses)
        side = draft._replace(side_of=tuple(uses))
        table = self._read_table(side._replace(uses=table_uses), encoding)
        _, source = open_data(side._replace(uses=data_uses), data, encoding, skip_rows=bool(self.on))
        source, self.join = joined_source(draft, source, table, self.first_row)
        return draft, source._replace(columns=tuple(("on", column) for column in self.on))

    def _read_table(self, draft: Draft, encoding: str) -> JoinTable:
        if self._table is None:
            name = "the joined table"
            if names_files(self._given) and len(files := paths.find_files(self._given)) == 1:  # type: ignore[arg-type]
                name = str(files[0])
            with _in_join():
                _, source = open_data(draft, self._given, encoding, skip_rows=False)
                self._table = JoinTable(source, name, by_id=bool(self.on))
            self._table_uses, self._given = draft.uses, None
        elif draft.uses != self._table_uses:
            raise InputError("These rows do not have the columns of the earlier ones, so join cannot complete them.")
        return self._table


@contextlib.contextmanager
def _in_join() -> Iterator[None]:
    """Start an error's message with "In join", since the readers call any table in memory "the data"."""
    try:
        yield
    except InputError as error:
        if isinstance(error, UnknownColumnError) and error.source == tables.DATA:
            raise InputError(f"In join: {error.problem}") from None
        raise InputError(f"In join: {error}") from None


def _described(data: object, draft: Draft, encoding: str, filters: list[Use]) -> tuple[object, Names | None]:
    """The data, which may have been opened for this, and its columns. Those of a pipe cannot be known beforehand."""
    if not names_files(data):
        data, names = tables.with_names(data)
        return data, dict.fromkeys(names, "")
    file = opening.filled_files(partitions.passing_files(paths.find_files(data), filters))[0]  # type: ignore[arg-type]
    return data, None if file.is_pipe else opening.file_columns(file, header=draft.header, encoding=encoding)


def _has(names: Names, column: str) -> bool:
    """Whether a name reaches a column or its field. Only in files may it differ in case."""
    in_files = any(names.values())
    return any(head in names for head, _ in fields.cuts(column)) or (in_files and loose(column) in map(loose, names))


def _shared(data: Names | None, table: Names | None, uses: list[Use]) -> list[str]:
    """The columns in which rows that pair by position must agree. One that has only a number has no name to share."""
    if data is None or table is None:
        raise InputError("The rows of a pipe cannot be paired by position. Name the column of ids, with on (--on).")
    labels = {loose(head) for use in uses if use.argument == "label" for head, _ in fields.cuts(use.column)}
    return [
        name
        for name in data
        if name in table
        and not (loose(name) in labels or name.isdecimal() or name.startswith("Unnamed: "))
        and {data[name], table[name]}.isdisjoint(("list", "other"))
    ]
