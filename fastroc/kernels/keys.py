"""Scores as unsigned keys that sort the likeliest positive first."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import frozen, kernel

ONE = np.uint64(1)
TOP = np.uint64(63)
MAGNITUDE = 2**63 - 1


@kernel
def fill_keys(bits: np.ndarray, floating: bool, flip: np.uint64, out: np.ndarray) -> None:
    """The keys of scores, given as signed integers of their own width. -0.0 gets the key of 0.0.

    A narrower `out` gets their top bits.
    """
    pad, dropped = 64 - 8 * bits.itemsize, np.uint64(64 - 8 * out.itemsize)
    for i in range(len(bits)):
        value = np.int64(bits[i]) << pad
        out[i] = (np.uint64(-(value & MAGNITUDE) if floating and value < 0 else value) ^ flip) >> dropped


class Order(NamedTuple):
    """The map between the scores of one type and direction, and their keys."""

    dtype: np.dtype
    floating: bool
    flip: np.uint64

    @property
    def step(self) -> np.uint64:
        """How far apart the keys of two neighbouring scores are."""
        return np.uint64(1 << (64 - 8 * self.dtype.itemsize))

    def bits(self, scores: np.ndarray) -> np.ndarray:
        """The scores as kernels take them."""
        return frozen(scores.astype(self.dtype, copy=False).view(np.int32 if self.dtype.itemsize == 4 else np.int64))

    def keys(self, bits: np.ndarray) -> np.ndarray:
        out = np.empty(len(bits), np.uint64)
        fill_keys(frozen(bits), self.floating, self.flip, out)
        return out

    def last_keys(self, cutoffs: Iterable[float]) -> np.ndarray:
        """For each cut-off that any score can meet, the last key that does. It is rounded to the scores' type."""
        if self.floating:
            with np.errstate(over="ignore"):
                return self.keys(self.bits(np.array(list(cutoffs), self.dtype)))
        (least, most), higher = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max), bool(self.flip & ONE)
        if higher:
            whole = [max(math.ceil(cutoff), least) for cutoff in cutoffs if cutoff <= most]
        else:
            whole = [min(math.floor(cutoff), most) for cutoff in cutoffs if cutoff >= least]
        return self.keys(self.bits(np.array(whole, self.dtype)))

    def scores(self, keys: np.ndarray) -> np.ndarray:
        values = (keys ^ self.flip).view(np.int64)
        if self.floating and values.min(initial=0) < 0:
            values = np.where(values < 0, -values | ~MAGNITUDE, values)
        return ((values >> 32).astype(np.int32) if self.dtype.itemsize == 4 else values).view(self.dtype)


@functools.cache
def order_of(dtype: np.dtype, higher: bool = True) -> Order:
    """The order of float32, float64, int64 or uint64 scores, of which the `higher` or the lower mean positive."""
    ascending = np.uint64(0 if dtype.kind == "u" else 2**63)
    return Order(dtype, dtype.kind == "f", ~ascending if higher else ascending)
