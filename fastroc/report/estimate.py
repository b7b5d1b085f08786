"""`Estimate` and `Difference`: one number with its interval, as a report hands it out."""

import operator
from collections.abc import Callable
from dataclasses import astuple, dataclass
from numbers import Real
from typing import TypeVar

from fastroc.report import wording

Result = TypeVar("Result")


def _on_values(operation: Callable[[float, float], Result]) -> Callable[["_Number", "float | _Number"], Result]:
    """An operator that works on `value`, with a plain number or another `_Number`."""

    def method(self: "_Number", other: "float | _Number") -> Result:
        if isinstance(other, _Number):
            return operation(self.value, other.value)
        return operation(self.value, other) if isinstance(other, Real) else NotImplemented

    return method


@dataclass(frozen=True, slots=True, eq=False)
class _Number:
    """It acts as its value in arithmetic and comparisons. Two of them are equal only if all their fields are."""

    value: float
    low: float
    high: float
    se: float

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Number):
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
class Estimate(_Number):
    """A metric's value with its confidence interval, as `Report.get` returns it.

    It acts as its value in arithmetic, comparisons, `float()` and format specifications. Printed, it shows the
    interval too. A number that is undefined or was not computed is NaN.

    Attributes
    ----------
    value : float
        The metric on the rows that were evaluated. An unweighted count is an `int`.
    low, high : float
        The ends of the confidence interval.
    se : float
        The standard error.
    method : str
        How the interval was made.
    note : str
        Why a number is NaN or needs care. It is empty if there is nothing to say.
    grade : str or None
        The textbook's band for the value, such as `"good"`, if the metric has bands. See docs/metrics.md#grades.

    Examples
    --------
    >>> accuracy = fr.from_table([[40, 10], [10, 40]])["accuracy"]
    >>> print(accuracy)
    0.8000 [0.7112, 0.8666]
    >>> accuracy > 0.75, f"{accuracy:.0%}"
    (True, '80%')
    """

    method: str
    note: str
    grade: str | None

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return wording.count(self.value)
        return wording.with_interval_text(self.value, self.low, self.high)


@dataclass(frozen=True, slots=True, eq=False)
class Difference(_Number):
    """One model's metric minus another's, with a test of no difference, as `Report.diff` returns it.

    Like an `Estimate`, it acts as its value, and a number that is undefined or was not computed is NaN.

    Attributes
    ----------
    value : float
        The model's value minus the baseline's.
    low, high : float
        The ends of the difference's confidence interval.
    se : float
        The standard error of the difference.
    z : float
        The test statistic.
    p_value : float
        The two-sided p-value. It is not adjusted for other comparisons; `p_holm` in the table `diffs` is.
    method : str
        How the interval and the test were made.
    note : str
        Why a number is NaN or needs care. It is empty if there is nothing to say.

    Examples
    --------
    >>> scores = {"old": [0.9, 0.6, 0.4, 0.1] * 25, "new": [0.9, 0.4, 0.6, 0.1] * 25}
    >>> gain = fr.evaluate(label=[1, 0, 1, 0] * 25, score=scores).diff("auc", "new")
    >>> gain.value, gain.low > 0, gain.p_value < 0.05
    (0.25, True, True)
    """

    z: float
    p_value: float
    method: str
    note: str

    def __str__(self) -> str:
        shown = wording.with_interval_text(self.value, self.low, self.high, sign="+")
        p_value = wording.p_value(self.p_value)
        return f"{shown}, p {p_value}" if p_value else shown
