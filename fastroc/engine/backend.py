"""The interface of a backend, which runs tasks and keeps their large results: on disk (`spill`), or on `dask`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NewType, Protocol, TypeVar

Result = TypeVar("Result")
Reference = NewType("Reference", object)  # stands for a stored value, which is kept as long as the reference lives


class Backend(Protocol):
    """Runs tasks. An argument that is a `Reference`, or a list with some, reaches the task as the stored values."""

    def gather(self, function: Callable[..., Result], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Result]:
        """Yield `function(*call)` for each of `calls`, in order. `rows` has each call's rows, for the progress bar."""

    def store_parts(
        self, function: Callable[..., tuple[Result, Sequence]], calls: Sequence[tuple], rows: Sequence[int], parts: int
    ) -> Iterator[tuple[Result, list[Reference]]]:
        """Like `gather`, for a function that returns a small result and a sequence of `parts` large values.

        The backend stores the large values. For each call it yields the small result, and a reference to each of them.
        """
