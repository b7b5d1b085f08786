"""Which rows pass a filter, and which files it rules out by their folders."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastroc.inputs import arrow
from fastroc.inputs.categorical import Categorical
from fastroc.inputs.conditions import Condition
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.operands import Operand, Outcome, RawColumn
from fastroc.inputs.request import Use, Where, explain

_UNREADABLE = "Mend the value or leave it empty, or exclude its row with another filter."


def passing(uses: Sequence[Use], columns: Sequence[RawColumn], where: Where) -> np.ndarray:
    """Which rows meet the conditions of all the uses that have one. `columns` has a column for each use.

    Text that cannot be compared with a bound is an error, unless another condition excludes its row.
    """
    candidates: np.ndarray | None = None
    doubts = []
    for use, column in zip(uses, columns, strict=True):
        if use.condition is None:
            continue
        try:
            operand = Operand(column)
            holds, unreadable, expected = _test(operand, use.condition)
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
        if unreadable is not None and unreadable.any():
            doubts.append((use, operand, operand.by_row(unreadable), expected))
            holds = holds | unreadable
        candidates = operand.by_row(holds) if candidates is None else candidates & operand.by_row(holds)
    assert candidates is not None
    for use, operand, unreadable, expected in doubts:
        if (wrong := unreadable & candidates).any():
            raise explain(operand.fault(int(wrong.argmax()), expected, _UNREADABLE), use, where)
    return candidates


def folders_pass(uses: Sequence[Use], partition: Mapping[str, str | None], file: str) -> bool:
    """Whether a file's `key=value` folders meet the conditions on their keys."""
    tested = [use for use in uses if use.condition and use.column in partition]
    texts = [(partition[use.column] or "").strip() for use in tested]
    first = np.zeros(1, np.uint8)
    cells = [Categorical(first, arrow.take(arrow.from_texts([text]), first, np.array([not text]))) for text in texts]
    return not tested or bool(passing(tested, cells, lambda _: f"a folder of {file}")[0])


def take(column: RawColumn, rows: np.ndarray) -> RawColumn:
    """These rows of a column, in its own form."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, Categorical):
        return column.take(rows)
    chunks = arrow.chunks_of(column)
    return arrow.take(chunks[0], rows) if len(chunks) == 1 else _take_from_chunks(chunks, rows)


def _take_from_chunks(chunks: Sequence[arrow.Column], rows: np.ndarray) -> arrow.Column:
    """Each chunk keeps its own dictionary."""
    starts = np.cumsum([0, *map(len, chunks)])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return pa.chunked_array([arrow.take(*pair) for pair in zip(chunks, map(np.subtract, parts, starts), strict=True)])


def _test(operand: Operand, condition: Condition) -> Outcome:
    if condition.is_bound:
        return operand.bounded(condition.operator, condition.values[0])
    equal = np.zeros(len(operand.values), bool)
    for value in condition.values:
        equal |= operand.equals(value)
    if condition.operator == "=":
        return Outcome(equal & operand.present)
    return Outcome(~equal & operand.present_beside(condition.values[0]))
