"""The argument `by_each`, as the columns that `by` would take and the slicings that each cross some of those."""

from collections.abc import Hashable, Mapping

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs.batch import Slicing

_FORMS = 'Give a list of slicings, each a column or a tuple of columns: ["country", ("country", "device")].'


def split_by_each(by_each: object, *, arrays: bool = False) -> tuple[dict[Hashable, object], tuple[Slicing, ...]]:
    """Each distinct key column by its name, and each slicing as places among them.

    The columns are names, or else `arrays`. A slicing is a column, a sequence of them or `{name: column}`, and a dict
    in place of the list has a slicing for each of its columns.
    """
    if isinstance(by_each, Mapping):
        by_each = [{name: column} for name, column in by_each.items()]
    elif isinstance(by_each, str):
        by_each = [by_each]
    if not isinstance(by_each, list | tuple):
        raise InputError(f"by_each is a {type(by_each).__name__}. {_FORMS}")
    columns: dict[Hashable, object] = {}
    slicings: dict[frozenset[int], Slicing] = {}
    for given in by_each:
        names = []
        for name, column in _named_columns(given, arrays):
            if name is None:
                known = (name for name, array in columns.items() if array is column)
                name = next(known, f"by{len(columns) + 1}")
            earlier = columns.setdefault(name, column)
            if earlier is not column and (is_array(column) or is_array(earlier) or earlier != column):
                raise InputError(f"by_each gives the name {quoted(name)} to two columns. Give each its own.")
            names.append(name)
        slicing = tuple(map(list(columns).index, names))
        if not slicing:
            raise InputError(f"by_each has a slicing without columns. {_FORMS}")
        if len(set(slicing)) < len(slicing) or frozenset(slicing) in slicings:
            raise InputError(f"by_each repeats itself in the slicing by {listing(names)}. Give each slicing once.")
        slicings[frozenset(slicing)] = slicing
    return columns, tuple(slicings.values())


def _named_columns(slicing: object, arrays: bool) -> list[tuple[Hashable, object]]:
    """A slicing's columns, each with its name: None for an array that has none."""
    if isinstance(slicing, Mapping):
        return list(slicing.items())
    crossed = isinstance(slicing, list | tuple) and (not arrays or all(map(is_array, slicing)))
    columns = slicing if crossed and isinstance(slicing, list | tuple) else [slicing]
    return [(column if isinstance(column, str | int) else None, column) for column in columns]


def is_array(value: object) -> bool:
    """Whether a value is a column's rows, and not one key or one name."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
