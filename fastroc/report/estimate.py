"""Single figures, as a report hands them out."""

from dataclasses import dataclass

from fastroc.report import wording


@dataclass(frozen=True, slots=True)
class _Figure:
    value: float
    low: float
    high: float
    se: float

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)


@dataclass(frozen=True, slots=True)
class Estimate(_Figure):
    """A metric's value and interval. What is undefined or was not computed is NaN, and `note` says why."""

    method: str
    note: str
    grade: str | None

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return wording.count(self.value)
        return " ".join(wording.with_interval(self.value, self.low, self.high)).strip()


@dataclass(frozen=True, slots=True)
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
