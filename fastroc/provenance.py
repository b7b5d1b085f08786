"""What a report says of its origin: the source, the columns, the filter and fastroc's version."""

import functools
import os
import re
from collections.abc import Sequence
from importlib import metadata

from fastroc.inputs.fragments import Source
from fastroc.inputs.source import names_files
from fastroc.results import Provenance

MOST_SOURCES = 1000  # of a list of files, or of an accumulator's updates. "..." stands for the rest
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+://)(.*)", re.DOTALL)


def provenance_of(data: object, source: Source, join: object = None) -> Provenance:
    """The origin of a report on `data`, which was opened as `source`. The sources of `join` come last."""
    return Provenance(
        _first_distinct([*sources_of(data), *sources_of(join)]), source.columns, source.layout.filters, _version()
    )


def merged(earlier: Provenance, later: Provenance) -> Provenance:
    """The origin of a report on the rows of both, which have the same columns and filter."""
    return later._replace(sources=_first_distinct([*earlier.sources, *later.sources]))


def without_credentials(path: str) -> str:
    """A path as it is, or a URI without its user, password and query, any of which may hold a secret."""
    if (match := _URI.fullmatch(path)) is None:
        return path
    scheme, rest = match.groups()
    if re.search(r"[?#].*@", rest, re.DOTALL):  # either a password holds a "?", or a query an "@"
        return f"{scheme}..."
    # A password may hold a slash, so after a colon everything up to the last "@" goes.
    return scheme + re.sub(r"^[^/]*:.*@|^[^/]*@|[?#].*", "", rest, flags=re.DOTALL)


def sources_of(data: object) -> list[str]:
    """The paths in `data`, without credentials, or else its kind of table."""
    if data is None:
        return []
    if not names_files(data):
        library, kind = type(data).__module__.partition(".")[0].lstrip("_"), type(data).__name__
        return [kind if library == "builtins" else f"{library}.{kind}"]
    given = list(data) if isinstance(data, list | tuple) else [data]
    paths = [os.fsdecode(path) for path in given if isinstance(path, str | bytes | os.PathLike)]
    return ["standard input" if path == "-" else without_credentials(path) for path in paths]


def _first_distinct(sources: Sequence[str]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(sources))
    return distinct if len(distinct) <= MOST_SOURCES else (*distinct[:MOST_SOURCES], "...")


@functools.cache
def _version() -> str | None:
    try:
        return metadata.version("fastroc-engine")
    except metadata.PackageNotFoundError:  # run from a copy of the source
        return None
