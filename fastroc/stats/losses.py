"""Each row's values for the metrics of probabilities, such as its log loss."""

from collections.abc import Callable

import numpy as np

from fastroc.caching import cached_property
from fastroc.kernels import tally as kernels
from fastroc.kernels.compiler import frozen

EPSILON = float(np.finfo(np.float64).eps)


class Forecast:
    """Some rows' probabilities beside their labels.

    Either each row has the probability of being positive, and `actual` is 0 or 1 as uint8; or it has one for each
    class, `actual` is the column of its own, and `positive` is that of the positive class.
    """

    def __init__(self, proba: np.ndarray, actual: np.ndarray, positive: int = 0, epsilon: float = EPSILON) -> None:
        self.proba, self.actual, self.positive, self.epsilon = proba, actual, positive, epsilon

    @cached_property
    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probability of its own class, and the sum of its probabilities' squared errors."""
        likelihood, squared = np.empty((2, len(self.proba)))
        if self.proba.ndim == 1:
            kernels.binary_losses(frozen(self.proba), frozen(self.actual), likelihood, squared)
        else:
            actual = frozen(self.actual.astype(np.int32, copy=False))
            kernels.class_losses(frozen(self.proba), actual, likelihood, squared)
        return likelihood, squared


RowValue = Callable[[Forecast], np.ndarray]  # one number for each row


def log_loss(forecast: Forecast) -> np.ndarray:
    loss = forecast.errors[0].clip(forecast.epsilon, 1 - forecast.epsilon)
    return np.negative(np.log(loss, out=loss), out=loss)  # NumPy's logarithm is vectorised, and Numba's is not


def is_clipped(forecast: Forecast) -> np.ndarray:
    """Whether a row gave its own class so small a probability that `log_loss` clips it."""
    return forecast.errors[0] < forecast.epsilon


def squared_error(forecast: Forecast) -> np.ndarray:
    """Brier's (1950); with two classes, the usual half of it."""
    return forecast.errors[1] / 2 if forecast.proba.shape[1:] == (2,) else forecast.errors[1]


def probability(forecast: Forecast) -> np.ndarray:
    """That of the positive class."""
    return forecast.proba if forecast.proba.ndim == 1 else forecast.proba[:, forecast.positive]
