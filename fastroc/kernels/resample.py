"""Drawing resamples, and summing what the drawn units hold."""

import numpy as np

from fastroc.kernels.compiler import kernel
from fastroc.kernels.hashing import GOLDEN, mix


@kernel
def draw_rows(cells: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    """Each line of `out` counts, by cell, as many rows as there are in `cells`, drawn with replacement."""
    rows = np.uint64(len(cells))
    for resample in range(len(out)):
        counts = out[resample]
        for _ in range(rows):
            seed += GOLDEN
            counts[cells[((mix(seed) >> np.uint64(24)) * rows) >> np.uint64(40)]] += 1


@kernel
def add_drawn(feature: np.ndarray, unit: np.ndarray, amount: np.ndarray, drawn: np.ndarray, out: np.ndarray) -> None:
    """`out[feature, resample] += amount * drawn[unit, resample]`: a sparse matrix times a dense one.

    NumPy's product would need the matrix dense, and would use threads of its own.
    """
    for i in range(len(feature)):
        sums, times, factor = out[feature[i]], drawn[unit[i]], amount[i]
        for resample in range(len(sums)):
            sums[resample] += factor * times[resample]
