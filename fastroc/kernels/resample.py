"""Resampling units (rows or clusters), with one resample in each vector lane."""

import math
from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import kernel, part

LANES = 128  # resamples per call: enough to fill the vector units, few enough that their sums stay in the cache
TERMS = 16  # a row that occurred more often draws this many terms, scaled to the same mean and variance
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# A uniform 31-bit number passes k of these with the Poisson(1) probability of k. The rest is one chance in 10**7.
POISSON = tuple(np.int32(2**31 * sum(math.exp(-1) / math.factorial(j) for j in range(k + 1))) for k in range(9))


@part
def mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@part
def _draw_poisson(state: np.uint64, count: float, noise: np.ndarray, halves: np.ndarray, draws: np.ndarray) -> None:
    terms = int(min(count, TERMS))
    stretch = math.sqrt(count / terms)
    for lane in range(len(draws)):
        draws[lane] = count - stretch * terms
    for _ in range(terms):
        for pair in range(len(noise)):
            noise[pair] = mix(state + np.uint64(pair) * GOLDEN)
        state += np.uint64(len(noise)) * GOLDEN
        for lane in range(len(draws)):
            u = np.int32(halves[lane] & 0x7FFFFFFF)
            passed = np.int32(0)
            for edge in POISSON:
                passed = np.int32(passed - (np.int32(edge - u) >> 31))
            draws[lane] += stretch * passed


class Features(NamedTuple):
    """What some rows add to a resample each time that they are drawn: `values[j, row]` goes to `bins[j, row]`."""

    units: np.ndarray  # int64: each row's own number, or its cluster's
    counts: np.ndarray  # how often each row occurred; empty for once
    strata: np.ndarray  # int32; empty for none
    bins: np.ndarray  # int32
    values: np.ndarray


@kernel
def add_drawn(features: Features, seed: np.uint64, table: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Add the rows to `out[bin, lane]`, as often as their unit is drawn in each lane, times `scales[stratum, lane]`.

    That is `table[unit, lane]` or, if `table` is empty, a Poisson number from a hash of the seed, unit and lane.
    """
    units, counts, strata, bins, values = features
    lanes = out.shape[1]
    noise, draws = np.empty(lanes // 2, np.uint64), np.empty(lanes, np.float64)
    halves = noise.view(np.int32)
    for i in range(len(units)):
        if table.size:
            drawn = table[units[i]]
            for lane in range(lanes):
                draws[lane] = drawn[lane]
        elif i == 0 or units[i] != units[i - 1] or strata.size:
            state = mix(seed + np.uint64(units[i]) * GOLDEN)
            _draw_poisson(state, counts[i] if counts.size else 1.0, noise, halves, draws)
            if strata.size:
                scale = scales[strata[i]]
                for lane in range(lanes):
                    draws[lane] *= scale[lane]
        for j in range(len(bins)):
            value, sums = values[j, i], out[bins[j, i]]
            for lane in range(lanes):
                sums[lane] += value * draws[lane]


@kernel
def draw_rows(cells: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    """Each line of `out` counts, by cell, as many rows as there are in `cells`, drawn with replacement."""
    rows = np.uint64(len(cells))
    for resample in range(len(out)):
        counts = out[resample]
        for _ in range(rows):
            seed += GOLDEN
            counts[cells[((mix(seed) >> np.uint64(24)) * rows) >> np.uint64(40)]] += 1
