"""Tallies: sums over the rows for each combination of some keys, such as slice, label and prediction."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastroc.engine import batches
from fastroc.inputs.categorical import Categorical, combine
from fastroc.kernels.tally import add_up
from fastroc.threads import joined

LONG_RUN = 16  # sorted entries that go to one place, on average. From here on, NumPy sums them faster as runs


class Key(NamedTuple):
    """A column that rows are grouped by."""

    role: str
    of: Hashable = None  # which one, where the role has several


LABEL, FOLD, UNIT = Key("label"), Key("fold"), Key("unit")
SLICE = Key("by", 0)  # once the log is numbered. Until then, each `by` column is a key


class Term(NamedTuple):
    """The sum over the rows of their weight to this power, times up to two named columns."""

    power: int
    first: Hashable = None
    second: Hashable = None


ROWS, WEIGHT, SQUARED_WEIGHT = Term(0), Term(1), Term(2)


class TallySpec(NamedTuple):
    """What to sum, and by which keys. `ROWS` is the first term."""

    keys: tuple[Key, ...]
    terms: tuple[Term, ...]

    def covers(self, other: "TallySpec") -> bool:
        """Whether the other tally can be summed from this one."""
        return set(other.keys) <= set(self.keys) and set(other.terms) <= set(self.terms)


@dataclass
class Tally:
    """One entry for each combination of keys that occurs. Weights are in units of `2 ** exponent`.

    Terms that must be equal, such as `ROWS` and `WEIGHT` without weights, share one array.
    """

    keys: dict[Key, Categorical]
    sums: dict[Term, np.ndarray]
    exponent: int = 0

    def __len__(self) -> int:
        return len(self.sums[ROWS])

    def weighted(self, factor: np.ndarray | float, exponent: int) -> "Tally":
        """With each entry's weights times `factor`, and said to be in units of `2 ** exponent`."""
        powers = (None, factor, factor * factor)
        sums = {term: values * powers[term.power] if term.power else values for term, values in self.sums.items()}
        return Tally(self.keys, sums, exponent)

    def summed(self, keys: Sequence[Key]) -> "Tally":
        """The tally by these keys alone, sorted by their codes."""
        columns = [self.keys[key] for key in keys]
        shape = [len(column.values) for column in columns]
        if math.prod(shape) < 2**63:
            cells = combine([column.codes for column in columns], shape)
            if (rises := cells[1:] > cells[:-1]).all():
                return Tally(dict(zip(keys, columns, strict=True)), self.sums, self.exponent)
            if len(cells) > LONG_RUN * math.prod(shape) and (cells[1:] >= cells[:-1]).all():
                starts = np.append(0, rises.nonzero()[0] + 1)
                firsts = [Categorical(column.codes[starts], column.values) for column in columns]
                sums = _each_array([self.sums], lambda values: np.add.reduceat(values, starts))
                return Tally(dict(zip(keys, firsts, strict=True)), sums, self.exponent)
        return self.summed_with_places(keys)[0]

    def summed_with_places(self, keys: Sequence[Key]) -> tuple["Tally", np.ndarray]:
        """`summed`, and each entry's place in that."""
        places, entries = batches.distinct([self.keys[key] for key in keys])
        return Tally(dict(zip(keys, entries, strict=True)), _added([self.sums], places, entries), self.exponent), places

    def places(self, keys: Sequence[Key]) -> np.ndarray:
        """Each entry's place in the tally by these keys alone."""
        return batches.distinct([self.keys[key] for key in keys])[0]


def empty(keys: Mapping[Key, Categorical], terms: Sequence[Term]) -> Tally:
    """A tally of no rows, with keys like these."""
    none = {key: Categorical(column.codes[:0].copy(), column.values) for key, column in keys.items()}
    return Tally(none, dict.fromkeys(terms, np.zeros(0)))


def size(tally: Tally) -> int:
    """How many sums a tally holds."""
    return len(tally) * len(set(map(id, tally.sums.values())))


def merge(tallies: Sequence[Tally]) -> Tally:
    """One tally of them all. They have the same keys and terms."""
    tallies = [part for part in tallies if len(part)] or tallies[:1]
    if len(tallies) == 1:
        return tallies[0]
    top = max(part.exponent for part in tallies)
    tallies = [part.weighted(2.0 ** (part.exponent - top), top) if part.exponent < top else part for part in tallies]
    keys = list(tallies[0].keys)
    places, entries = batches.distinct([batches.concatenated([part.keys[key] for part in tallies]) for key in keys])
    return Tally(dict(zip(keys, entries, strict=True)), _added([part.sums for part in tallies], places, entries), top)


def _added(
    parts: Sequence[Mapping[Term, np.ndarray]], places: np.ndarray, entries: Sequence[Categorical]
) -> dict[Term, np.ndarray]:
    """The parts' entries, end to end, added to their places."""
    return _each_array(parts, lambda values: add_up(places, len(entries[0].codes), values))


def _each_array(
    parts: Sequence[Mapping[Term, np.ndarray]], function: Callable[[np.ndarray], np.ndarray]
) -> dict[Term, np.ndarray]:
    """`function` of each term's entries in the parts, end to end. Terms that share their arrays share the result."""
    by_identity: dict[tuple[int, ...], np.ndarray] = {}
    results = {}
    for term in parts[0]:
        arrays = [part[term] for part in parts]
        if (identity := tuple(map(id, arrays))) not in by_identity:
            by_identity[identity] = function(joined(arrays))
        results[term] = by_identity[identity]
    return results
