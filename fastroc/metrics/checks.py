"""Checks of options, and the errors and warnings that programs written for scikit-learn expect."""

import sys
import warnings
from numbers import Real

import numpy as np

from fastroc.errors import InputError, listing, quoted

ClassLabel = bool | int | float | str | np.generic


class WrongType(InputError, TypeError):
    """An error for bad input that is both a `ValueError` and a `TypeError`. Programs may be catching either."""


class UndefinedMetricWarning(UserWarning):
    """Stands in for scikit-learn's class of this name, in programs that have not loaded it."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    """Warn that a metric is undefined.

    The category is scikit-learn's if the program has imported it, so that existing warning filters keep working.
    """
    warn(message, getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", UndefinedMetricWarning))


def option_error(name: str, value: object, wanted: str) -> WrongType:
    """The error to raise when the option `name` has a bad `value`. `wanted` describes the good ones."""
    return WrongType(f"{name} must be {wanted}, not {quoted(value)}.")


def check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not ((value is None or isinstance(value, str)) and value in choices):
        raise option_error(name, value, f"one of {listing(choices)}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, (bool, np.bool_)):
        raise option_error(name, value, "True or False")


def check_pos_label(value: object) -> None:
    if not (value is None or isinstance(value, (int, str, np.bool_, Real))):
        raise option_error("pos_label", value, "a number, a bool or a string")
