"""Numbers the slices and folds of a whole log. Until then, each batch has codes that only hold within itself."""

from collections.abc import Sequence

import numpy as np

from fastroc.engine.numbering import Combinations, file_changed_error
from fastroc.engine.profile import Profile
from fastroc.inputs.batch import Slicing
from fastroc.inputs.categorical import Categorical, Values, locate, recode
from fastroc.threads import each


class Codebook:
    """Numbers the folds of a profiled log, and the slices of each of its slicings, from 0 in sorted order."""

    def __init__(self, profile: Profile, slicings: Sequence[Slicing]) -> None:
        self._folds = profile.fold
        self._by: dict[int, Values] = {}  # each `by` column's distinct values, by the column's index
        self._slicings: list[tuple[Slicing, Combinations, range]] = []
        for slicing, slices, count in zip(slicings, profile.slicings, profile.slice_counts, strict=True):
            self._by |= {column: key.values for column, key in zip(slicing, slices, strict=True)}
            combinations = Combinations([key.codes for key in slices], [len(key.values) for key in slices])
            self._slicings.append((slicing, combinations, range(count)))

    def slices(self, parts: Sequence[Sequence[Categorical]], threads: int) -> list[tuple[Categorical, ...]]:
        """For each batch, its rows' slice numbers in each slicing. `parts` has each batch's `by` columns."""
        codes = {
            column: _numbered([keys[column] for keys in parts], among, threads) for column, among in self._by.items()
        }

        def of_part(part: int) -> tuple[Categorical, ...]:
            return tuple(
                Categorical(combinations([codes[column][part] for column in slicing]), numbers)
                for slicing, combinations, numbers in self._slicings
            )

        return each(of_part, range(len(parts)), threads)

    def folds(self, parts: Sequence[Categorical], threads: int) -> list[Categorical]:
        """For each batch, its rows' fold numbers. `parts` has each batch's fold column."""
        assert self._folds is not None
        return [Categorical(codes, range(len(self._folds))) for codes in _numbered(parts, self._folds, threads)]


def _numbered(keys: Sequence[Categorical], among: Values, threads: int) -> list[np.ndarray]:
    """Each column's rows as indexes into `among`, the distinct values that the first pass saw."""
    places = locate([key.values for key in keys], among)
    if any((place < 0).any() for place in places):
        raise file_changed_error()
    return each(lambda index: recode(keys[index].codes, places[index], len(among)), range(len(keys)), threads)
