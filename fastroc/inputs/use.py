"""A column in the role that an argument gives it."""

from typing import Any, NamedTuple

from fastroc.errors import quoted
from fastroc.inputs.conditions import Condition
from fastroc.inputs.derivations import Derivation


class Use(NamedTuple):
    """A column in one role. A column may have several."""

    role: str  # the argument that gave it
    column: str
    name: Any  # of the model, the class or the slice column
    derivation: Derivation | None = None  # of a key that is a period or a bin of the column
    condition: Condition | None = None  # of the role `filter`
    joined: bool = False  # whether it is read from the table that `join` names

    @property
    def argument(self) -> str:
        """The argument of `evaluate` that names the column."""
        return "label" if self.role in ("positives", "labels") else self.role

    @property
    def spelling(self) -> str:
        """The column with its derivation, as an argument names them."""
        return self.column if self.derivation is None else f"{self.column}:{self.derivation}"

    def __str__(self) -> str:
        if self.column == self.argument or self.column.startswith(f"{self.role}["):
            return f"The column {self.column}"
        return f"The {self.argument} column {quoted(self.column)}"
