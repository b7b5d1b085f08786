"""Resamples of a log, as sums by tally entry and by block: from multinomials over those, or unit by unit."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastroc.analysis.rankings import Column, Ranker, Target
from fastroc.analysis.study import Coder, Study, Weighing
from fastroc.engine import batches, progress
from fastroc.engine.buckets import Edges
from fastroc.engine.log import Log
from fastroc.engine.resampling import POISSON_UNITS, Lanes, add_resamples
from fastroc.engine.tally import Tally
from fastroc.inputs.batch import Batch
from fastroc.kernels.resample import LANES, Features
from fastroc.stats.blocks import Blocks
from fastroc.stats.bootstrap import draw
from fastroc.threads import joined, stretches, totals

DRAWN_AT_ONCE = 2**16  # cells times resamples in one multinomial task, so that its arrays stay in the cache
FEATURES_AT_ONCE = 2**19  # rows times features in one kernel call, so that Ctrl-C does not wait
PASS_BYTES = 2**26  # of sums and draws in one pass over the log; more resamples take more passes


class Drawn(NamedTuple):
    """Some resamples. Arrays have them along their last axis but one, or their only one."""

    sums: dict[Hashable, np.ndarray]  # as a tally's, by entry
    masses: dict[Target, np.ndarray]  # (label, resample, block)
    shifts: dict[Hashable, np.ndarray]  # by column: the first-order change that `masses` do not show


def edges_of(blocks: Blocks) -> Edges:
    """Where the blocks of one group begin."""
    return Edges(
        np.zeros(len(blocks.key), np.int32), np.append(np.uint64(0), blocks.key[:-1] + np.uint64(1)), blocks.key
    )


def generator(seed: int, *stream: int) -> np.random.Generator:
    return np.random.default_rng([seed, *stream])


def multinomial(study: Study, tally: Tally | None, blocks: dict[Target, Blocks]) -> list[Any]:
    """Calls that each draw some resamples, for a log in which the rows of one entry or block are alike."""
    options = study.options
    cells = sum(own.mass.size for own in blocks.values()) + (len(tally.rows) if tally else 0)

    def call(span: slice) -> Drawn:
        found, resamples = Drawn({}, {}, {}), span.stop - span.start
        if tally:
            strata = tally.entries.label.codes if options.stratify else None
            drawn = draw(tally.rows.astype(np.int64), strata, resamples, generator(options.seed, 0, span.start))
            found.sums[None] = drawn * (tally.sums[None] / tally.rows)
        for target, own in blocks.items():
            weight = np.nan_to_num(own.squares / own.totals, nan=1)
            counts = np.rint(own.mass / weight).astype(np.int64).ravel()
            strata = np.arange(2).repeat(len(own.group)) if options.stratify else None
            drawn = draw(counts, strata, resamples, generator(options.seed, 1, span.start))
            found.masses[target] = drawn.reshape(resamples, 2, -1).transpose(1, 0, 2) * weight[:, None]
        return found

    return [partial(call, span) for span in stretches(options.resamples, min(max(DRAWN_AT_ONCE // cells, 1), 500))]


class Residual(NamedTuple):
    """A column of influences, and the bins within which its mean is already accounted for."""

    column: Column
    within: Target | None  # that target's blocks; None for the classes if the column is balanced, else all rows


@dataclass(frozen=True)
class Featurer:
    """Lays out what each row adds to a resample: to its entry's sums, its blocks' masses and its influences' sums."""

    weighing: Weighing
    coder: Coder
    entries: Any  # the `Numbering` of the tally's entries, if they are resampled
    sums: tuple[Hashable, ...]
    entry_count: int
    blocks: dict[Target, tuple[Ranker, Edges]]
    residuals: dict[Hashable, Residual]
    stratify: bool

    @property
    def sizes(self) -> list[int]:
        """The bins of each feature."""
        own = [2 * len(edges.key) for _, edges in self.blocks.values()]
        return [*[self.entry_count] * len(self.sums), *own, *[1] * len(self.residuals), *self.class_bins]

    @property
    def class_bins(self) -> list[int]:
        return [len(self.weighing.classes.names)] * any(own.within is None for own in self.residuals.values())

    def __call__(self, batch: Batch, start: int, first_row: int, values: Any) -> tuple[Features, list[np.ndarray]]:
        """The features of a batch that begins at this row of its load, and each residual's plain sums by bin."""
        rows, clustered = batches.size(batch), batch.cluster is not None
        mass = self.weighing.masses(batch).mass
        mass = np.ones(rows) if mass is None else mass
        weight = mass if clustered or batch.counts is None else mass / batch.counts
        found: list[tuple[Any, np.ndarray]] = []
        if self.sums:
            keys, row_values, _ = self.coder.lines(batch)
            keys = self.coder.classified(keys)
            entry = self.entries([key.codes for key in batches.columns(keys, ("label", "preds"))])
            found += [(entry, weight if name is None else weight * row_values[name]) for name in self.sums]
        bins: dict[Target | None, np.ndarray] = {None: self.weighing.actual(batch)}
        for target, (ranker, edges) in self.blocks.items():
            scored = ranker(batch)
            bins[target] = edges.find(ranker.order.keys(scored.bits), None) + scored.positive * np.int32(len(edges.key))
            found.append((bins[target], weight))
        plain = []
        for column, within in self.residuals.values():
            influence = column.of(values, batch, start, self.weighing)
            size = self.class_bins[0] if within is None else 2 * len(self.blocks[within][1].key)
            plain.append(np.array([np.bincount(bins[within], own, size) for own in (mass, mass * influence)]))
            found.append((0, weight * influence))
        found += [(bins[None], weight)] * len(self.class_bins)
        places = np.empty((len(found), rows), np.int32)
        for line, (own, _), offset in zip(places, found, np.cumsum([0, *self.sizes]), strict=False):
            np.add(own, offset, out=line, casting="unsafe")
        return _features(
            batch, first_row + start, bins[None] if self.stratify else None, places, np.array([v for _, v in found])
        ), plain


def _features(
    batch: Batch, first_row: int, strata: np.ndarray | None, bins: np.ndarray, values: np.ndarray
) -> Features:
    units = (
        first_row + np.arange(batches.size(batch)) if batch.cluster is None else batch.cluster.codes.astype(np.int64)
    )
    counts = np.empty(0) if batch.counts is None or batch.cluster is not None else batch.counts.copy()
    return Features(units, counts, np.empty(0, np.int32) if strata is None else strata.astype(np.int32), bins, values)


class ByUnit:
    """Draws whole units, rows or clusters. Every model, and every pass, sees the same resamples."""

    def __init__(self, study: Study, log: Log) -> None:
        self._study, self._log = study, log
        clusters = study.survey.cluster
        self._units = study.survey.rows if clusters is None else len(clusters)
        self.poisson = self._units >= POISSON_UNITS
        self._first_rows = np.cumsum([0, *log.sizes]).tolist()
        self._counts, self._strata = np.ones(0 if self.poisson else self._units, np.int64), None
        if clusters is None and not self.poisson:
            counts, strata = joined(list(log.map("Counting", partial(_describe_rows, study.weighing))))
            self._counts, self._strata = counts, strata if study.options.stratify else None

    def passes(self, featurer: Featurer, values: list[Any], of_clusters: dict[Any, np.ndarray]) -> Iterator[Drawn]:
        """The resamples. `of_clusters` are further influences, already summed for each cluster."""
        sizes, resamples = featurer.sizes, self._study.options.resamples
        groups = max(PASS_BYTES // (LANES * (8 * sum(sizes) + 4 * len(self._counts) + 8)), 2)
        for span in stretches(resamples, groups * LANES):
            lanes, kept = self._lanes(span), slice(span.stop - span.start)
            found = Drawn({}, {}, {})
            if sizes:
                parts = self._log.map(
                    "Resampling", partial(_resample, featurer, lanes), self._first_rows, values=values
                )
                sums, *plain = totals(parts)
                found = _unpacked(featurer, np.split(sums[:, kept], np.cumsum(sizes)[:-1]), plain)
            for name, influence in of_clusters.items():
                own = Features(
                    np.arange(self._units),
                    np.empty(0),
                    np.empty(0, np.int32),
                    np.zeros((1, self._units), np.int32),
                    influence[None].copy(),
                )
                found.shifts[name] = add_resamples([own], lanes, 1, self._study.threads)[0, kept]
            yield found

    def _lanes(self, span: slice) -> list[Lanes]:
        study, lanes = self._study, []
        for start in range(span.start, span.stop, LANES):
            rng = generator(study.options.seed, 2, start)
            table = (
                draw(self._counts, self._strata, LANES, rng).T.astype(np.float32, order="C")
                if len(self._counts)
                else np.empty((0, LANES), np.float32)
            )
            lanes.append(Lanes(rng.integers(2**64, dtype=np.uint64), table, np.empty((0, LANES))))
        if self.poisson and study.options.stratify:
            parts = self._log.map("Resampling", partial(_class_sizes, study.weighing, lanes), self._first_rows)
            rows, drawn = totals(parts)
            scales = np.split(rows[:, None] / np.maximum(drawn, 1e-300), len(lanes), axis=1)
            lanes = [own._replace(scales=scale.copy()) for own, scale in zip(lanes, scales, strict=True)]
        return lanes


def _describe_rows(weighing: Weighing, parts: list[Batch], threads: int) -> np.ndarray:
    """Each row's count and class."""
    counts = [np.ones(batches.size(batch)) if batch.counts is None else batch.counts for batch in parts]
    return np.array([joined(counts), joined([weighing.actual(batch) for batch in parts])], np.int64)


def _pieces(parts: Sequence[Batch], rows: int) -> Iterator[tuple[Batch, int]]:
    """The load in pieces of at most this many rows, each with the row at which it begins."""
    start = 0
    for batch in parts:
        for span in stretches(batches.size(batch), rows):
            yield batches.sliced(batch, span), start + span.start
            progress.advance(span.stop - span.start)
        start += batches.size(batch)


def _resample(
    featurer: Featurer, lanes: list[Lanes], parts: list[Batch], threads: int, first_row: int, values: Any
) -> list[np.ndarray]:
    plain: list[Any] = [0] * len(featurer.residuals)

    def features() -> Iterator[Features]:
        for batch, start in _pieces(parts, max(FEATURES_AT_ONCE // len(featurer.sizes), 4096)):
            found, own = featurer(batch, start, first_row, values)
            plain[:] = map(np.add, plain, own)
            yield found

    return [add_resamples(features(), lanes, sum(featurer.sizes), threads), *plain]


def _class_sizes(
    weighing: Weighing, lanes: list[Lanes], parts: list[Batch], threads: int, first_row: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's rows in the load, and in each resample of it."""
    classes = len(weighing.classes.names)
    features = (
        _features(
            batch,
            first_row + start,
            None,
            weighing.actual(batch).astype(np.int32)[None],
            np.ones((1, batches.size(batch))),
        )
        for batch, start in _pieces(parts, FEATURES_AT_ONCE)
    )
    counts, actual = _describe_rows(weighing, parts, threads)
    return np.bincount(actual, counts, classes), add_resamples(features, lanes, classes, threads)


def _unpacked(featurer: Featurer, sums: list[np.ndarray], plain: list[np.ndarray]) -> Drawn:
    """The resamples, from each feature's (bin, resample) sums."""
    rest = iter(sums)
    found = Drawn({name: next(rest).T for name in featurer.sums}, {}, {})
    drawn: dict[Target | None, np.ndarray] = {target: next(rest) for target in featurer.blocks}
    found.masses.update(
        {target: own.reshape(2, len(own) // 2, -1).transpose(0, 2, 1) for target, own in drawn.items() if target}
    )
    changes, drawn[None] = [next(rest)[0] for _ in featurer.residuals], sums[-1]
    for (name, (column, within)), total, (mass, influence) in zip(
        featurer.residuals.items(), changes, plain, strict=True
    ):
        if within is None and column.balance is None:
            found.shifts[name] = total
        else:
            found.shifts[name] = total - (np.nan_to_num(influence / mass)[:, None] * drawn[within]).sum(axis=0)
    return found
