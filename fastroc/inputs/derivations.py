"""The syntax of keys derived from a column: `ts:week` is a period of time, and `amount:10:100` a bin of numbers."""

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

from fastroc.errors import InputError, quoted
from fastroc.inputs.conditions import as_number

PERIODS = ("hour", "day", "week", "month")

# Returns the names of the data's columns. That may open a file, so it is called only when they are needed.
ColumnNames = Callable[[], Collection[str]]


class Period(NamedTuple):
    """The hour, day, week or month of a time. A row's key is the start of its period."""

    name: str

    def __str__(self) -> str:
        return self.name


class Edges(NamedTuple):
    """Bins of numbers, closed on the left. A row's key is its bin's number, from 0, so that keys sort as bins do."""

    texts: tuple[str, ...]  # rising numbers, as the user wrote them

    def __str__(self) -> str:
        return ":".join(self.texts)

    @property
    def labels(self) -> list[str]:
        """What a report calls each bin."""
        inner = [f"[{low}, {high})" for low, high in pairwise(self.texts)]
        return [f"(-inf, {self.texts[0]})", *inner, f"[{self.texts[-1]}, inf)"]


Derivation = Period | Edges


def parse_key(text: str, column_names: ColumnNames) -> tuple[str, Derivation | None]:
    """The column that a key is read from, and how it is derived. A column whose name holds a colon is taken whole."""
    if ":" not in text or text in (known := column_names()):
        return text, None
    colons = [place for place, letter in enumerate(text) if letter == ":"]
    cut = next((place for place in reversed(colons) if text[:place] in known), colons[0])
    column, parts = text[:cut], [part.strip() for part in text[cut + 1 :].split(":")]
    if len(parts) == 1 and parts[0].lower() in PERIODS:
        return column, Period(parts[0].lower())
    edges = [edge for edge in map(as_number, parts) if edge is not None and edge.is_finite()]
    if len(edges) < len(parts):
        raise InputError(
            f"There is no column {quoted(text)}, and {quoted(text[cut + 1 :])} is neither a period "
            f"({', '.join(PERIODS)}) nor the edges of bins, which are finite numbers as in amount:10:100."
        )
    if any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"The edges of the bins in {quoted(text)} must rise. List each once, from the least.")
    return column, Edges(tuple(parts))
