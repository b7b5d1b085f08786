"""What the clocks of a time zone show."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.inputs.faults import ColumnFault

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
OFFSET = r"[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?"


def ticks(array: pa.Array) -> np.ndarray:
    """Times of 64 bits as the integers that are stored, which count in UTC. A null's place holds any number."""
    return (
        np.frombuffer(array.buffers()[1], np.int64, len(array), 8 * array.offset)
        if len(array)
        else np.empty(0, np.int64)
    )


def local_ticks(array: pa.Array) -> np.ndarray:
    """As `ticks`, but on the clocks of the array's own zone."""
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
    if zone in ("Z", "UTC"):
        return 0
    digits = zone[1:].replace(":", "")
    return (-1 if zone[0] == "-" else 1) * (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60)
