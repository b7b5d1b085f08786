"""The first pass, as a query shapes it, and the numbering of the log that follows it."""

from collections.abc import Callable
from dataclasses import dataclass

from fastroc import plan
from fastroc.engine import batches, counting, dropped, profile, running_count, tally
from fastroc.engine.codebook import Codebook
from fastroc.engine.dropped import Dropped
from fastroc.engine.profile import Profile
from fastroc.engine.running_count import KeyColumns
from fastroc.engine.tally import FOLD, SLICE, Tally, TallySpec
from fastroc.inference.design import Design
from fastroc.inputs.batch import Batch
from fastroc.pipeline.rows import BatchReader, ClassCoder
from fastroc.query import Query
from fastroc.threads import each

FEW_CLASSES = 16  # with no more, and no slices, every table of counts is small
GUESSED_WIDTH = 10  # of probabilities that cannot be looked at before they are read


class QueryScanner:
    """What the engine's scan does with each batch, for one query."""

    def __init__(self, query: Query) -> None:
        self.query, self.first_pass = query, plan.plan_first_pass(query)
        self._reader = BatchReader(query, {model: task.threshold for model, task in query.tasks.items()})
        self._working_bytes: dict[int | None, int] = {}

    @property
    def keeps_rows(self) -> bool:
        return self.first_pass.keeps_rows

    @property
    def changes_row_count(self) -> bool:
        return bool(self.query.layout.filters) or self.query.layout.aggregated

    def load(self, loader: Callable[[], Batch]) -> Batch:
        batch = loader()
        for transform in self.query.transforms:
            batch = transform(batch)
        return batch

    def profile(self, batch: Batch) -> Profile | Dropped:
        if not batches.size(batch):
            return dropped.of_batch(batch, self.query.layout.slicings)
        described = profile.of_batch(batch, self.query.layout.slicings)
        specs = list(self.first_pass.tallies.values())
        if batch.weight is None and batch.counts is None and (batch.by or len(batch.label.values) > FEW_CLASSES):
            described.uncounted = self._uncounted(specs, batch)
        own_tables = [spec for place, spec in enumerate(specs) if place not in described.uncounted]
        counted = iter(counting.count(own_tables, self._reader, [batch], 1) if own_tables else ())
        described.tallies = tuple(
            tally.empty(described.uncounted[place], spec.terms) if place in described.uncounted else next(counted)
            for place, spec in enumerate(specs)
        )
        return described

    def _uncounted(self, specs: list[TallySpec], batch: Batch) -> dict[int, KeyColumns]:
        """By their places, the keys of those tallies of unweighted rows that are better left to a running count."""
        first_row, rows = batches.sliced(batch, slice(1)), batches.size(batch)  # one row shows each key's values

        def keys_of(spec: TallySpec, of_rows: Batch) -> KeyColumns:
            return {key: self._reader.key(key, of_rows, 0) for key in spec.keys}

        return {
            place: keys_of(spec, batch)
            for place, spec in enumerate(specs)
            if all(term.first is None for term in spec.terms)
            and running_count.is_quicker(keys_of(spec, first_row), rows)
        }

    def working_bytes(self, width: int | None) -> int:
        if width not in self._working_bytes:
            columns = 1 if self.query.baseline.proba is None else width or GUESSED_WIDTH
            self._working_bytes[width] = plan.working_bytes(self.query, self.first_pass, columns)
        return self._working_bytes[width]


@dataclass(frozen=True)
class Numbering:
    """Gives slices, folds and clusters their numbers in the whole log. `by` becomes a column for each slicing."""

    codebook: Codebook
    design: Design
    keeps_ids: bool  # whether a later pass must tell all clusters apart

    def __call__(self, partition: list[Batch], threads: int) -> list[Batch]:
        if partition[0].by:
            slices = self.codebook.slices([batch.by for batch in partition], threads)
            partition = [batch._replace(by=numbers) for batch, numbers in zip(partition, slices, strict=True)]
        if partition[0].fold:
            folds = self.codebook.folds([batch.fold for batch in partition if batch.fold], threads)
            partition = [batch._replace(fold=numbers) for batch, numbers in zip(partition, folds, strict=True)]
        return partition if partition[0].cluster is None else each(self._with_units, partition, threads)

    def of_tally(self, counted: Tally, coder: ClassCoder) -> Tally:
        """A tally of the first pass, with the codes of the numbered log."""
        keys = {key: coder.key(key, column) for key, column in counted.keys.items() if key.role != SLICE.role}
        if by := [column for key, column in counted.keys.items() if key.role == SLICE.role]:
            ((keys[SLICE],),) = self.codebook.slices([by], 1)
        if FOLD in keys:
            (keys[FOLD],) = self.codebook.folds([keys[FOLD]], 1)
        return Tally(keys, counted.sums, counted.exponent)

    def _with_units(self, batch: Batch) -> Batch:
        assert batch.cluster is not None
        ids = batch.cluster if self.keeps_ids else None
        return batch._replace(unit=self.design.clusters_of(batch.cluster), cluster=ids, cluster_example=None)
