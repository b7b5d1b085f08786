"""The keys of slices and folds as Python values, and the search for a slice by its keys."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.inputs.categorical import Values
from fastroc.results import LostSlices, Scope, SlicingSpan


def plain_values(values: Values) -> list[Any]:
    """A list or array of keys as Python values of whatever type the column has, with None for what is missing."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] == "ns":
            values = values.astype(f"{values.dtype.kind}8[us]")  # NumPy turns nanoseconds into bare integers
        values = values.tolist()
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    return [value if value == value else None for value in values]


def spans_of(scope: Scope | LostSlices) -> tuple[SlicingSpan, ...]:
    """A scope's slicings. The folds count as one slicing."""
    if scope.slicings:
        return scope.slicings
    first_column = next(iter(scope.keys.values()))
    return (SlicingSpan(tuple(scope.keys), range(len(first_column))),)


def group_key(scope: Scope | LostSlices, group: int) -> dict[str, object]:
    """One slice's or fold's key in each column of its slicing."""
    span = next(span for span in spans_of(scope) if group in span.groups)
    return {column: plain_values(scope.keys[column][group : group + 1])[0] for column in span.columns}


class SliceIndex:
    """Finds a slice by its keys. Their columns tell the slicing."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._spans = {frozenset(span.columns): span for span in spans_of(scope)}
        self._indexes: dict[SlicingSpan, _SlicingIndex] = {}

    def find(self, where: Mapping[str, object]) -> int:
        """The position of the slice that has these keys."""
        columns = self._scope.keys
        if not isinstance(where, Mapping):
            raise InputError(f"where= is a dict of a key for each of {listing(columns)}, not {quoted(where)}.")
        for column in where:
            if column not in columns:
                raise unknown("slice column", column, columns)
        span = self._spans.get(frozenset(where))
        if span is None and len(self._spans) == 1:
            raise InputError(f"The slices are crossed, so where= needs a key for each of: {listing(columns)}.")
        if span is None:
            names = listing(span.name for span in self._spans.values())
            raise InputError(f"where= needs a key for each column of one slicing, and no other. They are: {names}.")
        if span not in self._indexes:
            self._indexes[span] = _SlicingIndex(self._scope, span)
        return self._indexes[span].find(where)


class _SlicingIndex:
    """Finds a slice of one slicing by its keys, or by their text: `7` finds `"7"`, and `"2026-03-01"` that date."""

    def __init__(self, scope: Scope, span: SlicingSpan) -> None:
        self._columns = {column: plain_values(scope.keys[column][span.part]) for column in span.columns}
        self._timed = span.timed
        comparable_columns = [map(_comparable, keys) for keys in self._columns.values()]
        self._groups = dict(zip(zip(*comparable_columns, strict=True), span.groups, strict=True))
        self._spellings: dict[str, dict[object, object]] = {}

    def find(self, where: Mapping[str, object]) -> int:
        key = tuple(self._key(column, where[column]) for column in self._columns)
        if key not in self._groups:
            raise InputError(f"No row has {quoted(dict(where))}. The slices are: {listing(self._groups)}.")
        return self._groups[key]

    def _key(self, column: str, given: object) -> object:
        """The key in this column that the user's value stands for."""
        if column not in self._spellings:
            keys = {_comparable(key): key for key in self._columns[column]}
            by_text = {_spelled(key): comparable for comparable, key in keys.items()}
            self._spellings[column] = by_text | {comparable: comparable for comparable in keys}
        spellings = self._spellings[column]
        if isinstance(given, np.generic | float):
            (given,) = plain_values(np.array([given]))
        for form in (given, _spelled(given), *(_as_times(given) if column in self._timed else ())):
            if form.__hash__ is not None and _comparable(form) in spellings:
                return spellings[_comparable(form)]
        raise unknown(f"slice whose {quoted(column)} is", given, dict.fromkeys(self._columns[column]))


def _comparable(key: object) -> object:
    """A time with a zone in UTC. In its own zone, the two hours that share their name would be equal."""
    return key.astimezone(datetime.UTC) if isinstance(key, datetime.datetime) and key.tzinfo else key


def _as_times(given: object) -> list[object]:
    """The keys that a time may stand for, however it is written: itself, and at midnight its date."""
    try:
        time = datetime.datetime.fromisoformat(str(given))
    except ValueError:
        return []
    return [time, time.date()] if time.time() == datetime.time() else [time]


def _spelled(key: object) -> str:
    return "" if key is None else str(key)
