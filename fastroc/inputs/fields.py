"""How a name reaches its values: as a column's name, as a position from 1, or as a dotted path to a nested field."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from fastroc.errors import InputError, quoted


class Field(NamedTuple):
    """What a name refers to in a table: a column, or a field nested in one."""

    column: int  # the place of the column
    path: str  # the dotted path inside it, which is empty for the column itself


def unique_names(names: Sequence[str]) -> list[str]:
    """A name by which each column can be reached.

    An empty or repeated name is replaced by the column's position from 1, unless another column has that name.
    """
    counts = Counter(names)
    return [
        str(position) if (counts[name] > 1 or not name.strip()) and str(position) not in counts else name
        for position, name in enumerate(names, 1)
    ]


def ambiguous_column(name: str, places: Iterable[int], where: str) -> InputError:
    """The error for a name that the columns at these places share."""
    positions = " or ".join(str(place + 1) for place in places)
    return InputError(
        f"In {where}, the column {quoted(name)} occurs more than once. Rename one, or give its position: {positions}."
    )


def locate(name: str, known: Sequence[str], where: str) -> Field | None:
    """The field that a name refers to among the `known` columns, or None. `where` names the table in messages.

    A column of exactly that name wins. Otherwise the name may be a position, or a dotted path into a column.
    """
    if known.count(name) > 1:
        raise ambiguous_column(name, [place for place, other in enumerate(known) if other == name], where)
    if name in known:
        return Field(known.index(name), "")
    names = unique_names(known)
    return next((Field(names.index(head), path) for head, path in path_splits(name) if head in names), None)


def columns_to_read(wanted: Iterable[str], known: Sequence[str], where: str) -> list[str] | None:
    """The names of the columns that hold the wanted fields.

    None means all columns: one of them is wanted by its position, which would change if others were left out.
    """
    places = dict.fromkeys(field.column for name in wanted if (field := locate(name, known, where)))
    names = unique_names(known)
    return [known[place] for place in places] if all(names[place] == known[place] for place in places) else None


def path_splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a dotted path into its first step and the rest, longest first, since a key may hold dots."""
    yield path, ""
    for dot in range(len(path) - 2, 0, -1):
        if path[dot] == ".":
            yield path[:dot], path[dot + 1 :]


def list_index(step: str) -> int | None:
    """The index that one step of a dotted path names, if the step is a number."""
    return int(step) if step.isdecimal() and len(step) < 10 else None


def steps_to(value: object, path: str) -> list[str | int] | None:
    """The keys and indexes that a dotted path takes through dicts and lists. None if it leads nowhere."""
    step: str | int
    for head, rest in path_splits(path):
        index = list_index(head)
        if isinstance(value, Mapping) and head in value:
            step, inner = head, value[head]
        elif index is not None and _has_item(value, index):
            step, inner = index, value[index]
        else:
            continue
        if not rest:
            return [step]
        if (deeper := steps_to(inner, rest)) is not None:
            return [step, *deeper]
    return None


def _has_item(value: object, index: int) -> TypeGuard[Mapping | Sequence | np.ndarray]:
    """Whether this is a dict with that number as a key, or a list that is long enough."""
    if isinstance(value, Mapping):
        return index in value
    return isinstance(value, list | tuple | np.ndarray) and index < len(value)


def values_at(records: Iterable, path: str) -> list[object]:
    """Each record's value at a key or dotted path, and None where it has none."""
    values: list[object] = []
    for record in records:
        if isinstance(record, dict) and path in record:
            values.append(record[path])
        else:
            steps = steps_to(record, path)
            values.append(functools.reduce(operator.getitem, steps, record) if steps else None)
    return values


def record_paths(records: Iterable[Mapping]) -> list[str]:
    """The keys of some dicts, each followed by the dotted paths of the dicts inside it."""
    inner: dict[str, list[Mapping]] = {}
    for record in records:
        for key, value in record.items():
            inner.setdefault(str(key), [])
            if isinstance(value, Mapping):
                inner[str(key)].append(value)
    return [path for key, dicts in inner.items() for path in (key, *(f"{key}.{rest}" for rest in record_paths(dicts)))]
