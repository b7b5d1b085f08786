"""One large table of counts that the first pass adds batch after batch to.

With a thousand classes, a confusion table has about as many cells as a batch has rows. A table for each batch would
then cost more to clear, list and merge than the rows cost to count.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastroc.engine import batches
from fastroc.engine.tally import Key, Tally, Term
from fastroc.inputs.categorical import Categorical, Values, code_type, combine, recode, separate, unify
from fastroc.kernels import tally as kernels
from fastroc.kernels.compiler import frozen

LEAST_CELLS, MOST_CELLS = 2**14, 2**22
MOST_ROWS = 2**32 - 1  # in one table, whose counts are 32-bit so that more of it stays in the cache
MOST_RATIO = 16  # between a batch's rows and the table's cells, either way

KeyColumns = Mapping[Key, Categorical]


def is_quicker(keys: KeyColumns, rows: int) -> bool:
    """Whether to hand a batch's keys to a `RunningCount`, instead of tallying them on their own."""
    cells = math.prod(len(column.values) for column in keys.values())
    return len(keys) > 1 and max(LEAST_CELLS, rows // MOST_RATIO) < cells <= min(MOST_CELLS, MOST_RATIO * rows)


class RunningCount:
    """Counts unweighted rows by their keys. Each of `terms` is that count."""

    def __init__(self, first: KeyColumns, terms: Sequence[Term]) -> None:
        self._keys, self._terms = list(first), terms
        self._start([unify([column.values], sort=False)[0] for column in first.values()])

    def add(self, keys: KeyColumns) -> Tally | None:
        """Count these rows.

        If they have new values, or a count might overflow, a new table is begun, and the former's tally is returned.
        """
        columns, former = list(keys.values()), None
        if not all(map(batches.same_values, self._values, (column.values for column in columns))):
            values, places, unchanged = _joined_values(self._values, columns)
            if not unchanged:
                former = self.tally()
                if math.prod(map(len, values)) > MOST_CELLS:
                    values, places, _ = _joined_values([column.values[:0] for column in columns], columns)
                self._start(values)
            columns = [
                Categorical(recode(column.codes, at, len(of_key)), of_key)
                for column, at, of_key in zip(columns, places, values, strict=True)
            ]
        *leading, last = (column.codes for column in columns)
        if self._rows + len(last) > MOST_ROWS:
            former = self.tally()
            self._start(self._values)
        kernels.count_cells(frozen(combine(leading, self._shape[:-1])), frozen(last), self._table)
        self._rows += len(last)
        return former

    def tally(self) -> Tally:
        """The cells that have rows."""
        filled = np.count_nonzero(self._table)
        leading, last, counts = np.empty(filled + 1, np.int32), np.empty(filled + 1, np.int32), np.empty(filled + 1)
        kernels.list_filled(self._table, leading, last, counts)
        codes = [*separate(leading[:filled], self._shape[:-1]), last[:filled]]
        keys = {
            key: Categorical(of_key.astype(code_type(len(values)), copy=False), values)
            for key, of_key, values in zip(self._keys, codes, self._values, strict=True)
        }
        return Tally(keys, dict.fromkeys(self._terms, counts[:filled]))

    def _start(self, values: list[Values]) -> None:
        self._values, self._shape = values, list(map(len, values))
        self._table, self._rows = np.zeros((math.prod(self._shape[:-1]), self._shape[-1]), np.uint32), 0


def _joined_values(
    known: Sequence[Values], columns: Sequence[Categorical]
) -> tuple[list[Values], list[np.ndarray], bool]:
    """For each key, the known values together with its column's, and where the column's lie among them.

    Also tells whether those are just the known values, each in its former place.
    """
    joined = [unify([values, column.values], sort=False) for values, column in zip(known, columns, strict=True)]
    unchanged = all(np.array_equal(of_known, np.arange(len(values))) for values, (of_known, _) in joined)
    return [values for values, _ in joined], [of_column for _, (_, of_column) in joined], unchanged
