"""Checks of options, and the errors and warnings that programs written for scikit-learn expect."""

import sys
import warnings
from numbers import Real
from typing import Any

import numpy as np

from fastroc.errors import InputError, listing, quoted


class WrongType(InputError, TypeError):
    """A refusal that scikit-learn's users may be catching as either a `ValueError` or a `TypeError`."""


class UndefinedMetricWarning(UserWarning):
    """Stands in for scikit-learn's class of this name, in programs that have not loaded it."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    """Warn in scikit-learn's own category if it is loaded, as it must be for a filter to name it."""
    warn(message, getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", UndefinedMetricWarning))


def refusal(name: str, value: Any, wanted: str) -> WrongType:
    return WrongType(f"{name} must be {wanted}, not {quoted(value)}.")


def check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if not ((value is None or isinstance(value, str)) and value in choices):
        raise refusal(name, value, f"one of {listing(choices)}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, (bool, np.bool_)):
        raise refusal(name, value, "True or False")


def check_pos_label(value: Any) -> None:
    if not (value is None or isinstance(value, (int, str, np.bool_, Real))):
        raise refusal("pos_label", value, "a number, a bool or a string")
