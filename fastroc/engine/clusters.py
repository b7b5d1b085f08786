"""Counts a log's clusters in bounded memory.

While they are few, all their ids are kept. Past that, only a *sketch* is: the k ids with the least hashes. The largest
of those hashes gives an estimate of the number of clusters (the "k minimum values" of Beyer and others, 2007).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastroc.engine.numbering import KeyTable, hashed

MOST_LISTED = 2**16  # with more clusters than this, their ids are not kept
SKETCH = 2**13  # the k of a sketch, which gives its estimate a standard error of 1.1%
HASHES = 2**31  # the number of possible hashes


class ClusterIds(NamedTuple):
    """If `complete`, all distinct ids, sorted. Otherwise a sketch, in the order of its hashes."""

    ids: np.ndarray
    complete: bool

    @property
    def number(self) -> int:
        """How many clusters there are: exactly if `complete`, and otherwise as an estimate of three digits."""
        if self.complete:
            return len(self.ids)
        estimate = (SKETCH - 1) * HASHES / (int(hashed(self.ids[-1:], HASHES)[0]) + 1)
        return max(int(float(f"{estimate:.3g}")), MOST_LISTED + 1)


def of_rows(ids: np.ndarray) -> ClusterIds:
    """The clusters of rows with these int64 ids."""
    table = KeyTable(min(len(ids), MOST_LISTED))
    return _sketch(ids) if table.add(ids) is None else ClusterIds(np.sort(table.keys), True)


def merge(parts: Sequence[ClusterIds]) -> ClusterIds:
    if len(parts) == 1:
        return parts[0]
    ids = np.concatenate([part.ids for part in parts])
    return of_rows(ids) if all(part.complete for part in parts) else _sketch(ids)


def _sketch(ids: np.ndarray) -> ClusterIds:
    """The sketch of these ids, of which at least `SKETCH` must differ.

    It looks only at those with low hashes, and raises that bound until enough of them differ.
    """
    hashes, share = hashed(ids, HASHES), 2 * SKETCH / len(ids)
    while True:
        candidates = ids[hashes < int(share * HASHES)]
        table = KeyTable(len(candidates))
        table.add(candidates)
        if len(table.keys) >= SKETCH:
            return ClusterIds(table.keys[np.argsort(hashed(table.keys, HASHES))[:SKETCH]], False)
        share *= 4
