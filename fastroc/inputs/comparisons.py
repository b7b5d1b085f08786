"""Compares a column with values that a user typed, for filters, bins and periods."""

import functools
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import listing, quoted
from fastroc.inputs import arrow, arrow_keys, keys, times
from fastroc.inputs.categorical import Categorical, recode
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.conditions import NUMBER, as_number
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.cells import MISSING_IDS
from fastroc.inputs.numbers import EXACT
from fastroc.inputs.times import Times

_OPERATORS: dict[str, Callable] = {
    "=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge
}  # fmt: skip
_BOOLS = {"true": Decimal(1), "false": Decimal(0)}
_BARE_EXPONENT = r"^\d+[eE]\d+$"  # 2E1 is a code, and does not equal 20
_CODE = re.compile(rf"0\d|{_BARE_EXPONENT}")  # and a filter for 007 does not mean 7
_DECIMAL_COMMA = r"^([+-]?(?:\d+,(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d{3}))$"  # 1,234 might be thousands
_ISO_TIME = "an ISO date or time, such as 2026-11-02 or 2026-11-02T09:30"


class Comparison(NamedTuple):
    """The result of testing a column's values against a condition, as masks of those values."""

    holds: np.ndarray
    unreadable: np.ndarray | None = None  # the texts that cannot be compared with its bound
    expected: str = ""  # what those should have been


class ComparableColumn:
    """One batch of a column, which can be compared with the text of a number, a bool, a time or a word.

    Numbers and times are compared row by row. Any other column is coded first, and each distinct value is compared
    once. So the methods return a mask of `values`, and `by_row` turns that into a mask of rows.
    """

    def __init__(self, column: RawColumn) -> None:
        keys.check_single_values(column)
        # Only the cells of text files and the names of folders come coded. Their text may stand for any type.
        self._from_text = isinstance(column, Categorical)
        self._grades: list[object] | None = None
        self.codes: np.ndarray | None = None
        if arrow.is_ordered(column):
            self._grades = arrow.chunks_of(column)[0].dictionary.to_pylist()
        values = _numbers_or_times(column)
        if values is None:
            self.codes, values = keys.code_column(column)
        self.values: pa.Array = arrow.from_values(values)
        self.is_text = self.values.type == arrow.TEXT
        self.is_numeric = arrow.type_kind(self.values.type) in ("bool", "integer", "number")

    def by_row(self, flags: np.ndarray) -> np.ndarray:
        """A mask of `values`, as a mask of rows."""
        return flags if self.codes is None else recode(self.codes, flags, 2).view(bool)

    def fault(self, row: int, expected: str, remedy: str) -> ColumnFault:
        """The fault of a row whose value is not what was expected."""
        value = self.values[row if self.codes is None else int(self.codes[row])].as_py()
        return ColumnFault(f"holds {quoted(value)}, which is not {expected}", remedy, row)

    @functools.cached_property
    def present(self) -> np.ndarray:
        """Which values are neither null nor NaN."""
        missing = arrow.nulls(self.values)
        present = np.ones(len(self.values), bool) if missing is None else ~missing
        return present & ~np.isnan(self._numbers) if pa.types.is_floating(self.values.type) else present

    @functools.cached_property
    def filled(self) -> np.ndarray:
        """Which values are present where numbers or times are expected. There, text such as `NA` is missing too."""
        if not self.is_text:
            return self.present
        return self.present & (arrow.index_in(self._lowered, arrow.from_texts(MISSING_IDS)) < 0)

    @functools.cached_property
    def not_numbers(self) -> np.ndarray:
        """Which values are text that is neither missing nor a number."""
        return self.filled & np.isnan(self._numbers) if self.is_text else np.zeros(len(self.values), bool)

    @functools.cached_property
    def not_times(self) -> np.ndarray:
        """Which values are neither missing nor a date or time."""
        return np.zeros(len(self.values), bool) if self.times.present is None else self.filled & ~self.times.present

    @functools.cached_property
    def times(self) -> Times:
        """The values as points in time. The column must hold text, dates or timestamps."""
        return times.of_texts(self.values) if self.is_text else times.of_array(self.values)

    def equals(self, value: str) -> np.ndarray:
        """Which values equal this one. The cells of a text file may spell a number, a bool or a time in another way."""
        if not self.is_text:
            return self._compare_typed("=", value)
        equal = self._compare_text("=", value)
        if not self._from_text or _CODE.match(value):
            return equal
        if (number := _as_number_or_bool(value)) is not None:
            as_bools = [self._equals_word(word) for word, meant in _BOOLS.items() if meant == number]
            codes = arrow.matches(self.values, _BARE_EXPONENT)
            return np.logical_or.reduce([equal, self.compare_number("=", number) & ~codes, *as_bools])
        return equal if _as_time(value) is None else equal | self._compare_time("=", value)

    def present_when_compared_with(self, value: str) -> np.ndarray:
        """Which values are not missing.

        A cell `NA` is missing if `value` is a number or time, and else it is a word.
        """
        typed = _as_number_or_bool(value) is not None or _as_time(value) is not None
        return self.filled if self._from_text and typed else self.present

    def bounded(self, sign: str, bound: str) -> Comparison:
        """Which values meet an inequality. Text is compared as numbers or as times if `bound` is one, else as text."""
        if self._grades is not None:
            return Comparison(self._compare_grade(sign, bound))
        if not self.is_text:
            return Comparison(self._compare_typed(sign, bound) & self.present)
        if (number := as_number(bound)) is not None:
            return Comparison(self.compare_number(sign, number), self.not_numbers, "a number")
        if _as_time(bound) is not None:
            return Comparison(self._compare_time(sign, bound), self.not_times, "an ISO date or time")
        if self._from_text and re.match(r"\d{4}-\d\d-\d", bound):
            raise _mismatch("text", bound, _ISO_TIME)
        if self._from_text and self.filled.any() and not (self.not_numbers.any() and self.not_times.any()):
            raise _mismatch("times" if self.not_numbers.any() else "numbers", bound, "one of that kind")
        return Comparison(self._compare_text(sign, bound))

    def compare_number(self, sign: str, number: Decimal) -> np.ndarray:
        """Which values stand in the relation `sign` to a number.

        For a column of floats the number is first rounded to their type, so that float32's 0.7 meets `>=0.7`.
        """
        numbers = self._numbers
        if numbers.dtype.kind != "f":
            return _compare_integers(numbers, sign, number)
        with np.errstate(over="ignore"):
            rounded = numbers.dtype.type(float(number))
        holds: np.ndarray = _OPERATORS[sign](numbers, rounded)
        if pa.types.is_decimal(self.values.type) or (self.is_text and abs(number) >= EXACT):
            for place in np.flatnonzero(numbers == rounded).tolist():  # these may have more digits than a float
                exact = Decimal(str(self.values[place].as_py()).strip().replace(",", "."))
                holds[place] = _OPERATORS[sign](exact, number)
        return holds

    @functools.cached_property
    def _lowered(self) -> pa.Array:
        return pc.ascii_lower(pc.utf8_trim_whitespace(self.values))

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        """The values as a NumPy array. Decimals and text become floats, with NaN for what is not a number."""
        if arrow.numpy_type(self.values.type) is not None:
            numbers = arrow.to_numpy(self.values)
            return numbers.view(np.uint8) if numbers.dtype == bool else numbers
        try:
            floats = self.values.cast(arrow.TEXT).cast(pa.float64())
        except pa.ArrowInvalid:
            texts = self._lowered
            commas = arrow.matches(texts, _DECIMAL_COMMA)
            others = ~(commas | arrow.matches(texts, f"^{NUMBER}$"))
            floats = pc.replace_substring(arrow.with_nulls(texts, others), ",", ".").cast(pa.float64())
        missing = arrow.nulls(floats)
        return arrow.to_numpy(floats) if missing is None else np.where(missing, np.nan, arrow.to_numpy(floats))

    def _equals_word(self, word: str) -> np.ndarray:
        return arrow.index_in(self._lowered, arrow.from_texts([word])) == 0

    def _compare_typed(self, sign: str, value: str) -> np.ndarray:
        """Compare a column of numbers, bools or times with a value, which must be of that kind."""
        kind = self.values.type
        if self.is_numeric:
            if (number := _as_number_or_bool(value)) is None:
                is_bool = kind == pa.bool_()
                raise _mismatch("bools" if is_bool else "numbers", value, "true or false" if is_bool else "a number")
            return self.compare_number(sign, number)
        if times.is_time(kind):
            return self._compare_time(sign, value)
        if not self.present.any():
            return self.present
        raise ColumnFault(f"holds values of type {kind}", "Filter by text, numbers, bools, dates or timestamps.")

    def _compare_text(self, sign: str, value: str) -> np.ndarray:
        function = {"=": pc.equal, "<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}[sign]
        return arrow.holds(function(self.values, arrow.from_texts([value])[0]))

    def _compare_time(self, sign: str, value: str) -> np.ndarray:
        """Compare the values with an ISO time. One without an offset is a local time in the column's time zone."""
        bound, column = _as_time(value), self.times
        if bound is None:
            raise _mismatch("times", value, _ISO_TIME)
        present = np.ones(len(self.values), bool) if column.present is None else column.present
        if bound.zone and not column.zone and present.any():
            raise _mismatch("times without a zone", value, "a time without an offset")
        ticks = Fraction(int(bound.instants[0]) * column.per_second, bound.per_second)
        return _compare_integers(column.instants if bound.zone else column.clock, sign, ticks) & present

    def _compare_grade(self, sign: str, bound: str) -> np.ndarray:
        """Compare ordered categories with one of them by their order. Rising numbers are compared with any number."""
        assert self._grades is not None
        if self.is_numeric and self._grades == sorted(self._grades):  # type: ignore[type-var]
            return self._compare_typed(sign, bound) & self.present
        ranks = {str(grade): rank for rank, grade in enumerate(self._grades)}
        if bound not in ranks:
            raise _mismatch("ordered categories", bound, f"one of {listing(self._grades)}")
        values = self.values.to_pylist()
        return np.array([v is not None and _OPERATORS[sign](ranks[str(v)], ranks[bound]) for v in values], bool)


def _numbers_or_times(column: RawColumn) -> pa.Array | None:
    """A column of numbers or times as one Arrow array. None for text, dictionaries and objects, which get coded."""
    if isinstance(column, Categorical):
        return None
    if isinstance(column, np.ndarray):
        missing = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
        if column.dtype.kind in "biuf":
            return arrow.from_numpy(np.asarray(column), missing)
        return arrow_keys.from_objects(np.asarray(column), missing) if column.dtype.kind == "M" else None
    array = arrow.chunks_of(column)[0]
    return array if arrow.numpy_type(array.type) is not None or times.is_time(array.type) else None


def _as_number_or_bool(value: str) -> Decimal | None:
    return _BOOLS.get(value.lower(), as_number(value))


@functools.lru_cache(maxsize=1024)
def _as_time(value: str) -> Times | None:
    """The time that a text spells in ISO 8601, if it spells one."""
    if not value[:4].isdecimal():
        return None
    time = times.of_texts(arrow.from_texts([value]))
    return time if time.present is None or time.present[0] else None


def _compare_integers(integers: np.ndarray, sign: str, bound: Decimal | Fraction) -> np.ndarray:
    """Compare integers with a bound exactly. Converting both to floats would round large ones."""
    if abs(bound) == math.inf:
        return _OPERATORS[sign](integers, float(bound))
    whole = math.floor(bound)
    if whole == bound:
        return _OPERATORS[sign](integers, whole)
    if sign == "=":
        return np.zeros(len(integers), bool)
    return integers <= whole if sign in ("<", "<=") else integers > whole


def _mismatch(kind: str, value: str, wanted: str) -> ColumnFault:
    return ColumnFault(f"holds {kind}, which cannot be compared with {quoted(value)}", f"Give the filter {wanted}.")
