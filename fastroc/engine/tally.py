"""Rows summed by their keys: slice, fold, cluster, label and every model's prediction."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.inputs.batch import Batch
from fastroc.inputs.coded import Coded, combine, separate, translate
from fastroc.kernels.tally import add_up
from fastroc.threads import each, joined

WEIGHT = frozenset([None])  # the product that is the squared weight alone


class Lines(NamedTuple):
    """Rows to tally."""

    keys: Batch  # of which the coded columns, `weight` and `counts` are used
    values: dict[Hashable, np.ndarray]  # columns to sum
    clipped: Counter  # by model: the rows whose log loss was clipped


@dataclass
class Tally:
    """One entry for each combination of keys that occurs. Weights are in units of `2 ** exponent`."""

    entries: Batch
    rows: np.ndarray  # as if repeated; float64, like the sums
    sums: dict[Hashable, np.ndarray]  # of weight times a column; the column None is 1
    products: dict[frozenset, np.ndarray]  # of squared weight times two columns, or one twice
    exponent: int
    clipped: Counter

    def weighted(self, factor: Any, exponent: int) -> "Tally":
        """With each entry's weights times `factor`, and in units of `2 ** exponent`."""
        sums = {name: values * factor for name, values in self.sums.items()}
        products = {names: values * factor * factor for names, values in self.products.items()}
        return replace(self, sums=sums, products=products, exponent=exponent)

    def by_group(self, group: Coded | None, threads: int) -> tuple["Tally", np.ndarray]:
        """The tally with `group` as its only slice key, and no folds or clusters; and each entry's place in it."""
        cells = _Cells(Batch(self.entries.label, preds=self.entries.preds, by=(group,) if group else ()))
        return _regrouped([self], cells, threads), cells.places()


class _Cells:
    """The rows' entries, and sums over them."""

    def __init__(self, keys: Batch) -> None:
        columns = list(batches.columns(keys))
        shape = [len(column.values) for column in columns]
        self._size = math.prod(shape)
        if self._size <= max(4 * batches.size(keys), 4096):
            self._cells = combine([column.codes for column in columns], shape)
            self.rows = add_up(self._cells, self._size)
            self._used: Any = (self.rows > 0).nonzero()[0]
            found = zip(columns, separate(self._used, shape), strict=True)
            entries = [Coded(codes.astype(column.codes.dtype, copy=False), column.values) for column, codes in found]
        else:
            self._cells, entries = batches.distinct(columns)
            self._size, self._used = len(entries[0].codes), slice(None)
            self.rows = add_up(self._cells, self._size)
        self.rows = self.rows[self._used]
        self.entries = batches.with_keys(Batch(keys.label, **{name: getattr(keys, name) for name in _OTHERS}), entries)

    def places(self) -> np.ndarray:
        """Each row's entry, as int32."""
        table = np.zeros(self._size, np.int32)
        table[self._used] = np.arange(len(self.rows))
        return translate(self._cells, table, 2**31).copy()

    def total(self, *factors: np.ndarray | None) -> np.ndarray:
        given = [factor for factor in factors if factor is not None]
        while len(given) > 2:
            given = [given[0] * given[1], *given[2:]]
        return add_up(self._cells, self._size, *given)[self._used] if given else self.rows.astype(float)


_OTHERS = ("preds", "cluster", "by", "fold")


def _joined_keys(parts: Sequence[Batch]) -> Batch:
    keys = [batches.concatenated(column) for column in zip(*map(batches.columns, parts), strict=True)]
    return batches.with_keys(parts[0], keys)


def tally(parts: Sequence[Lines], products: Iterable[frozenset], exponent: int, threads: int = 1) -> Tally:
    """The tally of these rows, with those of `products` whose columns they have."""
    cells = _Cells(_joined_keys([part.keys for part in parts]))
    weight, counts = (
        None if getattr(parts[0].keys, name) is None else joined([getattr(part.keys, name) for part in parts])
        for name in ("weight", "counts")
    )
    mass, square = batches.masses(weight, counts, exponent)
    values = {None: None} | {name: joined([part.values[name] for part in parts]) for name in parts[0].values}
    sums = dict(zip(values, each(lambda column: cells.total(mass, column), values.values(), threads), strict=True))

    def product(names: frozenset) -> np.ndarray:
        first, second = names if len(names) == 2 else [*names, *names]
        if weight is None and None in names:
            return sums[second if first is None else first]
        return cells.total(*([mass, mass] if square is None else [square]), values[first], values[second])

    wanted = [names for names in dict.fromkeys(products) if names <= values.keys()]
    found = dict(zip(wanted, each(product, wanted, threads), strict=True))
    rows = sums[None] if weight is None else cells.total(counts)
    return Tally(cells.entries, rows, sums, found, exponent, sum((part.clipped for part in parts), Counter()))


def merge(tallies: Sequence[Tally], threads: int = 1) -> Tally:
    """One tally of them all, with the columns that each has."""
    if len(tallies) == 1:
        return tallies[0]
    top = max(part.exponent for part in tallies)
    tallies = [part.weighted(2.0 ** (part.exponent - top), top) if part.exponent < top else part for part in tallies]
    return _regrouped(tallies, _Cells(_joined_keys([part.entries for part in tallies])), threads)


def _regrouped(tallies: Sequence[Tally], cells: _Cells, threads: int) -> Tally:
    names = [name for name in tallies[0].sums if all(name in part.sums for part in tallies)]
    pairs = [pair for pair in tallies[0].products if all(pair in part.products for part in tallies)]
    columns = [[part.sums[name] for part in tallies] for name in names]
    columns += [[part.products[pair] for part in tallies] for pair in pairs] + [[part.rows for part in tallies]]
    # Without weights several columns are the very same arrays.
    distinct = {tuple(map(id, column)): column for column in columns}
    added = dict(zip(distinct, each(lambda own: cells.total(joined(own)), distinct.values(), threads), strict=True))
    found = (added[tuple(map(id, column))] for column in columns)
    sums, products, rows = dict(zip(names, found, strict=False)), dict(zip(pairs, found, strict=False)), next(found)
    clipped = sum((part.clipped for part in tallies), Counter())
    return Tally(cells.entries, rows, sums, products, tallies[0].exponent, clipped)
