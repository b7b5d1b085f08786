"""Seeded, stratified splits of rows: holdouts and folds, also as scikit-learn splitters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastroc.engine import dealing
from fastroc.errors import InputError, listing, quoted
from fastroc.inputs import keys
from fastroc.inputs.categorical import Categorical, code_integers, cross, recode, unify
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.memory.arrays import as_columns
from fastroc.kernels.compiler import frozen
from fastroc.options import whole_number
from fastroc.threads import usable_cores

DEFAULT_SHARES = (2 / 3, 1 / 3)
SUM_TOLERANCE = 1e-6  # float32 shares pass; 0.33 three times does not
BANDS = 10  # strata of a regression target


def split(
    y: Any, shares: Iterable[float] = DEFAULT_SHARES, *, stratify: bool = True, groups: Any = None, seed: int = 0
) -> tuple[np.ndarray, ...]:
    """One sorted array of row indexes for each share. A group is never divided.

    Without groups each size is within one row of its share, and with `stratify` so is each class's.

    >>> [len(part) for part in split([0, 1] * 50, (0.5, 0.3, 0.2))]
    [50, 30, 20]
    """
    shares, seed = checked_shares(shares), whole_number("seed", seed, 0)
    parts = _Rows.of(None, y, groups, stratify).deal(shares, seed)
    return tuple(np.flatnonzero(parts == part) for part in range(len(shares)))


class _Splitter:
    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's metadata routing for `groups`. Only scikit-learn calls this."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request


@dataclass(frozen=True)
class KFold(_Splitter):
    """k folds, each tested once in each repeat. It works as `cv=` in scikit-learn."""

    k: int = 10
    repeats: int = field(default=1, kw_only=True)
    stratify: bool = field(default=True, kw_only=True)
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        whole_number("The number of folds", self.k, 2)
        whole_number("repeats", self.repeats, 1)
        whole_number("seed", self.seed, 0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """How many pairs `split` yields."""
        return int(self.k) * int(self.repeats)

    def assign(self, y: Any, groups: Any = None) -> np.ndarray:
        """Each row's fold in the first repeat, 0..k-1, as int32."""
        rows = _Rows.of(None, y, groups, self.stratify)
        return rows.deal(fold_shares(self.k, len(rows.strata)), self.seed).astype(np.int32, copy=False)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The sorted `(train, test)` indexes of each fold, repeat after repeat. A group is never divided."""
        rows = _Rows.of(X, y, groups, self.stratify)
        return rows.pairs(fold_shares(self.k, len(rows.strata)), range(self.k), self.repeats, self.seed)


@dataclass(frozen=True)
class Holdout(_Splitter):
    """A test part of this share, drawn anew in each repeat. It works as `cv=` in scikit-learn."""

    test: float = 1 / 3
    repeats: int = field(default=1, kw_only=True)
    stratify: bool = field(default=True, kw_only=True)
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.test, Real) and 0 < float(self.test) < 1):
            raise InputError(f"test must be a share between 0 and 1, as in 0.25, but is {quoted(self.test)}.")
        whole_number("repeats", self.repeats, 1)
        whole_number("seed", self.seed, 0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """How many pairs `split` yields."""
        return int(self.repeats)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The sorted `(train, test)` indexes of each repeat. A group is never divided."""
        shares = (1 - float(self.test), float(self.test))
        return _Rows.of(X, y, groups, self.stratify).pairs(shares, [1], self.repeats, self.seed)


def checked_shares(shares: Any) -> tuple[float, ...]:
    """Two or more positive shares that sum to one."""
    given = list(shares) if isinstance(shares, Iterable) else []
    if len(given) < 2 or not all(isinstance(share, Real) and float(share) > 0 for share in given):
        raise InputError(f"shares must be two or more positive numbers, as in (0.9, 0.1), but is {quoted(shares)}.")
    found = tuple(map(float, given))
    if not math.isclose(sum(found), 1, abs_tol=SUM_TOLERANCE):
        raise InputError(f"The shares {listing(found)} sum to {sum(found):.7g}, but must sum to 1.")
    return found


def fold_shares(folds: int, rows: int) -> tuple[float, ...]:
    """The equal shares of this many folds."""
    if folds > rows:
        raise InputError(f"Cannot make {folds:,} folds of {rows:,} rows. Ask for fewer folds.")
    return (1 / int(folds),) * int(folds)


def filled_quotas(class_rows: np.ndarray, shares: Sequence[float], seed: dealing.Seed) -> np.ndarray:
    """The rows of each class that each part gets, unless a part would get none."""
    quotas = dealing.quotas(class_rows, shares, seed)
    sizes = quotas.sum(axis=0)
    if not sizes.all():
        raise InputError(
            f"Cannot make {len(shares):,} parts of {sizes.sum():,} rows: the share {shares[sizes.argmin()]:.3g} "
            "would get none. Ask for fewer parts, or for larger shares."
        )
    return quotas


def row_count(data: Any, name: str) -> int:
    """The rows of an array, a sparse matrix, a table or a list."""
    try:
        return int(data.shape[0]) if hasattr(data, "shape") else len(data)
    except (TypeError, IndexError):
        raise InputError(f"{name} must be an array, a table or a list, but is {quoted(data)}.") from None


def sorted_codes(column: Any, name: str) -> Categorical:
    """Code a result of `as_columns` by its sorted values, so that the form that it came in does not matter."""
    try:
        if isinstance(column, np.ndarray) and column.ndim > 1:
            raise ColumnFault(f"holds {column.shape[1]} values in each row", "Give a column of single values.")
        coded = keys.code_labels(column)
        if (missing := keys.null_rows(coded)) is not None:
            raise ColumnFault(f"has a missing value at index {missing.argmax()}", "Fill it in, or leave the row out.")
    except ColumnFault as fault:
        raise InputError(f"The column {name} {fault.problem}. {fault.remedy}") from None
    values, (places,) = unify([coded.values], sort=True)
    return coded.map_values(Categorical(places, values))


class _Rows(NamedTuple):
    """What a split needs to know of the rows, which its repeats share."""

    strata: np.ndarray  # each row's code
    stratum_rows: np.ndarray
    groups: np.ndarray | None  # each row's code
    group_stratum_rows: Sequence[np.ndarray]

    @staticmethod
    def of(X: Any, y: Any, groups: Any, stratify: bool) -> "_Rows":
        given = {name: data for name, data in (("X", X), ("y", y), ("groups", groups)) if data is not None}
        lengths = {name: row_count(data, name) for name, data in given.items()}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"The numbers of rows differ: {found}.")
        if not any(lengths.values()):
            raise InputError("There are no rows to split.")
        used = ("y", "groups") if stratify and not hasattr(y, "tocsr") else ("groups",)
        columns = as_columns({name: given[name] for name in used if name in given})
        if "y" in columns and getattr(columns["y"], "ndim", 1) == 1:
            strata = _strata(sorted_codes(columns["y"], "y"))
        else:
            strata = Categorical(frozen(np.zeros(max(lengths.values()), np.uint8)), np.zeros(1, np.int64))
        counts = dealing.count_codes(strata.codes, len(strata.values), usable_cores())
        if groups is None:
            return _Rows(strata.codes, counts, None, ())
        coded = sorted_codes(columns["groups"], "groups")
        pairs, table = cross([coded.codes, strata.codes], [len(coded.values), len(strata.values)])
        return _Rows(strata.codes, counts, coded.codes, (*table, np.bincount(pairs)))

    def deal(self, shares: Sequence[float], seed: int, repeat: int = 0) -> np.ndarray:
        """Each row's part."""
        seeds = (seed, repeat) if repeat else seed
        if self.groups is not None:
            return recode(self.groups, dealing.deal_groups(self.group_stratum_rows, shares, seeds), len(shares))
        quotas = filled_quotas(self.stratum_rows, shares, seeds)
        return dealing.deal(self.strata, np.zeros_like(self.stratum_rows), quotas, seeds, usable_cores())

    def pairs(
        self, shares: Sequence[float], tested: Sequence[int], repeats: int, seed: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `(train, test)` indexes for each tested part of each repeat."""
        for repeat in range(repeats):
            parts = self.deal(shares, seed, repeat)
            for train, test in dealing.held_out(parts, len(shares), tested, usable_cores()):
                yield train, test


def _strata(labels: Categorical) -> Categorical:
    """The classes, or for fractional numbers, bands of about equal size."""
    if str(getattr(labels.values, "type", None)) != "double" or not np.modf(np.from_dlpack(labels.values))[0].any():
        return labels
    counts = np.bincount(labels.codes)
    return labels.map_values(code_integers((np.cumsum(counts) - counts) * BANDS // len(labels.codes)))
