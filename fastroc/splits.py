"""Seeded, stratified splits of rows: holdouts and folds, also as scikit-learn splitters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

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

if TYPE_CHECKING:
    from sklearn.utils.metadata_routing import MetadataRequest

    from fastroc.argument_types import Array

DEFAULT_SHARES = (2 / 3, 1 / 3)
SUM_TOLERANCE = 1e-6  # float32 shares pass; 0.33 three times does not
_QUANTILE_STRATA = 10  # of a regression target


def split(
    y: Array,
    shares: Iterable[float] = DEFAULT_SHARES,
    *,
    stratify: bool = True,
    groups: Array | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, ...]:
    """Split rows at random into parts, such as training, validation and test.

    Without `groups`, each part's size is within one row of its share, and with `stratify` so is each class's.

    Parameters
    ----------
    y : array
        Each row's class, or a regression target.
    shares : sequence of float, default (2/3, 1/3)
        The size of each part: two or more positive numbers that sum to 1.
    stratify : bool, default True
        Whether each class is shared out on its own. For fractional numbers, each tenth of the sorted values is.
    groups : array, optional
        Each row's group, such as its patient. A group is never divided between parts.
    seed : int, default 0
        The same labels, groups and seed give the same parts.

    Returns
    -------
    tuple of arrays
        The sorted row indexes of each part.

    Raises
    ------
    InputError
        If a label or group is missing, the shares do not sum to 1, or a part would be empty.

    Examples
    --------
    >>> train, validation, test = fr.split([0, 1] * 50, (0.5, 0.3, 0.2))
    >>> len(train), len(validation), len(test)
    (50, 30, 20)
    """
    shares, seed = checked_shares(shares), whole_number("seed", seed, 0)
    parts = _Rows.of(None, y, groups, stratify).parts(shares, seed)
    return tuple(np.flatnonzero(parts == part) for part in range(len(shares)))


class _Splitter:
    """What `KFold` and `Holdout` share."""

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask scikit-learn's metadata routing for `groups`. Only scikit-learn calls this."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request


@dataclass(frozen=True)
class KFold(_Splitter):
    """A splitter for k-fold cross-validation. It works as `cv=` in `cross_validate` and in scikit-learn.

    Parameters
    ----------
    k : int, default 10
        The number of folds, at least 2.
    repeats : int, default 1
        How many times the folds are drawn anew. Each row is tested once in each repeat.
    stratify : bool, default True
        Whether each part keeps the classes' shares, as in `fr.split`.
    seed : int, default 0
        The same labels, groups and seed give the same parts.

    Raises
    ------
    InputError
        If a number is out of its range.

    Examples
    --------
    >>> y = [0, 1] * 6
    >>> [len(test) for train, test in fr.KFold(3, repeats=2).split(y, y)]
    [4, 4, 4, 4, 4, 4]
    """

    k: int = 10
    repeats: int = field(default=1, kw_only=True)
    stratify: bool = field(default=True, kw_only=True)
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        whole_number("The number of folds", self.k, 2)
        whole_number("repeats", self.repeats, 1)
        whole_number("seed", self.seed, 0)

    def get_n_splits(self, X: Array | None = None, y: Array | None = None, groups: Array | None = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups : optional
            Ignored. scikit-learn passes them.

        Returns
        -------
        int
            How many pairs the method `split` yields.

        Examples
        --------
        >>> fr.KFold(5, repeats=2).get_n_splits()
        10
        """
        return int(self.k) * int(self.repeats)

    def assign(self, y: Array, groups: Array | None = None) -> np.ndarray:
        """Give each row the number of its fold, in the first repeat.

        Parameters
        ----------
        y : array
            Each row's class.
        groups : array, optional
            Each row's group. A group is never divided between folds.

        Returns
        -------
        array of int32
            A number from 0 to k - 1 for each row.

        Raises
        ------
        InputError
            If a label or group is missing, or there are more folds than rows or groups.

        Examples
        --------
        >>> sorted(fr.KFold(3).assign([0, 0, 0, 1, 1, 1]).tolist())
        [0, 0, 1, 1, 2, 2]
        """
        rows = _Rows.of(None, y, groups, self.stratify)
        return rows.parts(fold_shares(self.k, len(rows.strata)), self.seed).astype(np.int32, copy=False)

    def split(self, X: Array, y: Array | None = None, groups: Array | None = None) -> Iterator[tuple[np.ndarray, ...]]:
        """Give the training and test rows of each fold, one repeat after the other.

        Parameters
        ----------
        X : array, sparse matrix, table or list
            The features. Only their number of rows is used.
        y : array, optional
            Each row's class, to stratify by. Without it, the parts are plain random ones.
        groups : array, optional
            Each row's group. A group is never divided between training and test.

        Returns
        -------
        iterator of (train, test)
            Two sorted arrays of row indexes for each split.

        Raises
        ------
        InputError
            If the numbers of rows differ, a label or group is missing, or a part would be empty.

        Examples
        --------
        >>> train, test = next(fr.KFold(5, repeats=2).split(range(100)))
        >>> len(train), len(test)
        (80, 20)
        """
        rows = _Rows.of(X, y, groups, self.stratify)
        return rows.pairs(fold_shares(self.k, len(rows.strata)), range(self.k), self.repeats, self.seed)


@dataclass(frozen=True)
class Holdout(_Splitter):
    """A splitter that holds out one random test part. It works as `cv=` in `cross_validate` and in scikit-learn.

    Parameters
    ----------
    test : float, default 1/3
        The test part's share of the rows, between 0 and 1.
    repeats : int, default 1
        How many times the test part is drawn anew. A row may then be tested several times, or never.
    stratify : bool, default True
        Whether each part keeps the classes' shares, as in `fr.split`.
    seed : int, default 0
        The same labels, groups and seed give the same parts.

    Raises
    ------
    InputError
        If a number is out of its range.

    Examples
    --------
    >>> y = [0, 1] * 50
    >>> [len(test) for train, test in fr.Holdout(0.2, repeats=3).split(y, y)]
    [20, 20, 20]
    """

    test: float = 1 / 3
    repeats: int = field(default=1, kw_only=True)
    stratify: bool = field(default=True, kw_only=True)
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.test, Real) and 0 < float(self.test) < 1):
            raise InputError(f"test must be a share between 0 and 1, as in 0.25, but is {quoted(self.test)}.")
        whole_number("repeats", self.repeats, 1)
        whole_number("seed", self.seed, 0)

    def get_n_splits(self, X: Array | None = None, y: Array | None = None, groups: Array | None = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups : optional
            Ignored. scikit-learn passes them.

        Returns
        -------
        int
            How many pairs the method `split` yields.

        Examples
        --------
        >>> fr.Holdout(0.25, repeats=3).get_n_splits()
        3
        """
        return int(self.repeats)

    def split(self, X: Array, y: Array | None = None, groups: Array | None = None) -> Iterator[tuple[np.ndarray, ...]]:
        """Give the training and test rows of each repeat.

        Parameters
        ----------
        X : array, sparse matrix, table or list
            The features. Only their number of rows is used.
        y : array, optional
            Each row's class, to stratify by. Without it, the parts are plain random ones.
        groups : array, optional
            Each row's group. A group is never divided between training and test.

        Returns
        -------
        iterator of (train, test)
            Two sorted arrays of row indexes for each split.

        Raises
        ------
        InputError
            If the numbers of rows differ, a label or group is missing, or a part would be empty.

        Examples
        --------
        >>> train, test = next(fr.Holdout(0.25, repeats=3).split(range(100)))
        >>> len(train), len(test)
        (75, 25)
        """
        shares = (1 - float(self.test), float(self.test))
        return _Rows.of(X, y, groups, self.stratify).pairs(shares, [1], self.repeats, self.seed)


def checked_shares(shares: Iterable[float]) -> tuple[float, ...]:
    """Two or more positive shares that sum to one."""
    given = list(shares) if isinstance(shares, Iterable) else []
    if len(given) < 2 or not all(isinstance(share, Real) and float(share) > 0 for share in given):
        raise InputError(f"shares must be two or more positive numbers, as in (0.9, 0.1), but is {quoted(shares)}.")
    numbers = tuple(map(float, given))
    if not math.isclose(sum(numbers), 1, abs_tol=SUM_TOLERANCE):
        raise InputError(f"The shares {listing(numbers)} sum to {sum(numbers):.7g}, but must sum to 1.")
    return numbers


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


def sorted_codes(column: Array, name: str) -> Categorical:
    """Number a column's values in sorted order, so that a split does not depend on the column's container."""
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
    group_stratum_rows: Sequence[np.ndarray]  # for each pair of group and stratum that occurs: both codes, and its rows

    @staticmethod
    def of(X: Array | None, y: Array | None, groups: Array | None, stratify: bool) -> _Rows:
        given = {name: data for name, data in (("X", X), ("y", y), ("groups", groups)) if data is not None}
        lengths = {name: row_count(data, name) for name, data in given.items()}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"The numbers of rows differ: {listed}.")
        if not any(lengths.values()):
            raise InputError("There are no rows to split.")
        is_sparse = hasattr(y, "tocsr")
        used = ("y", "groups") if stratify and not is_sparse else ("groups",)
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

    def parts(self, shares: Sequence[float], seed: int, repeat: int = 0) -> np.ndarray:
        """Each row's part."""
        seeds = (seed, repeat) if repeat else seed
        if self.groups is not None:
            return recode(self.groups, dealing.deal_groups(self.group_stratum_rows, shares, seeds), len(shares))
        quotas = filled_quotas(self.stratum_rows, shares, seeds)
        return dealing.deal(self.strata, np.zeros_like(self.stratum_rows), quotas, seeds, usable_cores())

    def pairs(
        self, shares: Sequence[float], tested: Sequence[int], repeats: int, seed: int
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """The `(train, test)` indexes for each tested part of each repeat."""
        for repeat in range(repeats):
            yield from dealing.held_out(self.parts(shares, seed, repeat), len(shares), tested, usable_cores())


def _strata(labels: Categorical) -> Categorical:
    """The classes, or for fractional numbers, bands of about equal size."""
    are_floats = str(getattr(labels.values, "type", None)) == "double"  # floats are held in an Arrow array
    if not are_floats or not np.modf(np.from_dlpack(labels.values))[0].any():
        return labels
    counts = np.bincount(labels.codes)
    return labels.map_values(code_integers((np.cumsum(counts) - counts) * _QUANTILE_STRATA // len(labels.codes)))
