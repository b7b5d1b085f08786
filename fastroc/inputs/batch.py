"""What the engine receives from this package: batches of checked rows, their layout, and the way to load them.

A source is a list of `Fragment`s. A fragment gives `Loader`s, and calling a loader returns a `Batch`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastroc.inputs.categorical import Categorical, Values
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.derivations import Derivation
from fastroc.inputs.faults import Where

FEW_ROWS = 2**15  # chunks of fewer rows are joined, since copying them costs less than the Python calls for a batch

ClassName = bool | int | str  # a class, as a plain Python value
Slicing = tuple[int, ...]  # one way to slice the log: the indexes in `Layout.by` of the columns that it crosses
ClassOrder = tuple[object, ...]  # the categories of an ordered categorical of labels or predictions


class RawRows(NamedTuple):
    """Rows of one side of a join as they were read.

    They are checked only once they are paired with the other side's.
    """

    columns: Sequence[RawColumn]  # one for each use of the side's request
    where: Where

    @property
    def row_count(self) -> int:
        first = self.columns[0]
        return len(first.codes if isinstance(first, Categorical) else first)


class Batch(NamedTuple):
    """Some checked rows, column by column. No value is missing, and no weight or count is zero.

    The arrays are contiguous and read-only, and may be views of the caller's data. Every value of a `Categorical`
    occurs in some row. A batch may have no rows.
    """

    label: Categorical
    scores: tuple[np.ndarray, ...] = ()  # float32, float64, int64 or uint64
    spans: tuple[tuple[float, float], ...] = ()  # each score's minimum and maximum; (-inf, inf) if it has grades
    grades: tuple[list[object] | None, ...] = ()  # if a score is an ordered categorical's ranks, its categories
    preds: tuple[Categorical, ...] = ()
    probas: tuple[np.ndarray, ...] = ()  # float32 or float64, rows by classes
    weight: np.ndarray | None = None  # float64
    heaviest: float = 1  # the largest weight
    counts: np.ndarray | None = None  # how many rows each stands for: whole numbers, as float64
    cluster: np.ndarray | None = None  # the cluster ids as int64: see `ids.py`
    cluster_example: Values | None = None  # one id as it was given, to tell their type
    unit: Categorical | None = None  # set by the engine: the row's cluster, or its group of clusters
    by: tuple[Categorical, ...] = ()  # the slice keys. A null among their values is a slice like any other
    fold: Categorical | None = None
    sample: Categorical | None = None  # set by the engine where samples are compared: the row's sample
    dropped: int = 0  # rows left out as missing; a row with a count is counted that often
    dropped_by: tuple[Categorical, ...] = ()  # the slice keys of the rows left out as missing, if there are any
    dropped_counts: np.ndarray | None = None  # with counts and `dropped_by`: how many rows each of those stands for
    proba_spans: tuple[tuple[float, float], ...] = ()  # as `spans`; (-inf, inf) for margins
    class_orders: frozenset[ClassOrder] = frozenset()
    partners: np.ndarray | None = None  # with `join`: the rows of that table that were paired, even if then left out
    raw: RawRows | None = None  # if this is set, the batch is from one side of a join and has nothing else


class Model(NamedTuple):
    """A model's name, and the places of its columns in a batch's `scores`, `preds` and `probas`."""

    name: str
    score: int | None = None
    pred: int | None = None
    proba: int | None = None


class Layout(NamedTuple):
    """Which columns a source's batches have."""

    label: str  # the column's name, for messages
    models: tuple[Model, ...]
    proba_classes: tuple[ClassName, ...] | None = None  # the keys of `proba={class: column}`, or its columns' names
    weighted: bool = False
    counted: bool = False
    clustered: bool = False
    folded: bool = False
    by: tuple[str, ...] = ()  # the names of the key columns of all slicings
    from_text: bool = False  # labels were typed into a text file, so that their spelling may vary
    proba_by_name: bool = False  # whether `proba_classes` was taken from the columns' names
    by_derivations: tuple[Derivation | None, ...] = ()  # for each of `by`
    by_each: tuple[Slicing, ...] = ()  # the slicings of `by_each`. Without any, all of `by` are crossed
    filters: tuple[str, ...] = ()  # the conditions, as the user wrote them
    aggregated: bool = False  # whether a row of the source holds positives among trials, and so becomes up to two
    compared: bool = False  # whether the last of `by` tells the samples apart. It then makes the last slicing
    is_sample: bool = False  # whether these are the rows of one of those samples
    multilabel: bool = False  # whether there are several labels: see `multilabel.py`
    heads: tuple[ClassName, ...] | None = None  # those labels' names, unless they are numbered from 0

    @property
    def slicings(self) -> tuple[Slicing, ...]:
        """Every way in which the log is sliced. If samples are compared, the slicing by sample comes last."""
        slice_columns = len(self.by) - 1 if self.compared else len(self.by)
        slicings = self.by_each
        if not slicings and slice_columns:
            slicings = (tuple(range(slice_columns)),)
        return (*slicings, (slice_columns,)) if self.compared else slicings

    @property
    def without_samples(self) -> "Layout":
        """The layout of each sample's rows."""
        return self._replace(by=self.by[:-1], by_derivations=self.by_derivations[:-1], compared=False, is_sample=True)


class Loader(Protocol):
    """Reads and checks one batch, on any thread."""

    @property
    def repeatable(self) -> bool:
        """Whether it can be kept in place of its batch to save memory: it holds no rows, and can be called again."""

    def __call__(self) -> Batch: ...


class Fragment(Protocol):
    """A part of a source that can be read without the others: row groups, a text file, a stream, or arrays."""

    @property
    def rows(self) -> int | None:
        """How many rows it has, if that is known before reading. For a range of a text file, its lines."""

    @property
    def portable(self) -> bool:
        """Whether it names files, so that it can be pickled and read, any number of times, by another process."""

    @property
    def proba_width(self) -> int | None:
        """How many probabilities a row has for each model. None without `proba`, or if no row has shown it yet."""

    @property
    def row_bytes(self) -> int:
        """An estimate of the bytes of one decoded row, over the columns in use."""

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        """A loader for each batch, in order. Each decodes only its batch, of at most twice `batch_rows` rows."""

    def divided(self, batch_rows: int) -> Sequence["Fragment"]:
        """Smaller fragments with the same rows, which workers can read independently; or else a list of just this one.

        If `rows` is None, that may read the file once, to find where its rows end.
        """
