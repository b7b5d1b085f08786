"""Parses the argument `by_each` into its key columns and the slicings that cross them."""

from collections.abc import Hashable, Mapping

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs.batch import Slicing

_FORMS = 'Give a list of slicings, each a column or a tuple of columns: ["country", ("country", "device")].'


def split_by_each(by_each: object, *, arrays: bool = False) -> tuple[dict[Hashable, object], tuple[Slicing, ...]]:
    """The distinct key columns by their names, and each slicing as the indexes of its columns among them.

    `by_each` is a list of slicings, each of which is a column, a sequence of columns or `{name: column}`. It may also
    be a dict, with one slicing for each entry. The columns are names, or with `arrays` the arrays themselves.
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
    if isinstance(slicing, list | tuple) and (not arrays or all(map(is_array, slicing))):
        columns = list(slicing)
    else:
        columns = [slicing]  # which may be one array that is given as a list
    return [(column if isinstance(column, str | int) else None, column) for column in columns]


def is_array(value: object) -> bool:
    """Whether a value is a whole column, as opposed to a single key or a column's name."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
