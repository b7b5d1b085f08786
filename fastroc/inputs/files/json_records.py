"""JSON objects, turned into the columns of a batch."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fastroc.errors import InputError
from fastroc.inputs import arrow, fields, hashing
from fastroc.inputs.batch import Batch
from fastroc.inputs.checking import Where, check, explain
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files import cells, number_text
from fastroc.inputs.files.file import File
from fastroc.inputs.files.partitions import table_columns
from fastroc.inputs.request import CLASS_ROLES, NUMBER_ROLES, Request, Use

Record = dict[str, object]


def describe(records: Sequence[Record]) -> dict[str, str]:
    """Each key and nested key of some objects, and its type."""
    words = {}
    for name in fields.record_paths(records):
        try:
            words[name] = arrow.word_for(_column(records, name, spelled=False).type)
        except ColumnFault:
            words[name] = "other"
    return words


def to_table(request: Request, records: Sequence[Record], names: list[str], where: Where) -> pa.Table:
    """These keys and dotted paths of some objects, with a null where an object lacks one."""
    columns = {}
    for use in request.uses:
        try:
            if use.column in names and use.column not in columns:
                columns[use.column] = _column(records, use.column, spelled=_is_spelled(request, use))
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
    return pa.table(columns)


def to_batch(request: Request, file: File, table: pa.Table, where: Where) -> Batch:
    """The checked batch of such a table, in which numbers may still be text, as BigQuery writes them."""
    columns = table_columns(request, file, table)
    for place, use in enumerate(request.uses):
        if use.column in table.column_names and _is_spelled(request, use):
            (column,) = arrow.chunks_of(table[use.column])
            try:
                if arrow.is_text(column.type):
                    columns[place] = cells.read_cells(request, use, column)
                elif pa.types.is_list(column.type) and arrow.is_text(column.type.value_type):
                    columns[place] = number_text.read_lists(column, column)
            except ColumnFault as fault:
                raise explain(fault, use, where) from None
    return check(request, columns, where)


def load_records(request: Request, file: File, records: Sequence[Record], names: list[str], where: Where) -> Batch:
    """The checked batch of some objects. No fault is found in those that fail the filter."""
    try:
        return to_batch(request, file, to_table(request, records, names, where), where)
    except InputError:
        if not any(use.condition and use.column in names for use in request.uses):
            raise
    from fastroc.inputs.filtering import passing

    filters = request.only_filters
    kept = passing(filters.uses, table_columns(filters, file, to_table(filters, records, names, where)), where)
    ids = {key for use in request.uses if use.role == "on" for key, _ in fields.cuts(use.column)}
    emptied = [
        record if passes else {key: record[key] for key in ids & record.keys()}  # a failing row still has its partner
        for record, passes in zip(records, kept, strict=True)
    ]
    return to_batch(request, file, to_table(request, emptied, names, where), where)


def _is_spelled(request: Request, use: Use) -> bool:
    """Whether text in this column is read as the cells of a text file are."""
    return use.role in NUMBER_ROLES or (use.role in CLASS_ROLES and request.layout.from_text)


def _column(records: Sequence[Record], name: str, *, spelled: bool) -> arrow.Column:
    values = fields.values_at(records, name)
    kinds = set(map(type, values))
    if bool in kinds and kinds & {int, float}:
        raise ColumnFault("holds both numbers and true or false", "Give it one of them throughout.")
    if spelled and str in kinds:  # such as "NaN" among numbers
        values = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return hashing.from_objects(np.fromiter(values, object, len(values)))
