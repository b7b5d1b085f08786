"""What the engine receives: a source of checked batches, and what their columns mean."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastroc.inputs.categorical import Categorical, Values
from fastroc.inputs.derivations import Derivation

FEW_ROWS = 2**15  # chunks of fewer rows are joined: copying them costs less than a batch's Python

Slicing = tuple[int, ...]  # the places of the `by` columns that it crosses
ClassOrder = tuple[object, ...]  # the categories of an ordered categorical of labels or predictions
Where = Callable[[int | None], str]  # names a row of a batch, or with None the whole source, for a message


class RawRows(NamedTuple):
    """Rows of one side of a join as they were read, with a column for each use."""

    columns: Sequence[Any]  # NumPy arrays, Arrow columns, or the coded cells of text
    where: Where

    @property
    def count(self) -> int:  # type: ignore[override]
        first = self.columns[0]
        return len(first.codes if isinstance(first, Categorical) else first)


class Batch(NamedTuple):
    """Some rows with nothing missing and no weight or count of zero. Arrays are contiguous and read-only.

    Each coded value occurs in a row. A batch may be empty, and its arrays may be views of the caller's data.
    """

    label: Categorical
    scores: tuple[np.ndarray, ...] = ()  # float32, float64, int64 or uint64
    spans: tuple[tuple[float, float], ...] = ()  # each score's least and greatest; (-inf, inf) for grades
    grades: tuple[list[Any] | None, ...] = ()  # the ordered categories of each score that is their rank
    preds: tuple[Categorical, ...] = ()
    probas: tuple[np.ndarray, ...] = ()  # float32 or float64, rows by classes
    weight: np.ndarray | None = None  # float64
    heaviest: float = 1  # the largest weight
    counts: np.ndarray | None = None  # whole float64
    cluster: np.ndarray | None = None  # int64: see `ids`
    cluster_example: Values | None = None  # one id as it was given, to tell their type
    unit: Categorical | None = None  # once the log is numbered: the row's cluster, or its group of clusters
    by: tuple[Categorical, ...] = ()  # a null among the values is a slice of its own
    fold: Categorical | None = None
    sample: Categorical | None = None  # once the log is numbered, where samples are compared
    dropped: int = 0  # rows left out as missing; with counts, as if repeated
    dropped_by: tuple[
        Categorical, ...
    ] = ()  # each `by` column's keys in the rows left out as missing, if there are any
    dropped_counts: np.ndarray | None = None  # with counts and `dropped_by`: how many rows each of those stands for
    proba_spans: tuple[tuple[float, float], ...] = ()  # as `spans`; (-inf, inf) for margins
    class_orders: frozenset[ClassOrder] = frozenset()
    partners: np.ndarray | None = None  # with `join`: the rows of that table which were paired, also if left out
    raw: RawRows | None = None  # from one side of a join, in the place of all else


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
    proba_classes: tuple[Any, ...] | None = None  # the keys of `proba={class: column}`, or its columns' names
    weighted: bool = False
    counted: bool = False
    clustered: bool = False
    folded: bool = False
    by: tuple[str, ...] = ()  # the names of the key columns of all slicings
    from_text: bool = False  # labels were typed into a text file, so that their spelling may vary
    proba_by_name: bool = False  # whether `proba_classes` was taken from the columns' names
    by_derivations: tuple[Derivation | None, ...] = ()  # for each of `by`
    by_each: tuple[Slicing, ...] = ()  # without any, all of `by` are crossed
    filters: tuple[str, ...] = ()
    aggregated: bool = False  # whether a row of the source holds positives among trials, and so becomes up to two
    compared: bool = False  # whether the last of `by` tells the samples apart. It then makes the last slicing
    is_sample: bool = False  # whether these are the rows of one of those samples
    multilabel: bool = False  # see `heads`
    heads: tuple[bool | int | str, ...] | None = None  # their names, unless they are numbered from 0

    @property
    def slicings(self) -> tuple[Slicing, ...]:
        sliced = len(self.by) - self.compared
        slicings = self.by_each or ((tuple(range(sliced)),) if sliced else ())
        return (*slicings, (sliced,)) if self.compared else slicings

    @property
    def without_samples(self) -> "Layout":
        """The layout of each sample's rows."""
        return self._replace(by=self.by[:-1], by_derivations=self.by_derivations[:-1], compared=False, is_sample=True)


class Loader(Protocol):
    """Reads and checks one batch, on any thread."""

    @property
    def repeatable(self) -> bool:
        """Whether it holds no rows of its own, so that keeping it and calling it again saves memory."""

    def __call__(self) -> Batch: ...


class Fragment(Protocol):
    """A part of a source that is read on its own: row groups of a file, a text file, a stream, or arrays."""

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
        """Its batches, in order. Each has at most twice `batch_rows` rows, and only those are decoded for it."""

    def divided(self, batch_rows: int) -> Sequence["Fragment"]:
        """Smaller fragments with the same batches, each read without those before it; or else just this one.

        This may read through the file once, to find where its rows end. Only a fragment whose `rows` is None divides.
        """
