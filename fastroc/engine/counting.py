"""The pass that fills tallies. Rows' values are worked out a chunk at a time, and added while they are in the cache."""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

import numpy as np

from fastroc.engine import batches, tally
from fastroc.engine.batches import Weights
from fastroc.engine.merging import Merger
from fastroc.engine.tally import Key, Tally, TallySpec
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, combine, separate
from fastroc.kernels import tally as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.ranges import take
from fastroc.threads import even_share, imap, runs_of, stretches

CHUNK_VALUES = 2**20  # rows times columns that are worked out at once
MOST_CHUNK_ROWS = 2**16
DENSE_SUMS = 2**22  # up to here, a table has room for every combination of the keys
CACHED_CELLS = 2**16
ROWS_PER_CELL = 16  # a task takes this many rows for each cell of its tables, which it must clear and hand over

# The first lines of a chunk's values. The named columns follow.
_ONES, _COUNTS, _WEIGHT, _SQUARED, _NAMED = range(5)


class RowReader(Protocol):
    """Works out what is tallied. `start` is the place of a batch's first row in its partition."""

    def exponent(self, batch: Batch) -> int:
        """The power of two that `weights` divides by."""

    def weights(self, batch: Batch) -> Weights: ...

    def key(self, key: Key, batch: Batch, start: int) -> Categorical: ...

    def fill(self, columns: Sequence[Hashable], batch: Batch, start: int, out: np.ndarray) -> None:
        """Write each named column to its line of `out`."""


def count(specs: Sequence[TallySpec], reader: RowReader, partition: Sequence[Batch], threads: int) -> list[Tally]:
    """The tallies of a partition. Its batches must agree in their exponent. No sum depends on `threads`."""
    sizes = [batches.size(batch) for batch in partition]
    placed = list(zip(partition, itertools.accumulate(sizes, initial=0), strict=False))
    if len(partition) == 1:
        return _count_run(specs, reader, placed)
    probe = batches.sliced(partition[0], slice(1))
    cells = max(math.prod(len(reader.key(key, probe, 0).values) for key in spec.keys) for spec in specs)
    runs = runs_of(placed, sizes, even_share(sum(sizes), ROWS_PER_CELL * min(cells, DENSE_SUMS // 4)))
    return merged(imap(lambda run: _count_run(specs, reader, run), runs, threads, ahead=1), len(specs))


def merged(parts: Iterable[Sequence[Tally]], tallies: int) -> list[Tally]:
    """Each of some tallies, merged over the parts of a log as they arrive."""
    mergers = [Merger(tally.merge, tally.size) for _ in range(tallies)]
    for part in parts:
        for merger, partial in zip(mergers, part, strict=True):
            merger.add(partial)
    return [merger.merged() for merger in mergers]


def _count_run(specs: Sequence[TallySpec], reader: RowReader, run: Sequence[tuple[Batch, int]]) -> list[Tally]:
    named = [name for spec in specs for term in spec.terms for name in term[1:] if name is not None]
    columns = list(dict.fromkeys(named))
    rows, exponent = sum(batches.size(batch) for batch, _ in run), reader.exponent(run[0][0])
    chunk_rows = min(rows, MOST_CHUNK_ROWS, max(CHUNK_VALUES // (_NAMED + len(columns)), 1024))
    counters: list[_Counter] = []
    values = None
    for batch, start in run:
        weights = reader.weights(batch)
        counters = counters or [_Counter(spec, columns, weights, rows, exponent) for spec in specs]
        keys = {key: reader.key(key, batch, start) for key in {key for spec in specs for key in spec.keys}}
        summing = []
        for counter in counters:
            cells = counter.cells([keys[key] for key in counter.spec.keys])
            if counter.only_counts:
                kernels.add_to(counter.table[:, 0, 0], cells)
            else:
                summing.append((counter, cells))
        if not summing:
            continue
        if values is None:
            values = np.empty((_NAMED + len(columns), chunk_rows))
            values[_ONES] = 1
        for chunk in imap(lambda chunk: chunk, stretches(batches.size(batch), chunk_rows), 1):  # heeds Ctrl-C
            lines = values[:, : chunk.stop - chunk.start]
            _fill_weights(weights, chunk, lines)
            if columns:
                reader.fill(columns, batches.sliced(batch, chunk), start + chunk.start, lines[_NAMED:])
            for counter, cells in summing:
                kernels.add_terms(
                    frozen(cells[chunk].astype(np.int32, copy=False)), values, counter.factors, counter.table
                )
    return [counter.finish() for counter in counters]


def _fill_weights(weights: Weights, chunk: slice, lines: np.ndarray) -> None:
    for line, column in zip((_COUNTS, _WEIGHT, _SQUARED), weights, strict=True):
        if column is not None:
            lines[line] = column[chunk]
    if weights.weight is not None and weights.squared is None:
        np.square(lines[_WEIGHT], out=lines[_SQUARED])


def _table(cells: int, terms: int) -> np.ndarray:
    """Zeros for `add_terms`. They begin with a cache line, so that a cell takes as few of those as it can."""
    lanes, width = 4 if 2 < cells <= kernels.FEW_CELLS else 1, -(-terms // 4) * 4
    if cells <= kernels.FEW_CELLS:
        return np.zeros((cells, lanes, width))
    room = np.zeros(cells * width + 8)
    return room[-room.ctypes.data % 64 // 8 :][: cells * width].reshape(cells, lanes, width)


class _Counter:
    """Fills one tally. It keeps adding to one table for as long as the batches' codes mean the same."""

    def __init__(self, spec: TallySpec, columns: list[Hashable], weights: Weights, rows: int, exponent: int) -> None:
        self.spec, self._rows, self._exponent = spec, rows, exponent
        by_power = [_ONES if weights.counts is None else _COUNTS] * 3
        if weights.weight is not weights.counts:
            by_power[1:] = _WEIGHT, _SQUARED
        line = {None: _ONES} | {name: _NAMED + place for place, name in enumerate(columns)}
        products = [(by_power[term.power], line[term.first], line[term.second]) for term in spec.terms]
        distinct = {product: place for place, product in enumerate(dict.fromkeys(products))}
        self._place = {term: distinct[product] for term, product in zip(spec.terms, products, strict=True)}
        self.factors = np.array(list(distinct))
        self.only_counts = list(distinct) == [(_ONES, _ONES, _ONES)]
        self._done = Merger(tally.merge, tally.size)
        self._keys: list[Categorical] = []  # those of the first batch in the table, or if it is sparse, its entries
        self._shape: list[int] | None = None  # of the keys, if the table has a cell for every combination

    def cells(self, keys: list[Categorical]) -> np.ndarray:
        """Each row's cell in `table`, which this makes ready for them."""
        codes = [key.codes for key in keys]
        if self._shape and all(batches.same_values(a.values, b.values) for a, b in zip(keys, self._keys, strict=True)):
            return _dense_cells(codes, self._shape)
        self._flush()
        shape = [len(key.values) for key in keys]
        if (size := math.prod(shape)) <= max(
            min(4 * self._rows, DENSE_SUMS // (1 if self.only_counts else len(self.factors) + 3)), 4096
        ):
            cells, self._keys, self._shape = _dense_cells(codes, shape), keys, shape
        else:
            (cells, self._keys), self._shape = batches.distinct(keys), None
            size = len(self._keys[0].codes)
        self.table = np.zeros((size, 1, 1), np.int64) if self.only_counts else _table(size, len(self.factors))
        return cells

    def finish(self) -> Tally:
        self._flush()
        return self._done.merged()

    def _flush(self) -> None:
        if not self._keys:
            return
        table = self.table[:, 0] if self.table.shape[1] == 1 else self.table.sum(axis=1)
        entries, used = self._keys, np.arange(0 if self._shape else len(table))
        if shape := self._shape:
            filled = table[:, 0] > 0
            used = (filled.reshape(shape[::-1]).T.ravel() if _is_reversed(shape) else filled).nonzero()[0]
            codes = separate(used, shape)
            entries = [
                Categorical(of_key.astype(key.codes.dtype), key.values)
                for key, of_key in zip(entries, codes, strict=True)
            ]
            used = _dense_cells(codes, shape) if _is_reversed(shape) else used
        if self.only_counts:
            lines = [table[:, 0].take(used).astype(np.float64)]
        else:
            take(frozen(table), frozen(used.astype(np.uint32)), taken := np.empty((table.shape[1], len(used))))
            lines = list(taken)
        sums = {term: lines[place] for term, place in self._place.items()}
        self._done.add(Tally(dict(zip(self.spec.keys, entries, strict=True)), sums, self._exponent))


def _is_reversed(shape: list[int]) -> bool:
    """Whether a table is laid out by its last key first. Most rows agree in that, so their cells then lie together."""
    return shape[-1] == 2 and math.prod(shape) > CACHED_CELLS


def _dense_cells(codes: list[np.ndarray], shape: list[int]) -> np.ndarray:
    return combine(codes[::-1], shape[::-1]) if _is_reversed(shape) else combine(codes, shape)
