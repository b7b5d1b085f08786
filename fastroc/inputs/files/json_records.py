"""JSON objects, turned into the columns of a batch."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fastroc.errors import InputError
from fastroc.inputs import arrow, arrow_keys, fields
from fastroc.inputs.batch import Batch
from fastroc.inputs.checking import check
from fastroc.inputs.faults import ColumnFault, Where, explain
from fastroc.inputs.files import cells, number_text
from fastroc.inputs.files.file import File
from fastroc.inputs.files.partitions import columns_by_use
from fastroc.inputs.request import Request
from fastroc.inputs.roles import CLASS_ROLES, NUMBER_ROLES, ColumnUse

Record = dict[str, object]


def column_kinds(records: Sequence[Record]) -> dict[str, str]:
    """Each key and nested key of some objects, and its type."""
    words = {}
    for name in fields.record_paths(records):
        try:
            words[name] = arrow.type_kind(_column(records, name, from_text=False).type)
        except ColumnFault:
            words[name] = "other"
    return words


def to_table(request: Request, records: Sequence[Record], names: list[str], where: Where) -> pa.Table:
    """These keys and dotted paths of some objects, with a null where an object lacks one."""
    columns = {}
    for use in request.uses:
        try:
            if use.column in names and use.column not in columns:
                columns[use.column] = _column(records, use.column, from_text=_text_is_parsed(request, use))
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
    return pa.table(columns)


def to_batch(request: Request, file: File, table: pa.Table, where: Where) -> Batch:
    """The checked batch of a table from `to_table`. Its numbers may still be text, as BigQuery writes them."""
    columns = columns_by_use(request, file, table)
    for place, use in enumerate(request.uses):
        if use.column in table.column_names and _text_is_parsed(request, use):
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
    """The checked batch of some objects.

    An object that fails the filter may hold anything. So after an error, those are emptied and the rest is tried again.
    """
    try:
        return to_batch(request, file, to_table(request, records, names, where), where)
    except InputError:
        if not any(use.condition and use.column in names for use in request.uses):
            raise
    from fastroc.inputs.filtering import passing

    filters = request.filter_columns_only
    kept = passing(filters.uses, columns_by_use(filters, file, to_table(filters, records, names, where)), where)
    ids = {key for use in request.uses if use.role == "on" for key, _ in fields.path_splits(use.column)}
    emptied = [
        record if passes else {key: record[key] for key in ids & record.keys()}  # a failing row still has its partner
        for record, passes in zip(records, kept, strict=True)
    ]
    return to_batch(request, file, to_table(request, emptied, names, where), where)


def _text_is_parsed(request: Request, use: ColumnUse) -> bool:
    """Whether text in this column is read as the cells of a text file are."""
    return use.role in NUMBER_ROLES or (use.role in CLASS_ROLES and request.layout.from_text)


def _column(records: Sequence[Record], name: str, *, from_text: bool) -> arrow.Column:
    """The values at a key or dotted path. With `from_text`, text among numbers makes them all text, to be parsed."""
    values = fields.values_at(records, name)
    kinds = set(map(type, values))
    if bool in kinds and kinds & {int, float}:
        raise ColumnFault("holds both numbers and true or false", "Give it one of them throughout.")
    if from_text and str in kinds:  # such as "NaN" among numbers
        values = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return arrow_keys.from_objects(np.fromiter(values, object, len(values)))
