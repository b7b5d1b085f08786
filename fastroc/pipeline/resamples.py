"""Resamples of a log, as sums that estimators read like the log's own: drawn cell by cell, or group by group."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from fastroc.engine.batches import Weights
from fastroc.engine.buckets import Edges
from fastroc.engine.grouping import Entries, prediction
from fastroc.engine.log import Log
from fastroc.engine.tally import LABEL, ROWS, WEIGHT, Key, Tally, TallySpec, Term
from fastroc.estimators.base import Classifier, Ranked, RowColumn, Trace
from fastroc.inference.clusters import Clusters
from fastroc.inference.resampling import GroupSums, ResamplingGroups, draw
from fastroc.inference.variance import Influence
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.categorical import Categorical, combine
from fastroc.pipeline.observed import ObservedSums
from fastroc.pipeline.rankings import Ranker
from fastroc.pipeline.rows import LogReader
from fastroc.stats.blocks import Blocks
from fastroc.stats.coarsening import reweighted
from fastroc.stats.tables import Tables
from fastroc.study import Study

GROUP = Key("resampling group")


class Wanted(NamedTuple):
    """What is to be resampled."""

    tables: Mapping[Model | None, Sequence[Term]]  # the sums of the entries by class (None), and of models' tables
    blocks: Mapping[Ranked, Blocks]  # coarsened


class Drawn(NamedTuple):
    """Some resamples."""

    resamples: int
    sums: dict[tuple[Model | None, Term], np.ndarray]  # (resample, entry)
    weights: dict[Ranked, np.ndarray]  # (label, resample, block)
    times: np.ndarray | None = None  # (group, resample): how often each group counts, where groups are drawn


class Drawer(Protocol):
    @property
    def size(self) -> int:
        """How many numbers one resample takes."""

    def __call__(self, span: slice, seed: int) -> Drawn:
        """These of all the resamples. They depend on nothing else, such as the thread that draws them."""


@dataclass
class ResampledSums:
    """Implements `estimators.base.Sums`, with one group for each resample."""

    study: Study
    observed: ObservedSums
    wanted: Wanted
    drawn: Drawn

    def __post_init__(self) -> None:
        self.groups = self.drawn.resamples
        self._blocks: dict[Ranked, Blocks] = {}
        self._tables: dict[Model | None, Tables] = {}
        self._cutoffs: dict[Model, np.ndarray] = {}

    def entries(self, table: Model | None = None) -> Entries:
        _, label, predicted, _ = self.observed.tallies.entries(table)
        sums = {term: self.drawn.sums[table, term].ravel() for term in self.wanted.tables[table]}
        predicted = None if predicted is None else np.tile(predicted, self.groups)
        return Entries(np.arange(self.groups).repeat(len(label)), np.tile(label, self.groups), predicted, sums)

    def blocks(self, ranked: Ranked) -> Blocks:
        if ranked not in self._blocks:
            self._blocks[ranked] = reweighted(self.wanted.blocks[ranked], self.drawn.weights[ranked])
        return self._blocks[ranked]

    def tables(self, classifier: Classifier, predictions: bool = True) -> Tables:
        if not predictions:
            entries = self.entries()
            return classifier.tables(entries, self.groups, entries.sums[WEIGHT])
        if classifier.model not in self._tables:
            if classifier.rule:
                self._apply_rule(classifier)
            else:
                entries = self.entries(classifier.model)
                self._tables[classifier.model] = classifier.tables(entries, self.groups, entries.sums[WEIGHT])
        return self._tables[classifier.model]

    def cutoff(self, classifier: Classifier) -> np.ndarray:
        self.tables(classifier)
        return self._cutoffs[classifier.model]

    def within_clusters(self, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise NotImplementedError("Rankings within clusters are resampled to first order.")

    def _apply_rule(self, classifier: Classifier) -> None:
        """Choose the cut-off anew in each resample."""
        assert classifier.rule is not None
        blocks = self.blocks(Ranked(classifier.model, "class", classifier.positive))
        block, counts = classifier.rule.choose(blocks)
        scores = self.study.order(classifier.model).scores(blocks.key[block]).astype(float)
        scores[block < 0] = classifier.cutoff_for_nobody
        self._cutoffs[classifier.model] = np.where(np.isnan(counts[0]), np.nan, scores)
        actual, predicted = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], self.groups, axis=1)
        group = np.tile(np.arange(self.groups), 4)
        self._tables[classifier.model] = Tables((self.groups, 2), group, actual, predicted, counts.ravel(), positive=1)


@dataclass
class CellDrawer:
    """Draws each table's entries and each ranking's blocks from a multinomial of its own, where rows are alike."""

    observed: ObservedSums
    wanted: Wanted

    @property
    def size(self) -> int:
        entries = sum(len(self.observed.tallies.entries(table).group) for table in self.wanted.tables)
        return entries + sum(blocks.weight.size for blocks in self.wanted.blocks.values())

    def __call__(self, span: slice, seed: int) -> Drawn:
        resamples = span.stop - span.start
        drawn, stratified = Drawn(resamples, {}, {}), self.observed.design.stratified
        for table in self.wanted.tables:
            _, label, _, sums = self.observed.tallies.entries(table)
            rows = draw(sums[ROWS].astype(np.int64), label if stratified else None, resamples, _random(seed, 0, span))
            drawn.sums[table, WEIGHT] = rows * (sums[WEIGHT] / sums[ROWS])
        for ranked, blocks in self.wanted.blocks.items():
            of_a_row = np.nan_to_num(blocks.squares / blocks.totals, nan=1)
            counts = np.rint(blocks.weight / of_a_row).astype(np.int64).ravel()
            strata = np.arange(2).repeat(len(blocks.group)) if stratified else None
            rows = draw(counts, strata, resamples, _random(seed, 1, span))
            drawn.weights[ranked] = rows.reshape(resamples, 2, -1).transpose(1, 0, 2) * of_a_row[:, None]
        return drawn


@dataclass(frozen=True, kw_only=True)
class _GroupReader(LogReader):
    """Also reads each row's resampling group and its blocks. Its weights include those of the classes."""

    groups: ResamplingGroups
    blocks: Mapping[Ranked, tuple[Ranker, Edges]] = field(default_factory=dict)

    def weights(self, batch: Batch) -> Weights:
        return self.design.weights(
            batch._replace(counts=self.groups.counts(batch)), self.coder.labels(batch.label).codes
        )

    def key(self, key: Key, batch: Batch, start: int) -> Categorical:
        if key == GROUP:
            return self.groups.of_batch(batch, self.coder.labels(batch.label).codes, self.first_row + start)
        if not isinstance(key.of, Ranked):
            return super().key(key, batch, start)
        ranker, edges = self.blocks[key.of]
        block = edges.find(ranker.order.keys(ranker.order.bits(ranker.scores(batch))), None)
        positive = self.coder.labels(batch.label).codes == key.of.cls
        return Categorical(combine([positive.view(np.uint8), block], [2, len(edges.key)]), range(2 * len(edges.key)))


class GroupDrawer:
    """Passes over the log once to sum what each group holds, and then draws the groups. All sums share each draw."""

    def __init__(
        self, study: Study, observed: ObservedSums, wanted: Wanted, log: Log, reader: LogReader, values: Sequence
    ) -> None:
        """`reader` has the traces that are needed by group, and `values` is what they refer to."""
        self._observed = observed
        self.groups = study.design.resampling_groups(study.profile.stored_rows, len(study.classes.names))
        specs: dict[Hashable, TallySpec] = {None: TallySpec((GROUP, LABEL), (ROWS, WEIGHT))}
        for table, terms in wanted.tables.items():
            keys = (GROUP, LABEL) if table is None else (GROUP, LABEL, prediction(table))
            specs[table] = TallySpec(keys, (ROWS, *terms))
        specs |= {ranked: TallySpec((GROUP, Key("block", ranked)), (ROWS, WEIGHT)) for ranked in wanted.blocks}
        if reader.traces:
            specs[Trace] = TallySpec((GROUP,), (ROWS, *(Term(1, trace) for trace in reader.traces)))
        finders = {ranked: (Ranker.of(study, ranked), _edges(blocks)) for ranked, blocks in wanted.blocks.items()}
        by_group = _GroupReader(**vars(reader), groups=self.groups, blocks=finders)
        tallies = dict(zip(specs, by_group.count("Resampling", log, list(specs.values()), values), strict=True))

        self._by_class, self._traces = tallies[None].summed((GROUP, LABEL)), tallies.get(Trace)
        group, label = (self._by_class.keys[key].codes for key in (GROUP, LABEL))
        self._sampler = self.groups.sampler(group, label, self._by_class.sums[ROWS])
        self._sums: dict[tuple[Model | None, Term], GroupSums] = {}
        for table, terms in wanted.tables.items():
            tally, totals = tallies[table], observed.tallies.entries(table).sums
            group, entry = tally.keys[GROUP].codes, _entries_of(tally)
            self._sums |= {(table, term): GroupSums.of(group, entry, tally.sums[term], totals[term]) for term in terms}
        self._weights: dict[Ranked, GroupSums] = {}
        for ranked, blocks in wanted.blocks.items():
            group, cell = (column.codes for column in tallies[ranked].keys.values())
            self._weights[ranked] = GroupSums.of(group, cell, tallies[ranked].sums[WEIGHT], blocks.weight.ravel())

    @property
    def size(self) -> int:
        return self.groups.size // 8 + sum(len(sums.fixed) for sums in (*self._sums.values(), *self._weights.values()))

    def __call__(self, span: slice, seed: int) -> Drawn:
        resamples = span.stop - span.start
        times = self._sampler(resamples, _random(seed, 2, span))
        sums = {name: of_groups.resampled(times) for name, of_groups in self._sums.items()}
        weights = {
            ranked: np.ascontiguousarray(of_groups.resampled(times).reshape(resamples, 2, -1).transpose(1, 0, 2))
            for ranked, of_groups in self._weights.items()
        }
        return Drawn(resamples, sums, weights, times)

    def first_order(self, influences: Sequence[Influence]) -> GroupSums:
        """The first-order change of some metrics, one sum for each of their influences."""
        amounts = np.array([self._by_group(influence) for influence in influences])
        place, group = np.indices(amounts.shape).reshape(2, -1)
        return GroupSums.of(group, place, amounts.ravel(), np.zeros(len(amounts)))

    def _by_group(self, influence: Influence) -> np.ndarray:
        units, size = self._observed.units, self.groups.size
        if isinstance(units, Clusters):
            group = self.groups.of_cluster(self._observed.tallies.units.cluster)
            return np.bincount(group, units.by_unit(influence), size)
        total = np.zeros(size)
        for column, slope in influence.slopes.items():
            tally = self._by_class if column is None else self._traces
            assert tally is not None and not isinstance(column, RowColumn)
            slope = np.take(slope, _entries_of(tally)) if np.ndim(slope) else slope
            total += np.bincount(tally.keys[GROUP].codes, slope * tally.sums[Term(1, column)], size)
        return total


def _random(seed: int, stream: int, span: slice) -> np.random.Generator:
    return np.random.default_rng([seed, stream, span.start])


def _entries_of(tally: Tally) -> np.ndarray:
    """For each entry of a tally by group, its place among the entries of all groups together."""
    return tally.places([key for key in tally.keys if key != GROUP])


def _edges(blocks: Blocks) -> Edges:
    """Where the blocks of one group begin."""
    firsts = np.append(np.uint64(0), blocks.key[:-1] + np.uint64(1))
    return Edges(np.zeros(len(blocks.key), np.int32), firsts, blocks.key)
