"""The roles that columns play in a job. A role is named after the argument of `evaluate` that gives the column.

Three roles have no such argument. The label's role is `positives` if `trials` is given, since it then holds counts, and
`labels` if each row holds a list of labels. `group` is a column whose rows `fastroc split` keeps together.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from fastroc.errors import quoted
from fastroc.inputs.conditions import Condition
from fastroc.inputs.derivations import Derivation

CLASS_ROLES = ("label", "pred")  # these hold classes
MODEL_ROLES = ("score", "pred", "proba")  # a model's output
COUNT_ROLES = ("count", "trials")  # how many rows a row stands for
NUMBER_ROLES = ("score", "proba", "weight", "positives", "labels", *COUNT_ROLES)  # read as numbers, and not coded
ID_ROLES = ("cluster", "folds", "group")  # a split's groups take the place of folds in a batch
SLICE_ROLES = ("by", "compare")  # a batch holds both as `by`
DERIVABLE_ROLES = ("by", "compare", "cluster")  # these may be a period or a bin of a column: `ts:day`, `amount:10:100`


class ColumnUse(NamedTuple):
    """One column in one role. A column that serves as both weight and slice key, say, has two uses."""

    role: str
    column: str
    name: Hashable  # what the report calls it: the name of the model, the class or the slice column
    derivation: Derivation | None = None  # how a key is derived from the column, if it is a period or a bin
    condition: Condition | None = None  # what the column is tested for, if its role is `filter`
    joined: bool = False  # whether it is read from the table that `join` names

    @property
    def argument(self) -> str:
        """The argument of `evaluate` that names the column."""
        return "label" if self.role in ("positives", "labels") else self.role

    @property
    def as_given(self) -> str:
        """The column with its derivation, as the user wrote them: `ts:day`."""
        return self.column if self.derivation is None else f"{self.column}:{self.derivation}"

    def __str__(self) -> str:
        """The start of a message about the column. An array has no name but its argument's, which is not repeated."""
        if self.column == self.argument or self.column.startswith(f"{self.role}["):
            return f"The column {self.column}"
        return f"The {self.argument} column {quoted(self.column)}"


def distinct_columns(uses: Sequence[ColumnUse]) -> list[str]:
    """The names of the columns in use, once each."""
    return list(dict.fromkeys(use.column for use in uses))
