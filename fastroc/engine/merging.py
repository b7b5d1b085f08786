"""Combines partial results as they arrive, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Part = TypeVar("Part")

SLACK = 2**20  # parts with this many numbers in all may wait, however small the merged result is
PART_OVERHEAD = 4096  # a part costs as much as this many numbers however few it has


class Merger(Generic[Part]):
    """Collects parts, and merges them whenever those that wait outgrow the result so far.

    To merge after every part would take quadratic time, and to merge only at the end would hold all parts in memory.
    `merge` makes one part of several, and `size` says how many numbers a part holds.
    """

    def __init__(self, merge: Callable[[Sequence[Part]], Part], size: Callable[[Part], int]) -> None:
        self.parts: list[Part] = []
        self._merge, self._size = merge, size
        self._waiting = 0

    def add(self, part: Part) -> None:
        if self.parts:
            self._waiting += self._size(part) + PART_OVERHEAD
        self.parts.append(part)
        if self._waiting > SLACK + self._size(self.parts[0]):
            self.parts, self._waiting = [self._merge(self.parts)], 0

    def replace_last(self, part: Part) -> None:
        """Put a part in the place of the one that was added last, or that this was merged into."""
        former = self.parts.pop()
        if self.parts:
            self._waiting -= self._size(former) + PART_OVERHEAD
        self.add(part)

    def merged(self) -> Part:
        """All parts as one. There must be one at least."""
        return self._merge(self.parts)
