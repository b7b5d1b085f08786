"""Arrow's extension types as text: UUIDs, which are stored as bytes, and pandas' periods, which are numbers."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastroc.errors import InputError

_HEX_PAIRS = np.array([f"{byte:02x}" for byte in range(256)], "S2")
_DASHES = [8, 12, 16, 20]  # a dash stands before the hex digits at these indexes


def uuid_texts(storage: pa.Array) -> pa.Array:
    """Values of 16 bytes, written as UUIDs."""
    rows = len(storage)
    data = np.frombuffer(storage.buffers()[1] or b"", np.uint8, 16 * rows, 16 * storage.offset)
    letters = np.insert(_HEX_PAIRS[data].view(np.uint8).reshape(rows, 32), _DASHES, ord("-"), axis=1)
    buffers = [None, pa.py_buffer(np.arange(rows + 1, dtype=np.int64) * 36), pa.py_buffer(letters.ravel())]
    texts = pa.Array.from_buffers(pa.large_string(), rows, buffers)
    return pc.if_else(storage.is_valid(), texts, pa.nulls(rows, texts.type)) if storage.null_count else texts


def period_texts(ordinals: pa.Array, description: bytes) -> pa.Array:
    """Periods, such as 2026-01, from their numbers and the JSON in which pandas describes their type."""
    try:
        import pandas as pd
    except ImportError:
        raise InputError("A column holds pandas' periods, which only pandas can name. Install pandas.") from None
    coded = ordinals.dictionary_encode()
    periods = pd.PeriodIndex.from_ordinals(coded.dictionary.to_numpy(), freq=json.loads(description)["freq"])
    return pa.array(map(str, periods), pa.large_string()).take(coded.indices)
