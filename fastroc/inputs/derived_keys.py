"""Computes derived keys: the period that each row's time falls in, or the bin that its number falls in."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

from fastroc.inputs import arrow, arrow_keys, times
from fastroc.inputs.categorical import Categorical, Values, code_integers, code_type
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.comparisons import ComparableColumn
from fastroc.inputs.derivations import Derivation, Edges, Period
from fastroc.inputs.faults import ColumnFault


def derive(column: RawColumn, derivation: Derivation) -> Categorical:
    """Each row's key, which is null where its value is missing."""
    compared = ComparableColumn(column)
    if compared.values.null_count == len(compared.values):
        keys = arrow_keys.code_any(pa.nulls(len(compared.values)))
    else:
        keys = _periods(compared, derivation) if isinstance(derivation, Period) else _bins(compared, derivation)
    return keys if compared.codes is None else Categorical(compared.codes, compared.values).map_values(keys)


def shown(keys: Values, derivation: Derivation | None) -> Values:
    """Keys as a report shows them. The numbers of bins become labels such as `[10, 100)`."""
    if not isinstance(derivation, Edges):
        return keys
    numbers = arrow.from_numpy(keys) if isinstance(keys, np.ndarray) else keys.cast(pa.int64())
    return arrow.from_texts(derivation.labels).take(numbers)


def _periods(compared: ComparableColumn, period: Period) -> Categorical:
    if compared.is_text:
        _refuse(
            compared, compared.not_times, "an ISO date or time", "Write times as 2026-11-02 or 2026-11-02T09:30:00."
        )
    elif not times.is_time(compared.values.type):
        raise ColumnFault(
            f"holds values of type {compared.values.type}, which have no {period}",
            "Convert it to dates, timestamps or ISO text. Numbers can be binned, as in amount:10:100.",
        )
    return times.periods(compared.times, period)


def _bins(compared: ComparableColumn, edges: Edges) -> Categorical:
    if compared.is_text:
        _refuse(compared, compared.not_numbers, "a number", "Bins are for numbers, written as in 0.75 or 1e-3.")
    elif not compared.is_numeric:
        raise ColumnFault(
            f"holds values of type {compared.values.type}, which cannot be binned",
            "Bins are for numbers. Times have periods, as in ts:day.",
        )
    absent = len(edges.texts) + 1  # past the last bin
    numbers: np.ndarray = np.zeros(len(compared.values), code_type(absent + 1))
    for edge in edges.texts:
        numbers += compared.compare_number(">=", Decimal(edge))
    numbers[~compared.filled] = absent
    coded = code_integers(numbers)
    return Categorical(coded.codes, arrow.as_values(arrow.from_numpy(coded.values, coded.values == absent)))


def _refuse(compared: ComparableColumn, wrong: np.ndarray, expected: str, remedy: str) -> None:
    """Raise a fault for the first row whose value is marked as `wrong`, if there is one."""
    if wrong.any():
        raise compared.fault(int(compared.by_row(wrong).argmax()), expected, remedy)
