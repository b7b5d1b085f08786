"""Ranks a log with a rare class by sorting that class alone, and looking every row up in it.

The sorted keys of the rare class are the *splitters*. A row either ties with a splitter or falls into the *gap* before
one. A gap holds only rows of the common class, and becomes a single step. That changes no area under the curve, and no
row's influence on it. If a view needs a point inside a gap, as at a decile, the gap is *opened*: another pass collects
its few rows, and each distinct key among them becomes a step.

Rows are summed by *place*. With S splitters, place i is the gap before splitter i, and place S + 2 * i + label holds
the rows that tie with it. The keys of opened gaps may get further places, from 3 * S on. A key's place is found through
a table of *cells*, which `kernels.lookup.Splitters` describes. `steps` explains the other terms.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastroc.engine.ranges import slots_around
from fastroc.engine.steps import BucketContext, RankingSpec, Result, RowValues, StepValues, UnitSums
from fastroc.kernels import lookup as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.lookup import GROUP_SLOT_BITS, Splitters
from fastroc.kernels.ranges import Scored, Slots
from fastroc.kernels.sweep import Points, Steps
from fastroc.threads import even_share, imap, joined, runs_of

RARE_SHARE = 0.1  # if the rarer class has a larger share of the rows, sorting all rows is quicker
MOST_RARE_ROWS = 2**19  # likewise if it has more rows than this, since their table then leaves the cache
BARE_SHARE, MOST_BARE_ROWS = 0.04, 2**18  # those limits for rows without weights or influences: they sort twice as fast
CELLS_PER_SPLITTER = 8  # then about one row in twenty falls into a cell with several
ROWS_PER_CELL = 4  # the least rows for each cell, since the table of cells takes time to fill
STRETCH_SPLITTERS = 2**14  # splitters whose steps are shown to a view at once, so that they stay in the cache
ROWS_PER_SPLITTER = 32  # the least rows of a task for each splitter, since each task clears and returns sums for all
MOST_SAMPLED = 2**15  # keys of a sample that become splitters
LAST_KEY = np.array([2**64 - 1], np.uint64)  # always a splitter, so that every row has one at or after it
_NO_COUNTS = np.empty(0, np.uint32)


def is_quicker(rare_rows: int, rows: int, weighted: bool = True, with_influences: bool = True) -> bool:
    """Whether lookup is quicker than sorting, for a log of `rows` rows of which `rare_rows` are in the rarer class."""
    if not (weighted or with_influences):
        return rare_rows <= min(BARE_SHARE * rows, MOST_BARE_ROWS)
    return rare_rows <= min(RARE_SHARE * rows, MOST_RARE_ROWS)


class Run(NamedTuple):
    """Consecutive pieces, which one task works on."""

    pieces: Sequence[Scored]
    places: np.ndarray | None = None  # their rows' part of the array from `Pieces.keep_places`, if there is one


class Pieces(Protocol):
    """The rows to rank, in memory or not. Lookup passes over them several times."""

    rows: int
    threads: int  # that this process may use

    def map(self, function: Callable[[Run], Result], task_rows: int = 1) -> Iterator[Result]:
        """`function` of each run, in order. Where there is a choice, a run has about `task_rows` rows."""

    def keep_places(self) -> np.ndarray | None:
        """Allocate an int32 array for every row's place, of which each later `Run` has its part.

        Returns None if the rows are not in memory. A later pass must then look them up again.
        """


class PiecesInMemory:
    """The `Pieces` of a log in memory."""

    def __init__(self, pieces: Sequence[Scored], threads: int) -> None:
        self._pieces, self.threads = pieces, threads
        self._sizes = [len(piece.bits) for piece in pieces]
        self.rows = sum(self._sizes)
        self._places: np.ndarray | None = None

    def map(self, function: Callable[[Run], Result], task_rows: int = 1) -> Iterator[Result]:
        runs, start = [], 0
        for pieces in runs_of(self._pieces, self._sizes, max(even_share(self.rows, task_rows) - 1, 1)):
            stop = start + sum(len(piece.bits) for piece in pieces)
            runs.append(Run(pieces, None if self._places is None else self._places[start:stop]))
            start = stop
        return imap(function, runs, self.threads)

    def keep_places(self) -> np.ndarray:
        self._places = np.empty(self.rows, np.int32)
        return self._places


class LookupRanking:
    """A `Ranking` by lookup. The spec must allow merging, and `sample` is the sorted keys of some rows."""

    def __init__(
        self, rows: Pieces, spec: RankingSpec, sample: np.ndarray, context: BucketContext | None = None
    ) -> None:
        assert spec.merging is not None
        self._rows, self._spec, self._context, self._merging = rows, spec, context, spec.merging

        # The first pass collects the rare class, which gives the splitters.
        picked = list(rows.map(functools.partial(_pick_rare, spec.order, self._merging.common)))
        keys, last_group = [part.keys for part in picked], max(part.last_group for part in picked)
        self._weighted = picked[0].weighted
        if picked[0].group is None:
            if self._merging.needed_apart:
                keys.append(sample)  # more splitters keep every gap short, so that it is quick to open
            splitters = _splitters(np.concatenate([*keys, LAST_KEY]), self._merging.cuts, spec.order, rows.rows)
        else:
            group = joined([part.group for part in picked if part.group is not None])
            splitters = _grouped_splitters(joined(keys), group, spec, last_group + 1)
        self._splitters, self._group_starts = splitters

        # The second pass looks every row up, and sums the rows by place.
        self._task_rows = max(ROWS_PER_SPLITTER * len(self._splitters.keys), 2**20)
        self._places = rows.keep_places() if spec.traced or spec.unit_starts is not None else None
        parts = rows.map(functools.partial(_sum_places, self._splitters, spec, last_group), self._task_rows)
        sums, self._last_key = next(parts)
        self._sums = sums.astype(float, copy=False)
        for sums, last_key in parts:
            self._sums += sums
            self._last_key = max(self._last_key, last_key)

        # Knowing the weight by label that precedes each group and each stretch lets threads work on any stretch.
        self._groups_above = np.zeros((len(self._group_starts) - 1, 2))  # not zero only in a bucket of a larger log
        if context and context.group < len(self._groups_above):
            self._groups_above[context.group] = context.above
        self._stretch_starts = range(0, len(self._splitters.keys), STRETCH_SPLITTERS)
        self._stretches_above, totals = np.empty((len(self._stretch_starts), 2)), self._groups_above.copy()
        kernels.sum_above(
            self._group_starts, self._merging.common, self._sums, STRETCH_SPLITTERS, self._stretches_above, totals
        )
        self._totals = context.totals if context else totals

        # A third pass opens the gaps inside which the view needs a point, if there are any.
        self._gaps: _Gaps | None = None  # set if the rows of the opened gaps get places of their own
        self._opened_keys, self._opened_sums = np.empty(0, np.uint64), self._sums[:0]
        if self._merging.needed_apart:
            gaps = np.concatenate(self._each_stretch(self._gaps_to_open))
            if len(gaps):
                self._open(gaps)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        return self._each_stretch(lambda stretch: view(stretch.steps))

    def per_row(self, view: StepValues, width: int) -> RowValues:
        assert self._places is not None
        return RowValues(self._by_place(view, width), self._places.view(np.uint32))

    def per_unit(self, view: StepValues, width: int) -> UnitSums:
        assert self._spec.unit_starts is not None
        first_group = self._context.group if self._context else 0
        groups = first_group, len(self._group_starts) - 2
        task = functools.partial(
            _sum_units, self._splitters, self._gaps, self._by_place(view, width), self._spec.unit_starts, groups
        )
        parts = self._rows.map(task, self._task_rows)
        total = next(parts)
        for part in parts:
            total.add(part)
        return total

    def _by_place(self, view: StepValues, width: int) -> np.ndarray:
        """The values that `view` gives the rows at each place, with the shape (places, width)."""
        values, common = np.empty((len(self._sums) + len(self._opened_keys), width)), self._merging.common
        of_splitters, of_opened = np.split(values, [len(self._sums)])

        def spread(stretch: _Stretch) -> None:
            of_steps = view(stretch.steps)
            kernels.spread_to_places(stretch.entries, stretch.first, common, of_steps, of_splitters)
            entries = stretch.steps.points.key[1:].searchsorted(self._opened_keys[stretch.opened]) + 1
            of_opened[stretch.opened] = of_steps[:, 2 * entries + common].T

        self._each_stretch(spread)
        return values

    def _each_stretch(self, function: Callable[["_Stretch"], Result]) -> list[Result]:
        """`function` of each stretch that has rows, in order."""

        def of_stretch(first: int) -> list[Result]:
            stretch = self._stretch(first)
            return [function(stretch)] if len(stretch.steps.groups) else []

        return [result for results in imap(of_stretch, self._stretch_starts, self._rows.threads) for result in results]

    def _stretch(self, first: int) -> "_Stretch":
        """Turn the sums of up to `STRETCH_SPLITTERS` splitters, from the one at index `first` on, into steps."""
        keys, stop = self._splitters.keys, min(first + STRETCH_SPLITTERS, len(self._splitters.keys))
        first_group = self._group_starts.searchsorted(first, "right") - 1
        stop_group = self._group_starts.searchsorted(stop)
        starts = self._group_starts[first_group : stop_group + 1].clip(first, stop)
        above = self._groups_above[first_group:stop_group].copy()
        above[0] = self._stretches_above[first // STRETCH_SPLITTERS]
        first_opened = self._opened_keys.searchsorted(keys[first - 1]) if first else 0
        opened = slice(first_opened, self._opened_keys.searchsorted(keys[stop - 1]))

        # There is at most an entry for each gap, tie and opened key, and a leading one for each group.
        room = 2 * (stop - first) + opened.stop - opened.start + len(starts)
        sums = np.empty((4, room)) if self._weighted else np.empty((2, room), np.int64)
        out = Points(np.empty(room, np.uint64), sums[0], sums[1], sums[-2], sums[-1])
        scores, entries = np.empty(room if self._merging.scores else 0), np.empty((stop - first, 2), np.int64)
        leads, groups = np.empty(len(starts), np.int64), np.empty(len(starts), np.int32)
        square_column = 1 if self._weighted else 0
        inputs = keys, starts, above, self._spec.order.step, self._merging.common, self._sums, square_column
        group_count = kernels.collapse_places(
            *inputs, self._opened_keys[opened], self._opened_sums[opened], out, scores, leads, groups, entries
        )
        leads, groups = leads[: group_count + 1], groups[:group_count] + np.int32(first_group)
        points = Points._make(column[: leads[-1]] for column in out)
        if stop == len(keys):
            points.key[-1:] = self._last_key  # the last step ends at a real score, not at `LAST_KEY`
        mean_scores = scores[: leads[-1]] if self._merging.scores else None
        return _Stretch(Steps(points, leads, groups, self._totals[groups], False, mean_scores), first, entries, opened)

    def _gaps_to_open(self, stretch: "_Stretch") -> np.ndarray:
        """The places of this stretch's gaps that have rows, and inside which the view needs a point."""
        assert self._merging.needed_apart is not None
        needed, of_gaps = self._merging.needed_apart(stretch.steps), stretch.entries[:, 0]
        if not len(needed):
            return needed
        gaps = of_gaps.searchsorted(needed).clip(max=len(of_gaps) - 1)
        return (gaps + stretch.first)[(of_gaps[gaps] == needed) & (self._sums[gaps + stretch.first, 0] > 0)]

    def _open(self, places: np.ndarray) -> None:
        """Open the gaps at these places: collect their rows, and sum those by distinct key."""
        gaps = _Gaps.of(self._spec.order, self._splitters.keys, places)
        parts = [piece for run in self._rows.map(gaps.pick) for piece in run]
        rows = Scored._make(
            None if column[0] is None else frozen(joined(column)) for column in zip(*parts, strict=True)
        )
        self._opened_keys, step = np.unique(gaps.order.keys(rows.bits), return_inverse=True)
        self._opened_sums = np.zeros((len(self._opened_keys), self._sums.shape[1]))
        _add_sums(step.astype(np.int32), rows, self._spec, self._opened_sums)
        if self._merging.rows_apart:
            self._gaps = gaps._replace(keys=self._opened_keys, first_place=len(self._sums))
            if self._places is not None:
                list(self._rows.map(self._gaps.place_kept_rows))


class _Gaps(NamedTuple):
    """The gaps that are opened.

    `lows` and `highs` are their first and last possible keys. They keep only as many top bits as a score has, so that
    more rows are compared at once.
    """

    order: Order
    lows: np.ndarray
    highs: np.ndarray
    keys: np.ndarray = LAST_KEY  # the distinct keys in the gaps, once those are known
    first_place: int = 0  # the place of the first of those keys

    @staticmethod
    def of(order: Order, splitters: np.ndarray, places: np.ndarray) -> "_Gaps":
        """The gaps at these places among the `splitters`' keys."""
        places = np.resize(places, 3 * math.ceil(len(places) / 3))  # the kernel takes three at a time, so repeat some
        lows = np.where(places > 0, splitters[places - 1] + order.step, np.uint64(0))
        highs = splitters[places] - order.step
        narrow = np.dtype(f"u{order.dtype.itemsize}")
        return _Gaps(order, (lows // order.step).astype(narrow), (highs // order.step).astype(narrow))

    def rows_of(self, piece: Scored) -> np.ndarray:
        """The indexes of the piece's rows that lie in the gaps."""
        inside = np.zeros(len(piece.bits), np.uint8)
        kernels.mark_between(piece.bits, self.order.floating, self.order.flip, self.lows, self.highs, inside)
        return _rows_unlike(frozen(inside), 0)

    def pick(self, run: Run) -> list[Scored]:
        """Each piece's rows in the gaps."""
        picked = zip(run.pieces, map(self.rows_of, run.pieces), strict=True)
        return [
            Scored._make(None if column is None else column.take(rows) for column in piece) for piece, rows in picked
        ]

    def place_rows(self, piece: Scored, places: np.ndarray) -> None:
        """In `places`, move the piece's rows that lie in the gaps to the places of their keys."""
        rows = self.rows_of(piece)
        places[rows] = self.first_place + self.keys.searchsorted(self.order.keys(piece.bits.take(rows)))

    def place_kept_rows(self, run: Run) -> None:
        for piece, places in zip(run.pieces, _places(run), strict=True):
            self.place_rows(piece, places)


class _Stretch(NamedTuple):
    """The steps of some consecutive splitters."""

    steps: Steps
    first: int  # the index of the first splitter
    entries: np.ndarray  # (splitter, 2): the entry of its gap, and that of the rows that tie with it
    opened: slice  # which of the opened keys lie in the stretch


class _RareRows(NamedTuple):
    """The rows of the rare class in a run."""

    keys: np.ndarray
    group: np.ndarray | None
    last_group: int  # the highest group of any row in the run, rare or not
    weighted: bool


def _rows_unlike(flags: np.ndarray, value: int) -> np.ndarray:
    """`np.flatnonzero(flags != value)` for flags of 0 and 1. It is faster where few differ."""
    rows = np.empty(len(flags), np.intp)  # only the pages that are written take memory
    return rows[: kernels.find_rows(flags, value, rows)]


def _pick_rare(order: Order, common: int, run: Run) -> _RareRows:
    keys, groups, last_group = [], [], 0
    for piece in run.pieces:
        rows = _rows_unlike(piece.positive, common)
        keys.append(order.keys(piece.bits.take(rows)))
        if piece.group is not None:
            groups.append(piece.group.take(rows))
            last_group = max(last_group, int(piece.group.max()))
    return _RareRows(joined(keys), joined(groups) if groups else None, last_group, run.pieces[0].weight is not None)


def _splitters(keys: np.ndarray, cuts: np.ndarray, order: Order, rows: int) -> tuple[Splitters, np.ndarray]:
    """The splitters of a ranking with one group, and the group's bounds among them: `[0, count]`.

    `keys` include `LAST_KEY`, and are sorted in place. The sorted `cuts` become splitters too. They may lie far from
    any row, so the cells are laid out without them.
    """
    keys.sort()
    keys = keys[np.append(keys[1:] != keys[:-1], True)]
    cell_bits = (min(CELLS_PER_SPLITTER * len(keys), rows // ROWS_PER_CELL) + 1).bit_length()
    slots = slots_around(keys[: max(len(keys) - 1, 1)], cell_bits)
    if len(cuts):
        cuts = np.unique(cuts[keys[keys.searchsorted(cuts)] != cuts])
        keys = np.insert(keys, keys.searchsorted(cuts), cuts)
    fraction_bits = min(_fraction_bits(len(keys), 2**cell_bits + 4), int(slots.shift))
    slots = slots._replace(shift=slots.shift - np.uint64(fraction_bits))
    return _indexed(order, slots, keys, None, np.array([0, 2**cell_bits + 4]), fraction_bits), np.array([0, len(keys)])


def _grouped_splitters(
    keys: np.ndarray, group: np.ndarray, spec: RankingSpec, groups: int
) -> tuple[Splitters, np.ndarray]:
    """The splitters of a ranking with several groups, and the index of each group's first, then their count.

    Every group also gets the cuts and `LAST_KEY` as splitters, and cells in proportion to its splitters.
    """
    by_key = np.argsort(keys)
    keys, group = keys.take(by_key), group.take(by_key)
    slots = slots_around(keys if len(keys) else LAST_KEY, GROUP_SLOT_BITS)
    for key in (*(spec.merging.cuts if spec.merging else ()), LAST_KEY[0]):
        place = keys.searchsorted(key)
        keys = np.concatenate([keys[:place], np.full(groups, key), keys[place:]])
        group = np.concatenate([group[:place], np.arange(groups, dtype=np.int32), group[place:]])
    # NumPy sorts 16-bit integers by radix, in linear time.
    by_group = np.argsort(group.astype(np.uint16) if groups <= 2**16 else group, kind="stable")
    keys, group = keys.take(by_group), group.take(by_group)
    distinct = np.append((keys[1:] != keys[:-1]) | (group[1:] != group[:-1]), True)
    keys, group = keys[distinct], group[distinct]
    starts = group.searchsorted(np.arange(groups + 1, dtype=np.int32))
    cell_starts = CELLS_PER_SPLITTER * starts
    fraction_bits = _fraction_bits(len(keys), int(cell_starts[-1]))
    return _indexed(spec.order, slots, keys, group, cell_starts, fraction_bits), starts


def _fraction_bits(splitters: int, cells: int) -> int:
    """The bits that can say where in its cell a key lies.

    They must fit in 32 bits beside the index of a cell, and beside that of a splitter with its `CROWDED` mark.
    """
    return min(32 - cells.bit_length(), 31 - splitters.bit_length())


def _indexed(
    order: Order, slots: Slots, keys: np.ndarray, group: np.ndarray | None, cell_starts: np.ndarray, fraction_bits: int
) -> Splitters:
    """Build the table of cells that leads to these sorted keys. `cell_starts` has each group's first cell."""
    positions, cells = np.empty(len(keys), np.uint32), np.zeros(cell_starts[-1] + 1, np.uint32)
    group_starts = (cell_starts << fraction_bits).astype(np.uint32)
    kernels.fill_positions(keys, None if group is None else frozen(group), slots, group_starts, positions)
    kernels.index_cells(positions, np.uint32(fraction_bits), cells)
    return Splitters(order.floating, order.flip, slots, keys, group_starts, np.uint32(fraction_bits), cells)


def _places(run: Run, needed: bool = True) -> list[np.ndarray]:
    """For each piece of the run, an array for its rows' places.

    These are parts of the kept places if there are any. Otherwise the pieces share one scratch array, which is empty
    unless places are `needed`.
    """
    sizes = [len(piece.bits) for piece in run.pieces]
    if run.places is not None:
        return np.split(run.places, np.cumsum(sizes[:-1], dtype=int))
    shared = np.empty(max(sizes) if needed else 0, np.int32)
    return [shared[:size] for size in sizes]


def _add_sums(places: np.ndarray, rows: Scored, spec: RankingSpec, out: np.ndarray) -> None:
    """Add each row to `out[place]`: its weight, its squared weight if it has one, and its score if that is needed."""
    scores = rows.bits.view(spec.order.dtype) if spec.merging and spec.merging.scores else None
    kernels.add_sums(places, rows.weight, rows.square, scores, out)


def _sum_places(splitters: Splitters, spec: RankingSpec, last_group: int, run: Run) -> tuple[np.ndarray, int]:
    """Look up a run's rows. Returns their sums by place, as in `_add_sums`, and their largest key in `last_group`."""
    assert spec.merging is not None
    size, weighted = 3 * len(splitters.keys), run.pieces[0].weight is not None
    only_counts = not (weighted or spec.merging.scores)
    if only_counts:  # the lookup kernel itself counts, in uint32, which takes less of the cache than floats
        counts = np.zeros(size, np.uint32)
        sums: np.ndarray = counts[:, None]
    else:
        counts, sums = _NO_COUNTS, np.zeros((size, 1 + weighted + spec.merging.scores))
    last_key = 0
    for piece, places in zip(run.pieces, _places(run, needed=not only_counts), strict=True):
        largest = kernels.look_up(piece.bits, piece.positive, piece.group, splitters, last_group, counts, places)
        last_key = max(last_key, largest)
        if not only_counts:
            _add_sums(places, piece, spec, sums)
    return sums, last_key


def _sum_units(
    splitters: Splitters,
    gaps: _Gaps | None,
    values: np.ndarray,
    unit_starts: np.ndarray,
    groups: tuple[int, int],
    run: Run,
) -> UnitSums:
    """A run's sums by unit of weight times `values[place]`. `groups` are the ranking's first and last."""
    total = UnitSums.zeros(unit_starts, *groups, values.shape[1])
    for piece, places in zip(run.pieces, _places(run), strict=True):
        if run.places is None:
            kernels.look_up(piece.bits, piece.positive, piece.group, splitters, 0, _NO_COUNTS, places)
            if gaps:
                gaps.place_rows(piece, places)
        kernels.add_to_units(places, piece.positive, piece.unit, piece.weight, values, total.first, total.sums)
    return total
