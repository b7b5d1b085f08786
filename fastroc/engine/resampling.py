"""Resampling a log unit by unit, for when its rows cannot stand in for each other."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastroc.kernels.resample import LANES, Features, add_drawn
from fastroc.threads import each

POISSON_UNITS = 10_000  # from here on, a resample's size may vary: each unit is drawn a Poisson number of times


class Lanes(NamedTuple):
    """How `LANES` resamples draw their units."""

    seed: np.uint64
    table: np.ndarray  # float32 (unit, lane); empty for Poisson numbers
    scales: np.ndarray  # (stratum, lane): what brings each stratum's Poisson numbers to its size


def add_resamples(features: Iterable[Features], lanes: Sequence[Lanes], bins: int, threads: int) -> np.ndarray:
    """(bin, resample): the sums of the features. Each thread has its own resamples, so sums keep their order."""
    out = np.zeros((len(lanes), bins, LANES))

    def adder(own: Features) -> Callable[[int], None]:
        return lambda at: add_drawn(own, *lanes[at], out[at])

    for own in features:
        each(adder(own), range(len(lanes)), threads)
    return out.transpose(1, 0, 2).reshape(bins, -1)
