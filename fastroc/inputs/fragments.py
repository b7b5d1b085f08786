"""What all kinds of source, and their fragments, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fastroc.inputs.batch import Fragment, Layout, Loader
from fastroc.inputs.request import NUMBER_ROLES, Request

NUMBER_BYTES = 8
KEY_BYTES = 24  # of a label or a key, which may be text with its offset
FIRST_ROWS = 64  # read at a time to learn the length of lists, which may be long
FIRST_BATCHES = 64  # if so many hold only nulls, the length stays unknown


class Source(NamedTuple):
    """A log, ready to be read."""

    request: Request
    fragments: Sequence[Fragment]
    columns: tuple[tuple[str, str], ...] = ()  # each role and its column, for the report. Arrays have no names
    piped: bool = False  # whether it names a pipe, which must not be opened again

    @property
    def layout(self) -> Layout:
        return self.request.layout


@dataclass
class BasePiece(ABC):
    """The part of `Fragment` that follows from the request alone."""

    request: Request

    @property
    def rows(self) -> int | None:
        return None

    @property
    def portable(self) -> bool:
        return False

    @property
    def proba_width(self) -> int | None:
        if self.request.stacked:
            return sum(use.role == "proba" for use in self.request.uses)
        return max(self.request.list_lengths.values(), default=None)

    @property
    def row_bytes(self) -> int:
        lengths = self.request.failing_lengths | self.request.list_lengths
        return sum(
            NUMBER_BYTES * lengths.get(use, 1) if use.role in NUMBER_ROLES else KEY_BYTES for use in self.request.uses
        )

    @abstractmethod
    def loaders(self, batch_rows: int) -> Iterator[Loader]: ...

    def divided(self, batch_rows: int) -> Sequence[Fragment]:
        return [self]


def learn_list_lengths(request: Request, first_loaders: Iterator[Loader]) -> None:
    """Read a source's first rows until the request knows the length of each list of probabilities, if it has any."""
    lists = [] if request.stacked else [use for use in request.uses if use.role == "proba"]
    if not lists or request.raw:
        return
    for loader in islice(first_loaders, FIRST_BATCHES):
        loader()
        if all(use in request.list_lengths for use in lists):
            return
