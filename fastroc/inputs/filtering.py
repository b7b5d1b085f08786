"""Applies a filter's conditions to the rows of a batch, and to the `key=value` folders of a file."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastroc.inputs import arrow
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.comparisons import ComparableColumn, Comparison
from fastroc.inputs.conditions import Condition
from fastroc.inputs.faults import ColumnFault, Where, explain
from fastroc.inputs.roles import ColumnUse

_UNREADABLE_ADVICE = "Mend the value or leave it empty, or exclude its row with another filter."


def passing(uses: Sequence[ColumnUse], columns: Sequence[RawColumn], where: Where) -> np.ndarray:
    """A mask of the rows that meet all conditions. `columns` has a column for each use, of which some have one.

    Text that cannot be compared with a bound is an error, unless another condition excludes its row.
    """
    candidates: np.ndarray | None = None
    with_unreadable = []
    for use, column in zip(uses, columns, strict=True):
        if use.condition is None:
            continue
        try:
            compared = ComparableColumn(column)
            holds, unreadable, expected = _apply_condition(compared, use.condition)
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
        if unreadable is not None and unreadable.any():
            with_unreadable.append((use, compared, compared.by_row(unreadable), expected))
            holds = holds | unreadable  # they stay in for now, and are refused below if no other condition drops them
        candidates = compared.by_row(holds) if candidates is None else candidates & compared.by_row(holds)
    assert candidates is not None
    for use, compared, unreadable, expected in with_unreadable:
        if (wrong := unreadable & candidates).any():
            raise explain(compared.fault(int(wrong.argmax()), expected, _UNREADABLE_ADVICE), use, where)
    return candidates


def folders_pass(uses: Sequence[ColumnUse], partition: Mapping[str, str | None], file: str) -> bool:
    """Whether a file's `key=value` folders meet the conditions on their keys."""
    tested = [use for use in uses if use.condition and use.column in partition]
    texts = [(partition[use.column] or "").strip() for use in tested]
    first = np.zeros(1, np.uint8)
    cells = [Categorical(first, arrow.take(arrow.from_texts([text]), first, np.array([not text]))) for text in texts]
    return not tested or bool(passing(tested, cells, lambda _: f"a folder of {file}")[0])


def take(column: RawColumn, rows: np.ndarray) -> RawColumn:
    """The rows at these rising indexes, in the same form as the column."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, Categorical):
        return column.take(rows)
    chunks = arrow.chunks_of(column)
    return arrow.take(chunks[0], rows) if len(chunks) == 1 else _take_from_chunks(chunks, rows)


def _take_from_chunks(chunks: Sequence[arrow.Column], rows: np.ndarray) -> arrow.Column:
    """The rows at these rising indexes, from chunks with different dictionaries, which each keep theirs."""
    starts = np.cumsum([0, *map(len, chunks)])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    taken = [arrow.take(chunk, part - start) for chunk, part, start in zip(chunks, parts, starts[:-1], strict=True)]
    return pa.chunked_array(taken)


def _apply_condition(compared: ComparableColumn, condition: Condition) -> Comparison:
    if condition.is_bound:
        return compared.bounded(condition.operator, condition.values[0])
    equal = np.zeros(len(compared.values), bool)
    for value in condition.values:
        equal |= compared.equals(value)
    if condition.operator == "=":
        return Comparison(equal & compared.present)
    return Comparison(~equal & compared.present_when_compared_with(condition.values[0]))
