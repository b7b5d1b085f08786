"""The period or the bin of each row of a column."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

from fastroc.inputs import arrow, hashing, times
from fastroc.inputs.categorical import Categorical, Values, code_integers, code_type
from fastroc.inputs.derivations import Derivation, Edges, Period
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.operands import Operand, RawColumn


def derive(column: RawColumn, derivation: Derivation) -> Categorical:
    """Each row's key, which is null where its value is missing."""
    operand = Operand(column)
    if operand.values.null_count == len(operand.values):
        keys = hashing.code(pa.nulls(len(operand.values)))
    else:
        keys = _periods(operand, derivation) if isinstance(derivation, Period) else _bins(operand, derivation)
    return keys if operand.codes is None else Categorical(operand.codes, operand.values).map_values(keys)


def shown(keys: Values, derivation: Derivation | None) -> Values:
    """Keys as a report has them: bins by their labels, and any other as they are."""
    if not isinstance(derivation, Edges):
        return keys
    numbers = arrow.from_numpy(keys) if isinstance(keys, np.ndarray) else keys.cast(pa.int64())
    return arrow.from_texts(derivation.labels).take(numbers)


def _periods(operand: Operand, period: Period) -> Categorical:
    if operand.is_text:
        _refuse(operand, operand.not_times, "an ISO date or time", "Write times as 2026-11-02 or 2026-11-02T09:30:00.")
    elif not times.is_time(operand.values.type):
        raise ColumnFault(
            f"holds values of type {operand.values.type}, which have no {period}",
            "Convert it to dates, timestamps or ISO text. Numbers can be binned, as in amount:10:100.",
        )
    return times.periods(operand.times, period)


def _bins(operand: Operand, edges: Edges) -> Categorical:
    if operand.is_text:
        _refuse(operand, operand.not_numbers, "a number", "Bins are for numbers, written as in 0.75 or 1e-3.")
    elif not operand.is_numeric:
        raise ColumnFault(
            f"holds values of type {operand.values.type}, which cannot be binned",
            "Bins are for numbers. Times have periods, as in ts:day.",
        )
    absent = len(edges.texts) + 1  # past the last bin
    numbers: np.ndarray = np.zeros(len(operand.values), code_type(absent + 1))
    for edge in edges.texts:
        numbers += operand.compare_number(">=", Decimal(edge))
    numbers[~operand.filled] = absent
    coded = code_integers(numbers)
    return Categorical(coded.codes, arrow.as_values(arrow.from_numpy(coded.values, coded.values == absent)))


def _refuse(operand: Operand, wrong: np.ndarray, expected: str, remedy: str) -> None:
    if wrong.any():
        raise operand.fault(int(operand.by_row(wrong).argmax()), expected, remedy)
