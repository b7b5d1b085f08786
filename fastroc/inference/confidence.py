"""Critical values and p-values, from the normal distribution or from Student's t."""

from statistics import NormalDist

import numpy as np

Floats = np.ndarray | float
Degrees = np.ndarray | None  # of freedom, in each group; None or infinite for the normal distribution

SERIES_DEGREES = 30  # from here on, the series for Student's t is exact to seven digits at the usual levels
HILL_LIMIT = 8  # with so many degrees or more, and a statistic up to this, a p-value is exact to five digits


def critical_value(level: float, degrees: Degrees = None) -> Floats:
    """How many standard errors a two-sided interval reaches."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    if degrees is None:
        return z
    # Fisher's series (Abramowitz and Stegun, 26.7.5) is many times quicker than the inverse, and spares an import.
    square, inverse = z * z, 1 / degrees
    first, second = (square + 1) / 4, ((5 * square + 16) * square + 3) / 96
    third = (((3 * square + 19) * square + 17) * square - 15) / 384
    fourth = ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160
    critical = z + inverse * (z * first + inverse * (z * second + inverse * (z * third + inverse * (z * fourth))))
    if (few := degrees < SERIES_DEGREES).any():
        from scipy.special import stdtrit

        distinct, places = np.unique(degrees[few], return_inverse=True)
        critical[few] = stdtrit(distinct, (1 + level) / 2)[places]
    return critical


def p_value(statistic: np.ndarray, degrees: Degrees = None) -> np.ndarray:
    """The chance of a statistic that lies as far from zero, on either side."""
    from scipy.special import ndtr, stdtr

    distance = np.abs(statistic)
    if degrees is None:
        return 2 * ndtr(-distance)
    # Hill's (1970) transformation to a normal deviate is several times quicker than the distribution function.
    degrees = np.minimum(degrees, 1e15)
    scale, y = 48 * (degrees - 0.5) ** 2, (degrees - 0.5) * np.log1p(distance * distance / degrees)
    correction = ((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + scale) + y + 3) / scale
    tail = ndtr(-(1 + correction) * np.sqrt(y))
    if (beyond := (degrees < HILL_LIMIT) | (distance > HILL_LIMIT)).any():
        tail[beyond] = stdtr(degrees[beyond], -distance[beyond])
    return 2 * tail


def degrees_of(units: np.ndarray) -> np.ndarray:
    """The degrees of freedom of a variance that rests on so many effective units."""
    return np.fmax(units - 1, 1)
