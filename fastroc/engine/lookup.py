"""Ranking a log with a rare class: sort that class alone, and look every row up in it.

The rows between two of its scores are all of the common class, and become one step. That changes no area under the
curve and no row's influence on it. Where a view needs such a step apart, as at a decile, its few rows are sorted too.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastroc.engine.ranges import slots_around
from fastroc.engine.steps import Context, RankingSpec, Result, RowValues, StepValues, UnitSums
from fastroc.kernels import lookup as kernels
from fastroc.kernels.compiler import frozen
from fastroc.kernels.keys import Order
from fastroc.kernels.lookup import GROUP_SLOT_BITS, Splitters
from fastroc.kernels.ranges import Scored, Slots
from fastroc.kernels.sweep import Points, Steps
from fastroc.threads import even_share, imap, joined, runs_of

RARE_SHARE = 0.1  # with a larger share of the rows in the rarer class, sorting them all is quicker
MOST_RARE_ROWS = 2**19  # and so it is with more of them, whose table leaves the cache
BARE_SHARE, MOST_BARE_ROWS = 0.04, 2**18  # the same for bare rows, which sort twice as fast
CELLS_PER_SPLITTER = 8  # then about one row in twenty falls into a cell with several
ROWS_PER_CELL = 4  # at least, since the cells take time to fill
SPAN = 2**14  # splitters whose steps are shown to a view at once, so that they stay in the cache
ROWS_PER_SPLITTER = 32  # in one task, which must clear and hand over its sums
MOST_SAMPLED = 2**15  # keys of a sample that become splitters
LAST_KEY = np.array([2**64 - 1], np.uint64)
_NO_COUNTS = np.empty(0, np.uint32)


def is_quicker(rare_rows: int, rows: int, weighted: bool = True, with_influences: bool = True) -> bool:
    """Whether lookup beats sorting. Rows in memory sort faster if they are bare: with no weight, and no influence."""
    if not (weighted or with_influences):
        return rare_rows <= min(BARE_SHARE * rows, MOST_BARE_ROWS)
    return rare_rows <= min(RARE_SHARE * rows, MOST_RARE_ROWS)


class Run(NamedTuple):
    """Consecutive pieces, which one task works on."""

    pieces: Sequence[Scored]
    places: np.ndarray | None = None  # where their rows' places are kept, if they are


class Pieces(Protocol):
    """Rows that can be passed over several times."""

    rows: int
    threads: int  # that this process may use

    def map(self, function: Callable[[Run], Result], task_rows: int = 1) -> Iterator[Result]:
        """`function` of each run, in order. Where there is a choice, a run has about `task_rows` rows."""

    def keep_places(self) -> np.ndarray | None:
        """Room for every row's place, as int32, which later runs then have a part of. None if there is no room."""


class PiecesInMemory:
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
    """Implements `Ranking`, for a spec that allows merging. `sample` has some rows' keys, sorted."""

    def __init__(self, rows: Pieces, spec: RankingSpec, sample: np.ndarray, context: Context | None = None) -> None:
        assert spec.merging is not None
        self._rows, self._spec, self._context, self._merging = rows, spec, context, spec.merging
        picked = list(rows.map(functools.partial(_pick_rare, spec.order, self._merging.common)))
        keys, last_group = [part.keys for part in picked], max(part.last_group for part in picked)
        self._weighted = picked[0].weighted
        if picked[0].group is None:
            # Keys of a sample keep every gap short, however the classes lie, so that one is quickly opened.
            keys += [sample, LAST_KEY] if self._merging.needed_apart else [LAST_KEY]
            self._splitters, self._starts = _splitters(np.concatenate(keys), self._merging.cuts, spec.order, rows.rows)
        else:
            group = joined([part.group for part in picked])
            self._splitters, self._starts = _grouped_splitters(joined(keys), group, spec, last_group + 1)
        self._task_rows = max(ROWS_PER_SPLITTER * len(self._splitters.keys), 2**20)
        self._places = rows.keep_places() if spec.traced or spec.unit_starts is not None else None
        task = functools.partial(_sum_places, self._splitters, spec, last_group)
        parts = rows.map(task, self._task_rows)
        sums, self._last_key = next(parts)
        self._sums = sums.astype(float, copy=False)
        for sums, last_key in parts:
            self._sums += sums
            self._last_key = max(self._last_key, last_key)

        self._before = np.zeros((len(self._starts) - 1, 2))  # each group's negatives and positives above these rows
        if context and context.group < len(self._before):
            self._before[context.group] = context.above
        self._spans = range(0, len(self._splitters.keys), SPAN)
        self._above, totals = np.empty((len(self._spans), 2)), self._before.copy()
        kernels.sum_above(self._starts, self._merging.common, self._sums, SPAN, self._above, totals)
        self._totals = context.totals if context else totals
        self._gaps: _Gaps | None = None  # that were opened, if their rows have places of their own
        self._opened_keys, self._opened_sums = np.empty(0, np.uint64), self._sums[:0]
        if self._merging.needed_apart and len(gaps := np.concatenate(self._each_stretch(self._gaps_to_open))):
            self._open(gaps)

    def sweep(self, view: Callable[[Steps], Result]) -> list[Result]:
        return self._each_stretch(lambda stretch: view(stretch.steps))

    def per_row(self, view: StepValues, lines: int) -> RowValues:
        assert self._places is not None
        return RowValues(self._by_place(view, lines), self._places.view(np.uint32))

    def per_unit(self, view: StepValues, lines: int) -> UnitSums:
        assert self._spec.unit_starts is not None
        groups = self._context.group if self._context else 0, len(self._starts) - 2
        task = functools.partial(
            _sum_units, self._splitters, self._gaps, self._by_place(view, lines), self._spec.unit_starts, groups
        )
        parts = self._rows.map(task, self._task_rows)
        total = next(parts)
        for part in parts:
            total.add(part)
        return total

    def _by_place(self, view: StepValues, lines: int) -> np.ndarray:
        """(place, line): the values that `view` gives the rows at each place. The opened keys' places come last."""
        values, common = np.empty((len(self._sums) + len(self._opened_keys), lines)), self._merging.common
        of_splitters, of_opened = np.split(values, [len(self._sums)])

        def spread(stretch: _Stretch) -> None:
            of_steps = view(stretch.steps)
            kernels.spread_to_places(stretch.entries, stretch.first, common, of_steps, of_splitters)
            entries = stretch.steps.points.key[1:].searchsorted(self._opened_keys[stretch.opened]) + 1
            of_opened[stretch.opened] = of_steps[:, 2 * entries + common].T

        self._each_stretch(spread)
        return values

    def _each_stretch(self, function: Callable[["_Stretch"], Result]) -> list[Result]:
        def of_span(first: int) -> list[Result]:
            stretch = self._stretch(first)
            return [function(stretch)] if len(stretch.steps.groups) else []

        return [result for results in imap(of_span, self._spans, self._rows.threads) for result in results]

    def _stretch(self, first: int) -> "_Stretch":
        """The steps of the span of splitters that begins with this one."""
        keys, stop = self._splitters.keys, min(first + SPAN, len(self._splitters.keys))
        first_group, stop_group = self._starts.searchsorted([first + 1, stop]) - (1, 0)
        starts = self._starts[first_group : stop_group + 1].clip(first, stop)
        above = self._before[first_group:stop_group].copy()
        above[0] = self._above[first // SPAN]
        opened = slice(*self._opened_keys.searchsorted(keys[[first - 1, stop - 1]]) * (first > 0, 1))
        room = 2 * (stop - first) + opened.stop - opened.start + len(starts)
        sums = np.empty((4, room)) if self._weighted else np.empty((2, room), np.int64)
        out = Points(np.empty(room, np.uint64), sums[0], sums[1], sums[-2], sums[-1])
        scores, entries = np.empty(room if self._merging.scores else 0), np.empty((stop - first, 2), np.int64)
        leads, groups = np.empty(len(starts), np.int64), np.empty(len(starts), np.int32)
        places = keys, starts, above, self._spec.order.step, self._merging.common, self._sums, int(self._weighted)
        apart = self._opened_keys[opened], self._opened_sums[opened]
        parts = kernels.collapse_places(*places, *apart, out, scores, leads, groups, entries)
        leads, groups = leads[: parts + 1], groups[:parts] + np.int32(first_group)
        points = Points._make(column[: leads[-1]] for column in out)
        if stop == len(keys):
            points.key[-1:] = self._last_key
        steps = Steps(points, leads, groups, self._totals[groups], False, scores[: leads[-1]] if len(scores) else None)
        return _Stretch(steps, first, entries, opened)

    def _gaps_to_open(self, stretch: "_Stretch") -> np.ndarray:
        assert self._merging.needed_apart is not None
        needed, of_gaps = self._merging.needed_apart(stretch.steps), stretch.entries[:, 0]
        if not len(needed):
            return needed
        gaps = of_gaps.searchsorted(needed).clip(max=len(of_gaps) - 1)
        return (gaps + stretch.first)[(of_gaps[gaps] == needed) & (self._sums[gaps + stretch.first, 0] > 0)]

    def _open(self, places: np.ndarray) -> None:
        """Find the distinct keys in the gaps at these places, and their sums."""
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
    """Some gaps between splitters, by the top bits of their first and last keys."""

    order: Order
    lows: np.ndarray
    highs: np.ndarray
    keys: np.ndarray = LAST_KEY  # the distinct ones in them, once those are known,
    first_place: int = 0  # and the place of the first

    @staticmethod
    def of(order: Order, splitters: np.ndarray, places: np.ndarray) -> "_Gaps":
        places, narrow = np.resize(places, -(-len(places) // 3) * 3), np.dtype(f"u{order.dtype.itemsize}")
        lows, highs = (
            np.where(places > 0, splitters[places - 1] + order.step, np.uint64(0)),
            splitters[places] - order.step,
        )
        return _Gaps(order, (lows // order.step).astype(narrow), (highs // order.step).astype(narrow))

    def rows_of(self, piece: Scored) -> np.ndarray:
        inside = np.zeros(len(piece.bits), np.uint8)
        kernels.mark_between(piece.bits, self.order.floating, self.order.flip, self.lows, self.highs, inside)
        return _rows_where(frozen(inside), 0)

    def pick(self, run: Run) -> list[Scored]:
        """Each piece's rows in the gaps."""
        picked = zip(run.pieces, map(self.rows_of, run.pieces), strict=True)
        return [
            Scored._make(None if column is None else column.take(rows) for column in piece) for piece, rows in picked
        ]

    def place_rows(self, piece: Scored, places: np.ndarray) -> None:
        """Give the rows in the gaps the places of their own keys."""
        rows = self.rows_of(piece)
        places[rows] = self.first_place + self.keys.searchsorted(self.order.keys(piece.bits.take(rows)))

    def place_kept_rows(self, run: Run) -> None:
        for piece, places in zip(run.pieces, _places(run), strict=True):
            self.place_rows(piece, places)


class _Stretch(NamedTuple):
    steps: Steps
    first: int  # splitter
    entries: np.ndarray  # for each splitter, that of its gap and that of its tie
    opened: slice  # of the opened keys


class _Rare(NamedTuple):
    """The rows of the rare class in a run."""

    keys: np.ndarray
    group: np.ndarray | None
    last_group: int  # of any row
    weighted: bool


def _rows_where(flags: np.ndarray, flipped: int) -> np.ndarray:
    rows = np.empty(len(flags), np.intp)  # of which only the pages in use take memory
    return rows[: kernels.find_rows(flags, flipped, rows)]


def _pick_rare(order: Order, common: int, run: Run) -> _Rare:
    keys, groups, last_group = [], [], 0
    for piece in run.pieces:
        rows = _rows_where(piece.positive, common)
        keys.append(order.keys(piece.bits.take(rows)))
        if piece.group is not None:
            groups.append(piece.group.take(rows))
            last_group = max(last_group, int(piece.group.max()))
    return _Rare(joined(keys), joined(groups) if groups else None, last_group, run.pieces[0].weight is not None)


def _splitters(keys: np.ndarray, cuts: np.ndarray, order: Order, rows: int) -> tuple[Splitters, np.ndarray]:
    """The splitters of a single group from keys in any order, among which is the last; and where the group begins.

    The sorted `cuts` become splitters too, but may lie far from any row, and so have no say in the cells.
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
    """As `_splitters`, for the first so many groups. Each has cells in proportion to its splitters."""
    by_key = np.argsort(keys)
    keys, group = keys.take(by_key), group.take(by_key)
    slots = slots_around(keys if len(keys) else LAST_KEY, GROUP_SLOT_BITS)
    for key in (*(spec.merging.cuts if spec.merging else ()), LAST_KEY[0]):  # which every group has
        place = keys.searchsorted(key)
        keys = np.concatenate([keys[:place], np.full(groups, key), keys[place:]])
        group = np.concatenate([group[:place], np.arange(groups, dtype=np.int32), group[place:]])
    by_group = np.argsort(
        group.astype(np.uint16) if groups <= 2**16 else group, kind="stable"
    )  # a radix sort if narrow
    keys, group = keys.take(by_group), group.take(by_group)
    distinct = np.append((keys[1:] != keys[:-1]) | (group[1:] != group[:-1]), True)
    keys, group = keys[distinct], group[distinct]
    starts = group.searchsorted(np.arange(groups + 1, dtype=np.int32))
    cell_starts = CELLS_PER_SPLITTER * starts
    return _indexed(
        spec.order, slots, keys, group, cell_starts, _fraction_bits(len(keys), int(cell_starts[-1]))
    ), starts


def _fraction_bits(splitters: int, cells: int) -> int:
    """As many as leave room, in 32 bits, for the number of a cell, and for that of a splitter with its mark."""
    return min(32 - cells.bit_length(), 31 - splitters.bit_length())


def _indexed(
    order: Order, slots: Slots, keys: np.ndarray, group: np.ndarray | None, cell_starts: np.ndarray, fraction_bits: int
) -> Splitters:
    positions, cells = np.empty(len(keys), np.uint32), np.zeros(cell_starts[-1] + 1, np.uint32)
    group_starts = (cell_starts << fraction_bits).astype(np.uint32)
    kernels.fill_positions(keys, None if group is None else frozen(group), slots, group_starts, positions)
    kernels.index_cells(positions, np.uint32(fraction_bits), cells)
    return Splitters(order.floating, order.flip, slots, keys, group_starts, np.uint32(fraction_bits), cells)


def _places(run: Run, needed: bool = True) -> list[np.ndarray]:
    """Room for each piece's places: where they are kept, if they are, and none unless they are kept or `needed`."""
    sizes = [len(piece.bits) for piece in run.pieces]
    if run.places is not None:
        return np.split(run.places, np.cumsum(sizes[:-1], dtype=int))
    shared = np.empty(max(sizes) if needed else 0, np.int32)
    return [shared[:size] for size in sizes]


def _add_sums(places: np.ndarray, rows: Scored, spec: RankingSpec, out: np.ndarray) -> None:
    scores = rows.bits.view(spec.order.dtype) if spec.merging and spec.merging.scores else None
    kernels.add_sums(places, rows.weight, rows.square, scores, out)


def _sum_places(splitters: Splitters, spec: RankingSpec, last_group: int, run: Run) -> tuple[np.ndarray, int]:
    """A run's sums by place, and its last key in the last group."""
    assert spec.merging is not None
    size, columns = 3 * len(splitters.keys), 1 + (run.pieces[0].weight is not None) + spec.merging.scores
    counts = np.zeros(size if columns == 1 else 0, np.uint32)  # these take less of the cache than sums
    sums, last_key = np.zeros((0 if columns == 1 else size, columns)), 0
    for piece, places in zip(run.pieces, _places(run, needed=columns > 1), strict=True):
        last_key = max(last_key, kernels.look_up(*piece[:3], splitters, last_group, counts, places))
        if columns > 1:
            _add_sums(places, piece, spec, sums)
    return counts[:, None] if columns == 1 else sums, last_key


def _sum_units(
    splitters: Splitters,
    gaps: _Gaps | None,
    values: np.ndarray,
    unit_starts: np.ndarray,
    groups: tuple[int, int],
    run: Run,
) -> UnitSums:
    total = UnitSums.zeros(unit_starts, *groups, values.shape[1])
    for piece, places in zip(run.pieces, _places(run), strict=True):
        if run.places is None:
            kernels.look_up(*piece[:3], splitters, 0, _NO_COUNTS, places)
            if gaps:
                gaps.place_rows(piece, places)
        kernels.add_to_units(places, piece.positive, piece.unit, piece.weight, values, total.first, total.sums)
    return total
