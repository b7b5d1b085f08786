"""An opened source, and the base class of its fragments."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fastroc.inputs.batch import Fragment, Layout, Loader
from fastroc.inputs.request import Request
from fastroc.inputs.roles import NUMBER_ROLES

NUMBER_BYTES = 8
KEY_BYTES = 24  # of a label or a key, which may be text with its offset
PROBE_ROWS = 64  # rows read at a time to learn the length of lists. They are few, since the lists may be long
PROBE_BATCHES = 64  # if this many such batches hold only nulls, the length stays unknown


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
class BaseFragment(ABC):
    """Defaults for the `Fragment` protocol, which documents these members. A subclass must give `loaders`."""

    request: Request

    @property
    def rows(self) -> int | None:
        return None

    @property
    def portable(self) -> bool:
        return False

    @property
    def proba_width(self) -> int | None:
        if self.request.proba_per_class:
            return sum(use.role == "proba" for use in self.request.uses)
        return max(self.request.list_lengths.values(), default=None)

    @property
    def row_bytes(self) -> int:
        lengths = self.request.filtered_out_lengths | self.request.list_lengths
        return sum(
            NUMBER_BYTES * lengths.get(use, 1) if use.role in NUMBER_ROLES else KEY_BYTES for use in self.request.uses
        )

    @abstractmethod
    def loaders(self, batch_rows: int) -> Iterator[Loader]: ...

    def divided(self, batch_rows: int) -> Sequence[Fragment]:
        return [self]


def all_loaders(fragments: Iterable[Fragment], batch_rows: int) -> Iterator[Loader]:
    """The loaders of one fragment after the other. A fragment is opened only when its turn comes."""
    return (loader for fragment in fragments for loader in fragment.loaders(batch_rows))


def learn_list_lengths(request: Request, first_loaders: Iterator[Loader]) -> None:
    """Load a source's first rows until the request has noted the length of the lists in each `proba` column.

    The size of a batch depends on those lengths, so they are needed before the real reading starts.
    """
    lists = [] if request.proba_per_class else [use for use in request.uses if use.role == "proba"]
    if not lists or request.is_join_side:
        return
    for loader in islice(first_loaders, PROBE_BATCHES):
        loader()
        if all(use in request.list_lengths for use in lists):
            return
