"""What the engine asks of a place that runs tasks and keeps their large results: the disk, or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import NewType, Protocol, TypeVar

Result = TypeVar("Result")
Reference = NewType("Reference", object)  # to a value that the backend keeps for as long as the reference lives


class Backend(Protocol):
    """Runs tasks. An argument that is a reference, or a list that holds some, reaches the task as the values."""

    def gather(self, function: Callable[..., Result], calls: Sequence[tuple], rows: Sequence[int]) -> Iterator[Result]:
        """Each call's result, in order. `rows` is each one's share of the progress."""

    def deal(
        self, function: Callable[..., tuple[Result, Sequence]], calls: Sequence[tuple], rows: Sequence[int], parts: int
    ) -> Iterator[tuple[Result, list[Reference]]]:
        """As `gather`, for calls that return a small result and so many large parts, which the backend keeps."""
