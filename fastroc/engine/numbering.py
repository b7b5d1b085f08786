"""Gives consecutive numbers 0, 1, 2, ... to distinct integers, or to distinct combinations of codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs.categorical import combine, recode
from fastroc.kernels import hashing
from fastroc.kernels.compiler import frozen

DENSE_CELLS = 2**22  # up to this many combinations are looked up in an array of them all, and more in a hash table


def hashed(keys: np.ndarray, size: int) -> np.ndarray:
    """A hash of each int64 key, as int32 below `size`. It is the same in every process."""
    hashes = np.empty(len(keys), np.int32)
    hashing.hash_integers(frozen(keys), size, hashes)
    return hashes


def file_changed_error() -> InputError:
    """The error for rows that a later pass finds to differ from those of the first."""
    return InputError("A file changed while it was being evaluated. Try again once it is complete.")


class KeyTable:
    """A hash table that numbers up to `capacity` distinct int64 keys, in the order in which it meets them."""

    def __init__(self, capacity: int) -> None:
        self._slots = hashing.empty_slots(capacity)
        self._known, self._count = np.empty(capacity, np.int64), 0

    @staticmethod
    def of(distinct: np.ndarray) -> "KeyTable":
        """A full table of these keys. Since it never changes, threads may share it."""
        table = KeyTable(len(distinct))
        table.add(distinct)
        return table

    @property
    def keys(self) -> np.ndarray:
        return self._known[: self._count]

    def add(self, keys: np.ndarray) -> np.ndarray | None:
        """Each key's int32 number, or None if the table has no room for them all."""
        numbers = np.empty(len(keys), np.int32)
        count = hashing.number_keys(frozen(keys), self._slots, self._known, self._count, numbers)
        if count < 0:
            return None
        self._count = count
        return numbers

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        """Like `add`, for keys that an earlier pass has seen. If they do not fit, the data has changed since."""
        if (numbers := self.add(keys)) is None:
            raise file_changed_error()
        return numbers


class _Join(NamedTuple):
    """How to number the pairs of a combination of the earlier columns and a code of the next one."""

    shape: tuple[int, int]  # the number of those combinations, and of those codes
    table: np.ndarray | KeyTable  # from a pair's cell in that shape to its number
    pairs: int  # that occur


class Combinations:
    """Gives each row of several columns of codes its index among the `known` combinations.

    `known` has an array of codes for each column, whose rows are distinct and sorted. `sizes` has each column's number
    of codes. Call the object with columns of the same kind.
    """

    def __init__(self, known: Sequence[np.ndarray], sizes: Sequence[int]) -> None:
        # Columns are joined one at a time, so that no product of their sizes overflows.
        self._joins: list[_Join] = []
        numbers, count = np.zeros(len(known[0]), np.int64), 1
        for codes, size in zip(known, sizes, strict=True):
            cells, shape = numbers * size + codes, (count, size)
            is_new = np.diff(cells, prepend=-1) != 0
            numbers, count = np.cumsum(is_new) - 1, int(is_new.sum())
            if shape[0] * size <= DENSE_CELLS:
                table = np.zeros(shape[0] * size, np.int32)
                table[cells] = numbers
                self._joins.append(_Join(shape, table, count))
            else:
                self._joins.append(_Join(shape, KeyTable.of(cells[is_new]), count))

    def __call__(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        numbers = rows[0]
        for column, (shape, table, count) in enumerate(self._joins):
            cells = combine([numbers, rows[column]], shape) if column else numbers
            if isinstance(table, KeyTable):
                numbers = table.numbers(cells.astype(np.int64, copy=False))
            elif count < len(table):
                numbers = recode(cells, table, count)
            else:  # every combination occurs
                numbers = cells
        return numbers
