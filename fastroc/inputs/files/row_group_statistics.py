"""Skips the row groups of Parquet files whose least and greatest values show that no row passes the filter."""

import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.inputs import arrow, times
from fastroc.inputs.batch import Fragment
from fastroc.inputs.comparisons import ComparableColumn
from fastroc.inputs.conditions import Condition
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.file import File
from fastroc.inputs.files.parquet import RowGroups
from fastroc.inputs.files.parquet_reader import ParquetReader

# The types whose statistics hold their values unchanged and in order, and how Parquet must store each for that.
_STORED_AS = {
    **dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.date32()), "INT32"),
    pa.int64(): "INT64",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
}
_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def fragments_that_may_pass(fragments: Sequence[Fragment], conditions: Sequence[Condition]) -> Iterator[Fragment]:
    """The fragments, without the Parquet row groups whose statistics show that no row meets the conditions."""
    conditions = [condition for condition in conditions if condition.operator != "!="]
    for file, of_file in itertools.groupby(fragments, lambda one: one.file if isinstance(one, RowGroups) else None):
        parts = list(of_file)
        runs = [part for part in parts if isinstance(part, RowGroups)]
        stored = [condition for condition in conditions if file and condition.column not in file.partition]
        if file is None or not stored:
            yield from parts
        else:
            possible = _possible_groups(file, stored)
            yield from (part for run in runs for part in run.only(possible))


def _possible_groups(file: File, conditions: Sequence[Condition]) -> np.ndarray:
    with file.open() as stream:
        reader = ParquetReader(file, stream)
        possible = np.ones(reader.metadata.num_row_groups, bool)
        for condition in conditions:
            if extremes := _extremes(reader.metadata, condition.column, reader.schema):
                least, greatest = map(ComparableColumn, extremes)
                try:
                    possible &= _may_hold(condition, least, greatest) | ~least.present | ~greatest.present
                except ColumnFault:  # the value does not suit the column, which reading a row will say
                    return np.ones_like(possible)
    return possible


def _may_hold(condition: Condition, least: ComparableColumn, greatest: ComparableColumn) -> np.ndarray:
    """Which row groups may have a row that meets the condition, given each one's least and greatest value."""
    if condition.is_bound:
        end = least if condition.operator in ("<", "<=") else greatest
        return end.bounded(condition.operator, condition.values[0]).holds
    within = [least.bounded("<=", value).holds & greatest.bounded(">=", value).holds for value in condition.values]
    return np.logical_or.reduce(within)


def _extremes(metadata: pq.FileMetaData, name: str, schema: pa.Schema) -> tuple[pa.Array, pa.Array] | None:
    """A column's least and greatest value in each row group, null where unknown. None if its type is not trusted."""
    places = [place for place in range(metadata.num_columns) if metadata.schema.column(place).path == name]
    if len(places) != 1 or name not in schema.names:
        return None
    column, kind = metadata.schema.column(places[0]), schema.field(name).type
    if pa.types.is_timestamp(kind):
        # In a zone whose clocks are set back, the last instant need not show the latest time.
        unit = json.loads(column.logical_type.to_json()).get("timeUnit")
        trusted = kind.tz in (None, "UTC") and unit is not None and unit == _UNITS.get(kind.unit)
    else:
        trusted = _STORED_AS.get(kind) == column.physical_type
    if not trusted:
        return None
    groups = [metadata.row_group(group).column(places[0]).statistics for group in range(metadata.num_row_groups)]
    known = np.array([group is not None and group.has_min_max for group in groups], bool)
    dtype = np.dtype(f"i{kind.byte_width}") if times.is_time(kind) else arrow.numpy_type(kind)
    ends = np.zeros((2, len(groups)), dtype)
    for group in np.flatnonzero(known).tolist():
        ends[:, group] = groups[group].min_raw, groups[group].max_raw
    least, greatest = (arrow.from_numpy(end, ~known).view(kind) for end in ends)
    return least, greatest
