"""Errors that are found in one place and explained in another, which knows the column, the file or the row."""

import contextlib
from collections.abc import Iterator

from fastroc.errors import InputError


class ColumnFault(Exception):
    """What is wrong with a column, as the rest of a sentence that starts with its name, and the way out."""

    def __init__(self, problem: str, remedy: str, row: int | None = None) -> None:
        super().__init__(problem, remedy, row)
        self.problem, self.remedy, self.row = problem, remedy, row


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
