"""The types that the public functions' arguments take. Only type checkers import this module."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import ArrayLike

from fastroc.report import Estimate


class ArrowStream(Protocol):
    """An Arrow table or reader, a DuckDB relation, or anything else that can hand over Arrow batches."""

    def __arrow_c_stream__(self) -> object: ...


class LazyFrame(Protocol):
    """A Polars query that has not run yet."""

    def collect(self) -> object: ...


class ArrowDataset(Protocol):
    """An Arrow dataset or scanner."""

    def to_batches(self) -> object: ...


class Splitter(Protocol):
    """`KFold`, `Holdout`, or one of scikit-learn's splitters."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[Sequence[ArrayLike]]: ...


class SupportsFit(Protocol):
    """A classifier to be trained. What else it needs, such as `predict`, depends on the options."""

    def fit(self, X: Any, y: Any, /) -> object: ...


Path = str | os.PathLike[str]
# One value for each row: a list, or a NumPy, pandas, Polars or Arrow column.
Array = ArrayLike | Sequence[object]
# A prediction log, in files or in memory. A data frame is an `ArrayLike`.
Data = (
    Path
    | Sequence[Path]
    | Mapping[str, Array]
    | Sequence[Mapping[str, object]]
    | ArrayLike
    | ArrowStream
    | ArrowDataset
    | LazyFrame
)
# A column's name in the data, or the column itself where there is no data.
Column = str | Array
# One column, a list of them, or a dict that names each. Its keys may be names or classes of any type.
Columns = Column | Sequence[Column] | Mapping[Any, Column]
ClassWeights = Mapping[Any, float]
# A score, the text of a rule that chooses one, or the cut-off of another report.
CutoffArgument = float | str | Estimate
