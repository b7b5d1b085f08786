"""Whole numbers turned into small dense codes."""

import numpy as np

from fastroc.kernels.compiler import kernel


@kernel
def narrow(values: np.ndarray, out: np.ndarray) -> tuple[int, int]:
    """Write each integer's low bits to `out`, and return the least and the greatest. `values` is not empty."""
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
        out[i] = values[i]
    return low, high


@kernel
def mark_seen(codes: np.ndarray, seen: np.ndarray) -> None:
    """Set `seen[code]` for each code. Stops early once all are seen."""
    step = max(4096, 4 * len(seen))
    for start in range(0, len(codes), step):
        block = codes[start : start + step]
        for i in range(len(block)):
            seen[np.uint32(block[i])] = True
        distinct = 0
        for code in range(len(seen)):
            distinct += seen[code]
        if distinct == len(seen):
            return


@kernel
def recode(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """`out = table[codes]`, without NumPy's widening of the codes to 64 bits."""
    for i in range(len(codes)):
        out[i] = table[np.uint32(codes[i])]


@kernel
def number_sorted(packed: np.ndarray, bits: int, codes: np.ndarray) -> int:
    """Each row's code, from sorted values with their row in the low `bits`. The distinct ones move to the front."""
    code, previous = -1, -1
    for i in range(len(packed)):
        value, row = packed[i] >> bits, packed[i] & ((1 << bits) - 1)
        code += value != previous
        codes[np.uint64(row)], packed[np.uint64(code)], previous = code, value, value
    return code + 1
