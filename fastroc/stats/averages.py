"""Averages over the classes, of values by (group, class). An undefined value is NaN, and is left out."""

import numpy as np


def defined(values: np.ndarray) -> np.ndarray:
    """The values, with NaN for the infinities that a division by zero leaves."""
    return np.where(np.isfinite(values), values, np.nan)


def class_shares(values: np.ndarray, rows: np.ndarray, average: str | None, least_classes: int = 1) -> np.ndarray:
    """Each class's share in the average: by its true `rows` if that is "weighted", and else alike."""
    counted = ~np.isnan(values)
    weights = counted * (rows if average == "weighted" else 1.0)
    enough = counted.sum(axis=1, keepdims=True) >= least_classes
    return np.where(enough, weights / weights.sum(axis=1, keepdims=True), np.nan)


def mean_over_classes(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The average, exactly 1 where all of the values are."""
    return (np.where(shares == 0, 0, values) * shares).sum(axis=1) / shares.sum(axis=1)


def share_slopes(values: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How a weighted average moves with a row of each class, through the classes' shares alone."""
    return np.where(shares > 0, (values - mean_over_classes(values, shares)[:, None]) * shares / rows, 0)
