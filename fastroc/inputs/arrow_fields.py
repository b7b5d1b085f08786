"""The fields inside Arrow's structs, lists and maps, as columns of their own."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow
from fastroc.inputs.arrow_extensions import period_texts
from fastroc.inputs.fields import list_index, locate, path_splits, unique_names

Table = TypeVar("Table", pa.Table, pa.RecordBatch)


def listed_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    """The type of each column and of each field inside its structs, by the names that reach them: `judge.p`."""

    def paths(name: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
        yield name, kind
        for field in kind if _is_record(kind) else ():
            yield from paths(f"{name}.{field.name}", field.type)

    columns = dict(zip(unique_names(schema.names), schema.types, strict=True))
    return {path: inner for name, kind in columns.items() for path, inner in paths(name, kind)} | columns


def field_types(schema: pa.Schema, wanted: Iterable[str], where: str) -> dict[str, pa.DataType]:
    """The type of each wanted column or nested field. A name that the schema does not have is left out."""
    types, known = {}, schema.names
    for name in wanted:
        if field := locate(name, known, where):
            kind = schema.field(field.column).type
            if not field.path:
                types[name] = kind
            elif (empty := _follow_path(pa.nulls(0, kind), field.path)) is not None:
                types[name] = empty.type
    return types


def with_fields(table: Table, wanted: Iterable[str], where: str) -> Table:
    """The table, with one more column for each wanted name that is a position or the path of a nested field.

    A wanted column of pandas' periods is replaced by its text. `where` names the table in messages.
    """
    schema = table.schema
    for name in wanted:
        field = None if schema.get_field_index(name) >= 0 else locate(name, schema.names, where)
        if field and (column := field_of(table.column(field.column), field.path)) is not None:
            table = table.append_column(name, column)
        elif (place := schema.get_field_index(name)) >= 0 and _holds_periods(schema.field(place)):
            table = table.set_column(place, name, column_at(table, place))
    return table


def column_at(table: Table, place: int) -> arrow.Column:
    """A table's column, with pandas' periods as text."""
    field, column = table.schema.field(place), table.column(place)
    if _holds_periods(field):
        return period_texts(arrow.chunks_of(column)[0], field.metadata[b"ARROW:extension:metadata"])
    return column


def _holds_periods(field: pa.Field) -> bool:
    """Whether a column holds pandas' periods. Until pandas is imported, only the field's metadata shows it."""
    return field.type == pa.int64() and (field.metadata or {}).get(b"ARROW:extension:name") == arrow.PERIOD.encode()


def field_of(column: arrow.Column, path: str) -> arrow.Column | None:
    """The field at a dotted path, with nulls where a row lacks it. None if the column's type has no such field."""
    if not path:
        return column
    column.validate(full=True)  # its offsets are about to be followed
    chunks = [_follow_path(chunk, path) for chunk in arrow.chunks_of(column)]
    return None if chunks[0] is None else arrow.joined(chunks)


def _is_record(kind: pa.DataType) -> bool:
    """Whether this is a struct whose fields can be named.

    A Spark vector is not: in its sparse form, `values.0` need not be the probability of class 0.
    """
    return pa.types.is_struct(kind) and arrow.type_kind(kind) != "list"


def _follow_path(array: pa.Array, path: str) -> pa.Array | None:
    """The values at a dotted path inside structs, maps and lists. None if the array's type has no such path."""
    if not path:
        return array
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    kind = array.type
    for head, rest in path_splits(path):
        inner = None
        if _is_record(kind) and (place := kind.get_field_index(head)) >= 0:
            inner = _follow_path(array.flatten()[place], rest)
        elif pa.types.is_map(kind):
            if arrow.is_text(kind.key_type) and not (pa.types.is_nested(kind.item_type) and "." in head):
                inner = _follow_path(
                    pc.map_lookup(array, arrow.from_texts([head]).cast(kind.key_type)[0], "last"), rest
                )
        elif arrow.is_list(kind) and (index := list_index(head)) is not None:
            inner = _list_item(array, index, rest)
        if inner is not None:
            return inner
    return None


def _list_item(lists: pa.Array, index: int, path: str) -> pa.Array | None:
    """The field at `path` of each list's item at `index`."""
    items = _follow_path(lists.flatten(), path)
    lengths = arrow.list_lengths(lists)
    return None if items is None else arrow.take(items, np.cumsum(lengths) - lengths + index, lengths <= index)
