"""Numbers for slices and folds that hold throughout a log, in place of the codes that each batch has for itself."""

from collections.abc import Sequence

import numpy as np

from fastroc.engine.numbering import Combinations, changed_meanwhile
from fastroc.engine.profile import Profile
from fastroc.inputs.categorical import Categorical, Values, locate, recode
from fastroc.threads import each


class Codebook:
    """Numbers the slices and the folds of a profiled log from 0, in sorted order."""

    def __init__(self, profile: Profile) -> None:
        self._by, self._folds = [key.values for key in profile.slices], profile.fold
        if profile.slices:
            self._slices = range(len(profile.slices[0].codes))
            self._combinations = Combinations([key.codes for key in profile.slices], list(map(len, self._by)))

    def slices(self, parts: Sequence[Sequence[Categorical]], threads: int) -> list[Categorical]:
        """Each part's slices, from its `by` columns."""
        columns = [
            _numbered(keys, among, threads) for keys, among in zip(zip(*parts, strict=True), self._by, strict=True)
        ]
        return each(
            lambda codes: Categorical(self._combinations(codes), self._slices), zip(*columns, strict=True), threads
        )

    def folds(self, parts: Sequence[Categorical], threads: int) -> list[Categorical]:
        """Each part's folds."""
        assert self._folds is not None
        return [Categorical(codes, range(len(self._folds))) for codes in _numbered(parts, self._folds, threads)]


def _numbered(keys: Sequence[Categorical], among: Values, threads: int) -> list[np.ndarray]:
    places = locate([key.values for key in keys], among)
    if any((place < 0).any() for place in places):
        raise changed_meanwhile()
    return each(lambda index: recode(keys[index].codes, places[index], len(among)), range(len(keys)), threads)
