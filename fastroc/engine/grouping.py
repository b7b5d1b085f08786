"""A way to group the rows, and a log's tallies as that grouping sees them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastroc.caching import cached_property
from fastroc.engine import batches
from fastroc.engine.tally import FOLD, LABEL, SLICE, SQUARED_WEIGHT, UNIT, Key, Tally, Term
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.categorical import combine

Table = Model | None  # whose predictions a tally has as a key; None for the classes alone


def prediction(table: Table) -> Key:
    return Key("prediction", table)


class Grouping(NamedTuple):
    """All rows as one group, or the rows by slice, by fold, or by both."""

    slices: int = 0
    folds: int = 0
    intervals: bool = False  # whether its results get any

    @property
    def size(self) -> int:
        return max(self.slices, 1) * max(self.folds, 1)

    @property
    def whole(self) -> bool:
        return not (self.slices or self.folds)

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for key, size in ((SLICE, self.slices), (FOLD, self.folds)) if size)

    def of_rows(self, batch: Batch) -> np.ndarray:
        """The group of each row of a numbered batch, as int32."""
        columns = {SLICE: batch.by[0] if batch.by else None, FOLD: batch.fold}
        return self._combined([key.codes for key in map(columns.get, self.keys) if key], batches.size(batch))

    def of_entries(self, tally: Tally) -> np.ndarray:
        return self._combined([tally.keys[key].codes for key in self.keys], len(tally))

    def _combined(self, codes: list[np.ndarray], rows: int) -> np.ndarray:
        if not codes:
            return np.zeros(rows, np.int32)
        return combine(codes, [size for size in (self.slices, self.folds) if size]).astype(np.int32, copy=False)


class Entries(NamedTuple):
    """The combinations of group, class and perhaps prediction that occur, sorted, with their sums."""

    group: np.ndarray
    label: np.ndarray
    predicted: np.ndarray | None
    sums: Mapping[Term, np.ndarray]


class Shares(NamedTuple):
    """The part of each entry that each unit holds, sorted by unit. Indexes are int32."""

    unit: np.ndarray
    entry: np.ndarray
    sums: Mapping[Term, np.ndarray]


class Units(NamedTuple):
    """The combinations of group and cluster that occur, sorted. They are the independent units of a clustered log."""

    group: np.ndarray
    cluster: np.ndarray


class Joint(NamedTuple):
    """The combinations of an entry of one table and one of another that occur, with their squared weights."""

    left: np.ndarray
    right: np.ndarray
    squared_weight: np.ndarray


class GroupedTallies:
    """Sums for one grouping, from tallies whose keys include its own and whose codes are the log's numbers.

    `tallies` are by the models whose predictions they have as keys.
    """

    def __init__(self, grouping: Grouping, tallies: Mapping[tuple[Model, ...], Tally]) -> None:
        self.grouping, self._tallies = grouping, tallies
        self._entries: dict[Table, Entries] = {}
        self._shares: dict[Table, Shares] = {}
        self._joint: dict[tuple[Table, Table], Joint] = {}

    def entries(self, table: Table = None) -> Entries:
        """The entries by class, or by class and a table's prediction."""
        if table not in self._entries:
            self._sum(table)
        return self._entries[table]

    def shares(self, table: Table = None) -> Shares:
        """How the units of a clustered log share those entries."""
        self.entries(table)
        return self._shares[table]

    @cached_property
    def units(self) -> Units:
        shares, tally = self.shares(), self._by_unit
        firsts = np.flatnonzero(np.diff(shares.unit, prepend=-1))
        return Units(self.grouping.of_entries(tally)[firsts], tally.keys[UNIT].codes[firsts].astype(np.int32))

    def joint(self, left: Table, right: Table) -> Joint:
        if (left, right) not in self._joint:
            source = next(tally for models, tally in self._tallies.items() if {left, right} == set(models))
            keys = (*self.grouping.keys, LABEL)
            both = source.summed((*keys, prediction(left), prediction(right)))
            ours, theirs = (both.places((*keys, prediction(table))) for table in (left, right))
            self._joint[left, right] = Joint(ours, theirs, both.sums[SQUARED_WEIGHT])
        return self._joint[left, right]

    def add(self, tally: Tally) -> None:
        """Take in further sums by class, from a later pass."""
        later = GroupedTallies(self.grouping, {(): tally})
        entries = self.entries()
        self._entries[None] = entries._replace(sums={**later.entries().sums, **entries.sums})
        if None in self._shares:
            self._shares[None] = self.shares()._replace(sums={**later.shares().sums, **self.shares().sums})

    def _sum(self, table: Table) -> None:
        sources = [models for models in self._tallies if table is None or table in models]
        tally = self._tallies[min(sources, key=len)]
        cell_keys = (LABEL,) if table is None else (LABEL, prediction(table))
        if UNIT not in tally.keys:
            summed = tally.summed((*self.grouping.keys, *cell_keys))
        else:
            tally = tally.summed((*self.grouping.keys, UNIT, *cell_keys))
            summed, places = tally.summed_with_places((*self.grouping.keys, *cell_keys))
            codes = self.grouping.of_entries(tally), tally.keys[UNIT].codes
            is_new = np.concatenate([[False], (codes[0][1:] != codes[0][:-1]) | (codes[1][1:] != codes[1][:-1])])
            self._shares[table] = Shares(np.cumsum(is_new, dtype=np.int32), places.astype(np.int32), tally.sums)
            if table is None:
                self._by_unit = tally
        predicted = None if table is None else summed.keys[prediction(table)].codes
        group = (
            np.zeros(len(summed), np.intp) if self.grouping.whole else self.grouping.of_entries(summed).astype(np.intp)
        )
        self._entries[table] = Entries(group, summed.keys[LABEL].codes, predicted, summed.sums)
