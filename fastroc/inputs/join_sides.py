"""Which columns of a join come from the data, and which from the table that `join` names."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from fastroc.errors import InputError, UnknownColumnError, quoted
from fastroc.inputs import fields
from fastroc.inputs.files import opening, partitions, paths
from fastroc.inputs.files.header import normalized_name
from fastroc.inputs.fragments import Source
from fastroc.inputs.join import Join, joined_source
from fastroc.inputs.join_table import SHARED, JoinTable
from fastroc.inputs.memory import tables
from fastroc.inputs.memory.arrays import check_indexes
from fastroc.inputs.request import refuse_label_as_model, with_derivations
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import ColumnUse
from fastroc.inputs.source import names_files, open_data

ColumnKinds = Mapping[str, str]  # a side's columns, each with its type in one word where that is known


class JoinSides:
    """The arguments `join` and `on`. The table is read once, however often `open` is called with more data."""

    def __init__(self, table: object, on: str | Iterable[str] | None) -> None:
        listed: list[object] = []
        if isinstance(on, Iterable) and not isinstance(on, str):
            listed = list(on)
        elif on is not None:
            listed = [on]
        if on is not None and not (listed and all(isinstance(name, str | int) for name in listed)):
            raise InputError(f"on names the column of ids, or lists several, but is {quoted(on)}.")
        self.on = tuple(dict.fromkeys(map(str, listed)))
        self.first_row = 0  # by position: the row of the table that pairs with the first row of the next data
        self.join: Join | None = None  # once some data is opened
        self._given = table
        self._names: ColumnKinds | None = None
        self._table: JoinTable | None = None
        self._table_uses: list[ColumnUse] = []

    def open(self, builder: RequestBuilder, data: object, encoding: str) -> tuple[RequestBuilder, Source]:
        """Open `data` joined with the table, in place of `source.open_data`.

        The label comes from the table, and so does any column that the data lacks. Returns the builder, whose uses now
        have their sides and derived keys, and the source of the paired rows.
        """
        data, data_names = _with_column_names(data, builder, encoding, builder.uses if self.on else [])
        if self._table is None:
            with _in_join():
                self._given, self._names = _with_column_names(self._given, builder, encoding, [])
        table_names = self._names
        known = [*(data_names or ()), *(table_names or ())]

        def is_joined(use: ColumnUse) -> bool:
            if use.argument == "label":
                return True
            if data_names is None or _has_column(data_names, use.column):
                return False
            return table_names is None or _has_column(table_names, use.column)

        uses = [use._replace(joined=is_joined(use)) for use in with_derivations(builder.uses, lambda: known)]
        refuse_label_as_model(uses)
        ids = [ColumnUse("on", column, "id") for column in self.on]
        if not self.on:
            check_indexes({"data": data, "join": self._given})
            ids = [ColumnUse("on", column, SHARED) for column in _shared_columns(data_names, table_names, uses)]
        data_uses = [use for use in uses if not use.joined] + ids
        table_uses = [use for use in uses if use.joined] + ids
        if not data_uses:
            raise InputError("Every column in use is in join, and none in the data. Evaluate that table itself.")
        builder = builder._replace(uses=uses)
        side = builder._replace(all_join_uses=tuple(uses))
        table = self._read_table(side._replace(uses=table_uses), encoding)
        _, source = open_data(side._replace(uses=data_uses), data, encoding, skip_rows=bool(self.on))
        source, self.join = joined_source(builder, source, table, self.first_row)
        return builder, source._replace(columns=tuple(("on", column) for column in self.on))

    def _read_table(self, builder: RequestBuilder, encoding: str) -> JoinTable:
        if self._table is None:
            name = "the joined table"
            if names_files(self._given) and len(files := paths.find_files(self._given)) == 1:
                name = str(files[0])
            with _in_join():
                _, source = open_data(builder, self._given, encoding, skip_rows=False)
                self._table = JoinTable(source, name, by_id=bool(self.on))
            self._table_uses, self._given = builder.uses, None
        elif builder.uses != self._table_uses:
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


def _with_column_names(
    data: object, builder: RequestBuilder, encoding: str, filters: list[ColumnUse]
) -> tuple[object, ColumnKinds | None]:
    """The data and its columns, which are None for a pipe. The data is returned since a stream is opened for this."""
    if not names_files(data):
        data, names = tables.open_with_names(data)
        return data, dict.fromkeys(names, "")
    file = opening.nonblank_files(partitions.passing_files(paths.find_files(data), filters))[0]
    return data, None if file.is_pipe else opening.file_columns(file, header=builder.header, encoding=encoding)


def _has_column(names: ColumnKinds, column: str) -> bool:
    """Whether a side has this column, or the column that this dotted path starts with. Files may differ in case."""
    in_files = any(names.values())  # only the columns of files come with their types
    return any(head in names for head, _ in fields.path_splits(column)) or (
        in_files and normalized_name(column) in map(normalized_name, names)
    )


def _shared_columns(data: ColumnKinds | None, table: ColumnKinds | None, uses: list[ColumnUse]) -> list[str]:
    """The columns that both sides have, in which rows that pair by position must agree.

    Labels and lists are not compared, nor are columns that only have a number for a name.
    """
    if data is None or table is None:
        raise InputError("The rows of a pipe cannot be paired by position. Name the column of ids, with on (--on).")
    labels = {
        normalized_name(head) for use in uses if use.argument == "label" for head, _ in fields.path_splits(use.column)
    }
    return [
        name
        for name in data
        if name in table
        and not (normalized_name(name) in labels or name.isdecimal() or name.startswith("Unnamed: "))
        and {data[name], table[name]}.isdisjoint(("list", "other"))
    ]
