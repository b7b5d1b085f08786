"""Dates, timestamps and ISO 8601 text as integers, and the periods that they fall in."""

import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs import arrow, arrow_keys
from fastroc.inputs.categorical import Categorical, as_list, code_integers
from fastroc.inputs.derivations import Period
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.zones import OFFSET, PER_SECOND, local_ticks, offset_seconds, ticks

HOUR, DAY = 3600, 86_400  # seconds
_FIRST_MONDAY = 4  # in days since Thursday, 1 January 1970
_YEARS = range(1, 10_000)  # those of Python's dates, which a report's keys become

_TIME = r"(?:[01]\d|2[0-3])(?::[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?)?"
_ISO = rf"^\d{{4}}-\d\d-\d\d(?:[T ]{_TIME}(?:Z| ?UTC| ?{OFFSET})?)?$"
_CLOCK_AND_ZONE = r"^(.{10}(?:.[\d:.]+)?) ?(.*)$"
# Shorter ways to write a date, as in the names of folders, and their full forms.
_SHORT_DATES = {r"^(\d{4})(\d\d)(\d\d)$": r"\1-\2-\3", r"^(\d{4}-\d\d)$": r"\1-01"}


class Times(NamedTuple):
    """A column of points in time, as integer ticks since 1970. A row that is not `present` holds any number."""

    clock: np.ndarray  # int64: the local time, in the column's time zone
    instants: np.ndarray  # in UTC. Without a zone, the same as `clock`
    per_second: int  # how many ticks a second has
    zone: str | None  # "UTC" for text with offsets, which may differ from row to row
    present: np.ndarray | None  # None if all are


def is_time(kind: pa.DataType) -> bool:
    """Whether a type holds dates or timestamps."""
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def of_array(array: pa.Array) -> Times:
    """The times in an array of dates or timestamps."""
    kind, missing = array.type, arrow.nulls(array)
    present = None if missing is None else ~missing
    if kind == pa.date32():
        seconds = arrow.to_numpy(array.view(pa.int32())) * np.int64(DAY)
        return Times(seconds, seconds, 1, None, present)
    instants, zone = ticks(array), getattr(kind, "tz", None)
    per_second = PER_SECOND[getattr(kind, "unit", "ms")]
    return Times(local_ticks(array), instants, per_second, zone, present)


def of_texts(texts: pa.Array) -> Times:
    """The times in ISO 8601 text, such as 2026-11-02T09:30+09:00. Any other text is marked as not `present`."""
    try:
        return of_array(texts.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        pass
    texts = pc.utf8_trim_whitespace(texts)
    if arrow.matches(texts, r"^.{7,8}$").any():
        for short, full in _SHORT_DATES.items():
            texts = pc.replace_substring_regex(texts, short, full)
    present = arrow.matches(texts, _ISO)
    days = arrow_keys.code_any(pc.utf8_slice_codeunits(arrow.with_nulls(texts, ~present), 0, 10))
    present = np.array(list(map(_is_day, as_list(days.values))), bool)[days.codes]
    texts = arrow.with_nulls(texts, ~present)
    local = _timestamps(pc.replace_substring_regex(texts, _CLOCK_AND_ZONE, r"\1"))
    zones = arrow_keys.code_any(pc.replace_substring_regex(texts, _CLOCK_AND_ZONE, r"\2"))
    spellings = as_list(zones.values)
    if not any(spellings):
        return local
    if "" in spellings:
        raise ColumnFault("holds times both with and without an offset from UTC", "Write them all in one way.")
    offsets = np.array([offset_seconds(zone or "Z") * local.per_second for zone in spellings], np.int64)
    return local._replace(instants=local.clock - offsets[zones.codes], zone="UTC")


def periods(times: Times, period: Period) -> Categorical:
    """The start of each row's period: a date, or for an hour a timestamp. It is null where the time is not present.

    Where clocks are set back, an hour occurs twice. A column with a zone keeps the two apart.
    """
    if period.name != "hour":
        numbers = times.clock // (DAY * times.per_second)
    elif times.clock is times.instants:
        numbers = times.clock // (HOUR * times.per_second)
    else:
        numbers = (times.instants - times.clock % (HOUR * times.per_second)) // times.per_second
    absent = np.iinfo(np.int64).max  # sorts last
    if times.present is None or times.present.all():
        coded = code_integers(numbers)
    else:
        known = code_integers(numbers[times.present])
        codes = np.full(len(numbers), len(known.values), np.int32)
        codes[times.present] = known.codes
        coded = Categorical(codes, np.append(known.values, absent))
    missing = coded.values == absent
    values = np.where(missing, 0, coded.values)
    if period.name == "hour":
        seconds = values * HOUR if times.clock is times.instants else values
        _check_years(seconds // DAY)
        starts = arrow.from_numpy(seconds, missing).view(pa.timestamp("s", times.zone))
    else:
        _check_years(values)
        starts = arrow.from_numpy(_first_days(values, period).astype(np.int32), missing).view(pa.date32())
    return coded.map_values(arrow_keys.code_any(starts))


def _first_days(days: np.ndarray, period: Period) -> np.ndarray:
    """The first day of the day, week or month of each day. All are in days since 1970."""
    if period.name == "week":
        return days - (days - _FIRST_MONDAY) % 7
    return days.astype("M8[D]").astype("M8[M]").astype("M8[D]").view(np.int64) if period.name == "month" else days


def _check_years(days: np.ndarray) -> None:
    years = days.astype("M8[D]").astype("M8[Y]").view(np.int64) + 1970
    if outside := years[(years < _YEARS.start) | (years >= _YEARS.stop)].tolist():
        raise ColumnFault(f"holds a time in the year {outside[0]}", "Was it written in another unit?")


def check_keys(keys: pa.Array) -> None:
    """Refuse times and lengths of time that a report could not sort or show as slice keys."""
    kind = keys.type
    if pa.types.is_interval(kind):
        raise ColumnFault(f"holds values of type {kind}", "Convert it to text or numbers.")
    if is_time(kind):
        times = of_array(keys)
        clock = times.clock if times.present is None else times.clock[times.present]
        _check_years(clock // (times.per_second * DAY))


def _is_day(text: str | None) -> bool:
    try:
        datetime.date.fromisoformat(text or "")
    except ValueError:
        return False
    return True


def _timestamps(clocks: pa.Array) -> Times:
    """Valid times without a zone. Nanoseconds are kept, unless some year lies beyond their range."""
    for unit in ("us", "ns"):
        try:
            return of_array(clocks.cast(pa.timestamp(unit)))
        except pa.ArrowInvalid:
            continue
    return of_array(pc.utf8_slice_codeunits(clocks, 0, len("2026-01-01T00:00:00.000000")).cast(pa.timestamp("us")))
