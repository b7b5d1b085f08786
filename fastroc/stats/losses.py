"""Each row's log loss and squared error."""

from typing import NamedTuple

import numpy as np

from fastroc.kernels import tally as kernels
from fastroc.kernels.compiler import frozen

EPSILON = float(np.finfo(np.float64).eps)


class Losses(NamedTuple):
    loss: np.ndarray
    squared_error: np.ndarray  # summed over the classes of a matrix
    clipped: np.ndarray  # the rows that gave their own class less than epsilon


def _from_likelihood(likelihood: np.ndarray, squared_error: np.ndarray, epsilon: float) -> Losses:
    clipped = (likelihood < epsilon).nonzero()[0]
    np.log(likelihood.clip(epsilon, 1 - epsilon, out=likelihood), out=likelihood)  # NumPy's logarithm is vectorised
    return Losses(np.negative(likelihood, out=likelihood), squared_error, clipped)


def of_scores(score: np.ndarray, positive: np.ndarray, epsilon: float = EPSILON) -> Losses:
    """From the probability of being positive, and uint8 labels."""
    likelihood, squared_error = np.empty(len(score)), np.empty(len(score))
    kernels.binary_losses(frozen(score), frozen(positive), likelihood, squared_error)
    return _from_likelihood(likelihood, squared_error, epsilon)


def of_matrix(proba: np.ndarray, column: np.ndarray, epsilon: float = EPSILON) -> Losses:
    """From each class's probability, and the column of each row's own class."""
    likelihood, squared_error = np.empty(len(proba)), np.empty(len(proba))
    kernels.class_losses(frozen(proba), frozen(column.astype(np.int32, copy=False)), likelihood, squared_error)
    return _from_likelihood(likelihood, squared_error, epsilon)
