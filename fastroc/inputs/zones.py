"""Timestamps as integers, in UTC or in the local time of their zone."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs.faults import ColumnFault

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
OFFSET = r"[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?"


def ticks(array: pa.Array) -> np.ndarray:
    """The integers that an array of 64-bit times stores, which count in UTC. A null's row holds any number."""
    if not len(array):
        return np.empty(0, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array), 8 * array.offset)


def local_ticks(array: pa.Array) -> np.ndarray:
    """As `ticks`, but in the local time of the array's time zone."""
    zone = getattr(array.type, "tz", None)
    if zone is None or zone == "UTC":
        return ticks(array)
    if re.fullmatch(OFFSET, zone):
        return ticks(array) + offset_seconds(zone) * PER_SECOND[array.type.unit]
    try:
        return ticks(pc.local_timestamp(array))
    except pa.ArrowInvalid:
        raise ColumnFault(f"has the zone {zone!r}, which is not known here", "Convert it to UTC.") from None


def offset_seconds(zone: str) -> int:
    """The seconds by which a fixed zone, such as Z, +09 or -05:30, is ahead of UTC."""
    if zone in ("Z", "UTC"):
        return 0
    digits = zone[1:].replace(":", "")
    return (-1 if zone[0] == "-" else 1) * (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60)
