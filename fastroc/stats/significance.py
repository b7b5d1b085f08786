"""Tests of a confusion table, its cross table, and Holm's adjustment. The tests assume independent, unweighted rows."""

import math
from typing import NamedTuple

import numpy as np

from fastroc.results import Cells

DENSE_CLASSES = 100  # past this many, a cross table lists only the cells that are not empty


class CrossTable(NamedTuple):
    """One entry per cell, in the order of rows and then columns. A share of nothing is NaN."""

    actual: np.ndarray
    predicted: np.ndarray
    counts: np.ndarray
    chi2: np.ndarray
    row_share: np.ndarray
    column_share: np.ndarray
    total_share: np.ndarray


class Outcome(NamedTuple):
    """A test's result, NaN where the table does not allow it."""

    statistic: float = math.nan
    p_value: float = math.nan


def margins(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Each class's actual and predicted total."""
    size, counts = len(cells.classes), cells.counts.astype(float, copy=False)
    return np.bincount(cells.actual, counts, size), np.bincount(cells.predicted, counts, size)


def dense(cells: Cells) -> np.ndarray:
    """The whole table, rows actual."""
    table = np.zeros((len(cells.classes),) * 2, cells.counts.dtype)
    table[cells.actual, cells.predicted] = cells.counts
    return table


def cross_table(cells: Cells) -> CrossTable:
    """Each cell's shares, and its contribution to Pearson's chi-square."""
    size = len(cells.classes)
    if size <= DENSE_CLASSES:
        actual, predicted = np.divmod(np.arange(size * size), size)
        counts = dense(cells).ravel()
    else:
        _, actual, predicted, counts = cells
    rows, columns = margins(cells)
    total = rows.sum()
    with np.errstate(all="ignore"):
        expected = rows[actual] / total * columns[predicted]
        chi2 = (counts - expected) / expected * (counts - expected)
        shares = counts / rows[actual], counts / columns[predicted], counts / total
    return CrossTable(actual, predicted, counts, chi2, *shares)


def table_tests(cells: Cells) -> dict[str, Outcome]:
    """Every test that applies to a table of this size, by name."""
    outcomes = {"kappa": kappa_test(cells), "chi2": _independence(cells)}
    if len(cells.classes) == 2:
        outcomes["mcnemar"] = _mcnemar(cells)
    return outcomes | {"no_information_rate": _no_information_rate(cells)}


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) step-down adjustment. A NaN stays, and does not count as a test."""
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tests]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def _correct(cells: Cells) -> float:
    return float(cells.counts[cells.actual == cells.predicted].sum())


def _chi2_outcome(statistic: float, freedom: int) -> Outcome:
    from scipy.special import chdtrc

    return Outcome(statistic, float(chdtrc(freedom, statistic)))


def kappa_test(cells: Cells) -> Outcome:
    """Two-sided, with the variance under chance agreement of Fleiss, Cohen and Everitt (1969)."""
    rows, columns = margins(cells)
    if min(np.count_nonzero(rows), np.count_nonzero(columns)) < 2:
        return Outcome()
    total = rows.sum()
    rows, columns = rows / total, columns / total
    chance = rows @ columns
    # The paper's Pe + Pe^2 - sum(rc(r + c)), as terms that cannot cancel when one class holds nearly all rows.
    both = rows * columns
    spread = both @ ((1 - rows) * (1 - columns)) + 2 * (both[1:] @ np.cumsum(both)[:-1])
    if spread == 0:
        return Outcome()
    z = float((_correct(cells) / total - chance) / math.sqrt(spread / total))
    return Outcome(z, math.erfc(abs(z) / math.sqrt(2)))


def _independence(cells: Cells) -> Outcome:
    """Pearson's chi-square over the rows and columns that are not empty, without a continuity correction."""
    rows, columns = margins(cells)
    freedom = int(np.count_nonzero(rows) - 1) * int(np.count_nonzero(columns) - 1)
    if freedom < 1:
        return Outcome()
    table, total = cross_table(cells), rows.sum()
    # A cell that is not listed is empty, and contributes what was expected of it.
    unlisted = total - np.bincount(table.actual, columns[table.predicted], len(rows))
    return _chi2_outcome(float(np.nansum(table.chi2) + rows @ unlisted / total), freedom)


def _mcnemar(cells: Cells) -> Outcome:
    """One kind of error against the other, with Edwards's (1948) continuity correction."""
    (_, one), (other, _) = dense(cells).tolist()
    return _chi2_outcome(max(abs(one - other) - 1, 0) ** 2 / (one + other), 1) if one + other else Outcome()


def _no_information_rate(cells: Cells) -> Outcome:
    """The largest class's share, and the chance that always guessing it does at least as well as the model."""
    from scipy.special import betainc

    rows, _ = margins(cells)
    total, correct = rows.sum(), _correct(cells)
    if total == 0:
        return Outcome()
    rate = float(rows.max() / total)
    return Outcome(rate, float(betainc(correct, total - correct + 1, rate)) if correct else 1.0)
