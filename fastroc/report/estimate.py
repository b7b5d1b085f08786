"""Single figures, as a report hands them out."""

import operator
from collections.abc import Callable
from dataclasses import astuple, dataclass
from numbers import Real
from typing import TypeVar

from fastroc.report import wording

Outcome = TypeVar("Outcome")


def _on_values(operation: Callable[[float, float], Outcome]) -> Callable[["_Figure", "float | _Figure"], Outcome]:
    """An operator that works on a figure's value, with a number or another figure."""

    def method(self: "_Figure", other: "float | _Figure") -> Outcome:
        if isinstance(other, _Figure):
            return operation(self.value, other.value)
        return operation(self.value, other) if isinstance(other, Real) else NotImplemented

    return method


@dataclass(frozen=True, slots=True, eq=False)
class _Figure:
    """It acts as its value in arithmetic and comparisons, except that two figures are equal only in all fields."""

    value: float
    low: float
    high: float
    se: float

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Figure):
            return astuple(self) == astuple(other)
        return self.value == other if isinstance(other, Real) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __round__(self, digits: int | None = None) -> float:
        return round(self.value, digits)

    def __neg__(self) -> float:
        return -self.value

    def __abs__(self) -> float:
        return abs(self.value)

    __lt__ = _on_values(operator.lt)
    __le__ = _on_values(operator.le)
    __gt__ = _on_values(operator.gt)
    __ge__ = _on_values(operator.ge)
    __add__ = __radd__ = _on_values(operator.add)
    __mul__ = __rmul__ = _on_values(operator.mul)
    __sub__ = _on_values(operator.sub)
    __rsub__ = _on_values(lambda value, other: other - value)
    __truediv__ = _on_values(operator.truediv)
    __rtruediv__ = _on_values(lambda value, other: other / value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)


@dataclass(frozen=True, slots=True, eq=False)
class Estimate(_Figure):
    """A metric's value and interval. What is undefined or was not computed is NaN, and `note` says why."""

    method: str
    note: str
    grade: str | None

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return wording.count(self.value)
        return " ".join(wording.with_interval(self.value, self.low, self.high)).strip()


@dataclass(frozen=True, slots=True, eq=False)
class Difference(_Figure):
    """A model's metric minus the baseline's, on the same rows, with a two-sided test of no difference."""

    z: float
    p_value: float
    method: str
    note: str

    def __str__(self) -> str:
        shown = " ".join(wording.with_interval(self.value, self.low, self.high, sign="+")).strip()
        p_value = wording.p_value(self.p_value)
        return f"{shown}, p {p_value}" if p_value else shown
