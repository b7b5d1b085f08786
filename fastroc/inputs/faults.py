"""Faults in the data. The code that finds one seldom knows the column's name or the file, so its caller adds them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fastroc.errors import InputError

# Describes a row of a batch for a message, as in "line 7 of 'log.csv'". Given None, it describes the whole source.
Where = Callable[[int | None], str]


@dataclass(frozen=True)
class RowLocator:
    """The `Where` of a batch of consecutive rows, the first of which has the index `first` in `source`."""

    source: str
    first: int

    def __call__(self, row: int | None) -> str:
        if row is None:
            return self.source
        return f"row {self.first + row + 1} (index {self.first + row}) of {self.source}"


class ColumnFault(Exception):
    """Something wrong with a column whose name the raising code does not know. `explain` makes it an `InputError`.

    `problem` continues a sentence that starts with the column's name, as in "holds 'x', which is not a number".
    `remedy` tells the user what to do, and `row` is the first faulty row of the batch, if one is to blame.
    """

    def __init__(self, problem: str, remedy: str, row: int | None = None) -> None:
        super().__init__(problem, remedy, row)
        self.problem, self.remedy, self.row = problem, remedy, row


def explain(fault: ColumnFault, column: object, where: Where) -> InputError:
    """The user's error for a fault. `column` starts the message: a `ColumnUse` prints as "The score column 'p'"."""
    preposition = "in" if fault.row is None else "at"
    return InputError(f"{column} {fault.problem}, {preposition} {where(fault.row)}. {fault.remedy}")


@contextlib.contextmanager
def naming_column(name: str) -> Iterator[None]:
    """Turn a fault of a whole column, for which no row or source needs naming, into an `InputError`."""
    try:
        yield
    except ColumnFault as fault:
        raise InputError(f"The column {name} {fault.problem}. {fault.remedy}") from None


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a library's failure to read into an error that names what was being read."""
    import pyarrow as pa

    try:
        yield
    except (FileNotFoundError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"Cannot read {name}: permission denied.") from None
    except (pa.ArrowException, OSError, EOFError, UnicodeDecodeError) as error:
        reason = "".join(filter(str.isprintable, str(error).strip().partition("\n")[0]))[:300]
        if isinstance(error, pa.ArrowNotImplementedError):
            raise InputError(f"PyArrow cannot read {name} as it is stored. Write it again. {reason}") from error
        # PyArrow's Parquet reader raises a plain OSError both for damage and for encodings that it lacks.
        raise InputError(
            f"Cannot read {name}, which may be truncated or corrupt, or stored in a way that PyArrow cannot read: "
            f"{reason}"
        ) from error
