"""What an evaluation yields: arrays of results, never rows. A report is a view of these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastroc.inputs.categorical import Values

ClassName = bool | int | str
Name = TypeVar("Name")
Value = TypeVar("Value")


class Estimates(NamedTuple):
    """One metric in each group of a scope: arrays of shape (groups,), or (groups, classes) per class.

    What is undefined or was not computed is NaN. `method` and `note` are object arrays of text, empty for none.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    se: np.ndarray
    method: np.ndarray
    note: np.ndarray

    def of_class(self, position: int) -> "Estimates":
        """Of estimates per class: those of one class, in every group."""
        return Estimates(*(array[:, position] for array in self))

    def of_groups(self, groups: int | list[int]) -> "Estimates":
        """The estimates of some groups. One group of estimates per class gives an entry for each class."""
        return Estimates(*(array[groups] for array in self))


class Differences(NamedTuple):
    """A model's metric minus another's, in each group of a scope."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    se: np.ndarray
    z: np.ndarray
    p_value: np.ndarray
    method: np.ndarray
    note: np.ndarray


Inferred = TypeVar("Inferred", Estimates, Differences)


class SlicingSpan(NamedTuple):
    """One way to slice the rows, and where its slices lie among those of all slicings."""

    columns: tuple[str, ...]
    groups: range
    timed: tuple[str, ...] = ()  # the columns whose keys are dates or times
    binned: tuple[str, ...] = ()  # and those whose keys are bins of numbers

    @property
    def name(self) -> str:
        return ",".join(self.columns)

    @property
    def part(self) -> slice:
        """`groups` as a slice, which takes a view of an array."""
        return slice(self.groups.start, self.groups.stop)


@dataclass
class Scope:
    """Results for one grouping of the rows: all of them as one group, the slices, or the folds.

    Metrics go by their catalog names, in the order in which they are shown. A model may lack some.
    """

    keys: dict[str, Values]  # column name -> each group's key (a NumPy or Arrow array); groups are in sorted order
    class_rows: np.ndarray  # (groups, classes), int64. Weights are ignored, and a row with a count of n counts n times
    estimates: dict[tuple[str, str], Estimates] = field(default_factory=dict)  # by (model, metric)
    per_class: dict[tuple[str, str], Estimates] = field(default_factory=dict)  # by (model, metric)
    # By (model, other, metric). A pair of models is held in one order only, with the baseline as the other.
    diffs: dict[tuple[str, str, str], Differences] = field(default_factory=dict)
    # By the key of an estimate or a difference: each group's degrees of freedom, where its interval is Student's.
    degrees: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    # Slices lie one slicing after the other. A slice's key is null in the columns that its slicing does not use.
    slicings: tuple[SlicingSpan, ...] = ()
    # Where the models are samples of the rows: each sample's `class_rows`.
    sample_rows: dict[str, np.ndarray] = field(default_factory=dict)
    # Each group's rows, where `class_rows` does not add up to them since a row may have several labels, or none.
    rows_per_group: np.ndarray | None = None

    @cached_property
    def rows(self) -> np.ndarray:
        """The number of rows in each group."""
        return self.class_rows.sum(axis=1) if self.rows_per_group is None else self.rows_per_group

    def of_model(self, model: str) -> "Scope":
        """Where the models are samples, the scope with this sample's numbers of rows. Otherwise the scope itself."""
        return replace(self, class_rows=self.sample_rows[model], rows_per_group=None) if self.sample_rows else self

    def add(self, other: "Scope") -> None:
        """Take in other results for the same groups."""
        self.estimates |= other.estimates
        self.per_class |= other.per_class
        self.diffs |= other.diffs
        self.degrees |= other.degrees

    def renamed(self, names: Mapping[str, str]) -> "Scope":
        """The results of these metrics, under other names."""

        def renamed(by_key: dict) -> dict:
            """The metric is the last part of each key."""
            return {(*key[:-1], names[key[-1]]): result for key, result in by_key.items() if key[-1] in names}

        estimates, diffs = renamed(self.estimates), renamed(self.diffs)
        return Scope({}, self.class_rows, estimates, renamed(self.per_class), diffs, renamed(self.degrees))


class LostSlices(NamedTuple):
    """The slices whose rows were all dropped as missing. They are in no `Scope`."""

    keys: dict[str, Values]  # as in a scope
    dropped: np.ndarray
    slicings: tuple[SlicingSpan, ...] = ()  # likewise


class Provenance(NamedTuple):
    """What was evaluated, and by which version of fastroc."""

    sources: tuple[str, ...] = ()  # paths as they were given, without credentials; or the kind of table
    columns: tuple[tuple[str, str], ...] = ()  # each argument and a column that it names
    filters: tuple[str, ...] = ()
    version: str | None = None

    @property
    def by_argument(self) -> dict[str, list[str]]:
        """The columns that each argument names."""
        return {role: [column for owner, column in self.columns if owner == role] for role, _ in self.columns}


class Cells(NamedTuple):
    """The cells of a confusion table that are not empty, in the order of its rows and then of its columns."""

    classes: tuple[ClassName, ...]  # the report's; or (the rest, positive) where a score sets one class against several
    actual: np.ndarray  # this and `predicted` index `classes`
    predicted: np.ndarray
    counts: np.ndarray  # int64, or float64 with weights


class Curve(NamedTuple):
    """Exact points of a ranking, from the strictest threshold on. (0, 0) is left out, and the last flags every row."""

    threshold: np.ndarray
    tp: np.ndarray
    fp: np.ndarray
    low: np.ndarray  # the interval of the true-positive rate at each point's false-positive rate; NaN for none
    high: np.ndarray


class Decisions(NamedTuple):
    """The points of a decision curve: the outcome of flagging the rows at each of some rising thresholds."""

    threshold: np.ndarray
    counts: np.ndarray  # (4, threshold): tp, fp, fn and tn
    net_benefit: np.ndarray
    low: np.ndarray
    high: np.ndarray


class CalibrationCurve(NamedTuple):
    """The observed rate as a smooth function of the score, at some rising scores. Empty if none could be fitted."""

    score: np.ndarray
    observed_rate: np.ndarray
    low: np.ndarray  # NaN for no band
    high: np.ndarray


class Bins(NamedTuple):
    """Up to ten bins of equal size by score, the likeliest positives first. Sums are weighted, if the rows are."""

    rows: np.ndarray
    positives: np.ndarray
    mean_score: np.ndarray | None  # None unless the scores are probabilities
    low: np.ndarray  # the interval of positives / rows
    high: np.ndarray


class Deferred(Mapping[Name, Value]):
    """A mapping whose values are worked out when they are first read, or pickled."""

    def __init__(self, makers: dict[Name, Callable[[], Value]]) -> None:
        self._makers = makers
        self._made: dict[Name, Value] = {}

    @staticmethod
    def joined(parts: Sequence[Mapping[Name, Value]]) -> "Deferred[Name, Value]":
        """The entries of all these mappings, none of which is worked out yet."""
        return Deferred({key: partial(part.__getitem__, key) for part in parts for key in part})

    @staticmethod
    def of_class(
        by_ranking: Mapping[tuple[str, ClassName], Value], cls: ClassName
    ) -> "Deferred[tuple[str, ClassName], Value]":
        """The same values, with `cls` in place of the class in each key of (model, class)."""
        return Deferred({(key[0], cls): partial(by_ranking.__getitem__, key) for key in by_ranking})

    def __getitem__(self, key: Name) -> Value:
        if key not in self._made:
            self._made[key] = self._makers[key]()
        return self._made[key]

    def __contains__(self, key: object) -> bool:
        return key in self._makers

    def __iter__(self) -> Iterator[Name]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[type, tuple[dict[Name, Value]]]:
        return dict, (dict(self),)


@dataclass
class Results:
    """Everything that one evaluation yields."""

    rows: int  # distinct rows, also where a cross-validation tests some of them more than once
    dropped: int
    classes: tuple[ClassName, ...]
    positive: ClassName | None
    models: tuple[str, ...]
    baseline: str
    ci: str | None
    level: float
    weighted: bool
    repeated: bool  # whether repeats of a cross-validation test a row more than once
    clusters: int | None  # how many, if the rows have them
    clusters_estimated: bool  # whether they are too many to list, so that their number is an estimate
    class_shares: np.ndarray  # of the rows' weight
    named: tuple[str, ...]  # the metrics that `metrics` or `also` asked for
    default_cutoff: tuple[str, ...]  # the models that predict one of two classes at 0.5, for want of a cut-off
    overall: Scope  # with a column of folds, means over the folds
    slices: Scope | None = None  # likewise
    slice_dropped: np.ndarray | None = None  # the rows dropped from each of `slices`
    lost_slices: LostSlices | None = None  # None if there are none
    folds: Scope | None = None  # its one key is "fold"
    pooled: Scope | None = None  # the values over all rows, where `overall` holds means over folds
    pooled_slices: Scope | None = None
    confusion: dict[str, Cells] = field(default_factory=dict)  # by model, over all rows
    curves: Mapping[tuple[str, ClassName], Curve] = field(default_factory=dict)  # by (model, the class that is ranked)
    bins: Mapping[tuple[str, ClassName], Bins] = field(default_factory=dict)  # likewise
    decisions: Mapping[tuple[str, ClassName], Decisions] = field(default_factory=dict)  # likewise, for probabilities
    calibration_curves: Mapping[tuple[str, ClassName], CalibrationCurve] = field(default_factory=dict)  # likewise
    compared: bool = False  # whether the models are samples of the rows
    baseline_named: bool = True  # for samples, whether the user said which is the baseline
    multilabel: bool = False  # whether the classes are labels, any number of which a row may have
    notes: list[str] = field(default_factory=list)  # what was left out of the standard set, and why
    predictions: int | None = None  # how many, where some rows have several; otherwise there is one for each row
    by_each: bool = False  # whether the tables of slices name each one's slicing
    provenance: Provenance = Provenance()  # noqa: RUF009 (it is immutable, and serves pickles that lack the field)
