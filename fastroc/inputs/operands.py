"""A column as filters, bins and periods read it: compared with values that a user typed, or taken as times."""

import functools
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import listing, quoted
from fastroc.inputs import arrow, hashing, keys, times
from fastroc.inputs.categorical import Categorical, recode
from fastroc.inputs.conditions import NUMBER, as_number
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.cells import MISSING_IDS
from fastroc.inputs.numbers import EXACT
from fastroc.inputs.times import Times

RawColumn: TypeAlias = np.ndarray | Categorical | pa.Array | pa.ChunkedArray  # as a loader read it

_OPERATORS: dict[str, Callable] = {
    "=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge
}  # fmt: skip
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}
_BARE_EXPONENT = r"^\d+[eE]\d+$"  # 2E1 is a code, and does not equal 20
_CODE = re.compile(rf"0\d|{_BARE_EXPONENT}")  # and a filter for 007 does not mean 7
_DECIMAL_COMMA = r"^([+-]?(?:\d+,(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d{3}))$"  # 1,234 might be thousands
_ISO_TIME = "an ISO date or time, such as 2026-11-02 or 2026-11-02T09:30"


class Outcome(NamedTuple):
    """Which values meet a condition."""

    holds: np.ndarray
    unreadable: np.ndarray | None = None  # the texts that cannot be compared with its bound
    expected: str = ""  # what those should have been


class Operand:
    """One batch of a column. Text is worked on once for each distinct value.

    The methods give a result for each of `values`, and `by_row` turns that into one for each row.
    """

    def __init__(self, column: RawColumn) -> None:
        if isinstance(column, np.ndarray) and column.ndim > 1:
            raise ColumnFault(f"holds {column.shape[1]} values in each row", "Give a column of single values.")
        # Only the cells of text files and the names of folders come coded. Their text may stand for any type.
        self._untyped = isinstance(column, Categorical)
        self._grades: list[object] | None = None
        self.codes: np.ndarray | None = None
        if arrow.is_ordered(column):
            self._grades = arrow.chunks_of(column)[0].dictionary.to_pylist()
        values = _plain(column)
        if values is None:
            self.codes, values = keys.code_column(column)
        self.values: pa.Array = arrow.from_numpy(values) if isinstance(values, np.ndarray) else values
        self.is_text = self.values.type == arrow.TEXT
        self.is_numeric = arrow.word_for(self.values.type) in ("bool", "integer", "number")

    def by_row(self, flags: np.ndarray) -> np.ndarray:
        """Each row's flag, from those of the values."""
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
        return self.present & (arrow.places(self._lowered, arrow.from_texts(MISSING_IDS)) < 0)

    @functools.cached_property
    def not_numbers(self) -> np.ndarray:
        """Which values are text that is filled, but spells no number."""
        return self.filled & np.isnan(self._numbers) if self.is_text else np.zeros(len(self.values), bool)

    @functools.cached_property
    def not_times(self) -> np.ndarray:
        """Which values are filled, but are no date or time."""
        return np.zeros(len(self.values), bool) if self.times.present is None else self.filled & ~self.times.present

    @functools.cached_property
    def times(self) -> Times:
        """The values of a column of text, dates or timestamps."""
        return times.of_texts(self.values) if self.is_text else times.of_array(self.values)

    def equals(self, value: str) -> np.ndarray:
        """Which present values are this one. Untyped text may spell a number, a bool or a time in another way."""
        if not self.is_text:
            return self._compare_typed("=", value)
        equal = self._compare_text("=", value)
        if not self._untyped or _CODE.match(value):
            return equal
        if (number := _number_or_truth(value)) is not None:
            truths = [self._is_spelled(word) for word, meant in _TRUTHS.items() if meant == number]
            codes = arrow.holds(pc.match_substring_regex(self.values, _BARE_EXPONENT))
            return np.logical_or.reduce([equal, self.compare_number("=", number) & ~codes, *truths])
        return equal if _as_time(value) is None else equal | self._compare_time("=", value)

    def present_beside(self, value: str) -> np.ndarray:
        """Which values are not null, beside this one. Untyped `NA` is null beside a number, and a word beside words."""
        typed = _number_or_truth(value) is not None or _as_time(value) is not None
        return self.filled if self._untyped and typed else self.present

    def bounded(self, sign: str, bound: str) -> Outcome:
        """Which values meet a bound. Against text, a bound that is a number or an ISO date compares as one."""
        if self._grades is not None:
            return Outcome(self._compare_grade(sign, bound))
        if not self.is_text:
            return Outcome(self._compare_typed(sign, bound) & self.present)
        if (number := as_number(bound)) is not None:
            return Outcome(self.compare_number(sign, number), self.not_numbers, "a number")
        if _as_time(bound) is not None:
            return Outcome(self._compare_time(sign, bound), self.not_times, "an ISO date or time")
        if self._untyped and re.match(r"\d{4}-\d\d-\d", bound):
            raise _mismatch("text", bound, _ISO_TIME)
        if self._untyped and self.filled.any() and not (self.not_numbers.any() and self.not_times.any()):
            raise _mismatch("times" if self.not_numbers.any() else "numbers", bound, "one of that kind")
        return Outcome(self._compare_text(sign, bound))

    def compare_number(self, sign: str, number: Decimal) -> np.ndarray:
        """The comparison of each value with a number, which is first rounded to the type of a column of floats."""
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
        """Numbers as they are. Decimals and text become floats, with NaN where they are none."""
        if arrow.numpy_type(self.values.type) is not None:
            numbers = arrow.to_numpy(self.values)
            return numbers.view(np.uint8) if numbers.dtype == bool else numbers
        try:
            floats = self.values.cast(arrow.TEXT).cast(pa.float64())
        except pa.ArrowInvalid:
            texts = self._lowered
            commas = arrow.holds(pc.match_substring_regex(texts, _DECIMAL_COMMA))
            others = ~(commas | arrow.holds(pc.match_substring_regex(texts, f"^{NUMBER}$")))
            floats = pc.replace_substring(arrow.take(texts, np.arange(len(texts)), others), ",", ".").cast(pa.float64())
        missing = arrow.nulls(floats)
        return arrow.to_numpy(floats) if missing is None else np.where(missing, np.nan, arrow.to_numpy(floats))

    def _is_spelled(self, word: str) -> np.ndarray:
        return arrow.places(self._lowered, arrow.from_texts([word])) == 0

    def _compare_typed(self, sign: str, value: str) -> np.ndarray:
        kind = self.values.type
        if self.is_numeric:
            if (number := _number_or_truth(value)) is None:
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
        """A value without an offset is read on the clocks of the column's own zone."""
        bound, column = _as_time(value), self.times
        if bound is None:
            raise _mismatch("times", value, _ISO_TIME)
        present = np.ones(len(self.values), bool) if column.present is None else column.present
        if bound.zone and not column.zone and present.any():
            raise _mismatch("times without a zone", value, "a time without an offset")
        ticks = Fraction(int(bound.instants[0]) * column.per_second, bound.per_second)
        return _compare_integers(column.instants if bound.zone else column.clock, sign, ticks) & present

    def _compare_grade(self, sign: str, bound: str) -> np.ndarray:
        """Ordered categories compare by their order."""
        assert self._grades is not None
        if self.is_numeric and self._grades == sorted(self._grades):  # type: ignore[type-var]
            return self._compare_typed(sign, bound) & self.present
        ranks = {str(grade): rank for rank, grade in enumerate(self._grades)}
        if bound not in ranks:
            raise _mismatch("ordered categories", bound, f"one of {listing(self._grades)}")
        values = self.values.to_pylist()
        return np.array([v is not None and _OPERATORS[sign](ranks[str(v)], ranks[bound]) for v in values], bool)


def _plain(column: RawColumn) -> pa.Array | None:
    """Numbers and times as one Arrow array. None for what is better coded: text, dictionaries and objects."""
    if isinstance(column, Categorical):
        return None
    if isinstance(column, np.ndarray):
        missing = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
        if column.dtype.kind in "biuf":
            return arrow.from_numpy(np.asarray(column), missing)
        return hashing.from_objects(np.asarray(column), missing) if column.dtype.kind == "M" else None
    array = arrow.chunks_of(column)[0]
    return array if arrow.numpy_type(array.type) is not None or times.is_time(array.type) else None


def _number_or_truth(value: str) -> Decimal | None:
    return _TRUTHS.get(value.lower(), as_number(value))


@functools.lru_cache(maxsize=1024)
def _as_time(value: str) -> Times | None:
    if not value[:4].isdecimal():
        return None
    time = times.of_texts(arrow.from_texts([value]))
    return time if time.present is None or time.present[0] else None


def _compare_integers(integers: np.ndarray, sign: str, bound: Decimal | Fraction) -> np.ndarray:
    """Exactly, which a comparison of large integers with a float would not be."""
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
