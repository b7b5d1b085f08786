"""Which columns a job reads, and in what roles: the column arguments as a list of uses, and the `Request`."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastroc.errors import InputError, quoted, unknown
from fastroc.inputs.batch import Layout
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.conditions import Condition
from fastroc.inputs.derivations import ColumnNames, parse_key
from fastroc.inputs.roles import DERIVABLE_ROLES, MODEL_ROLES, ColumnUse, distinct_columns
from fastroc.inputs.slicings import is_array

FILL_IN_OR_DROP = 'Fill it in, or leave such rows out with missing="drop" (--missing drop).'


@dataclass(frozen=True)
class Request:
    """All that a loader needs to turn the columns that it has read into a checked batch."""

    uses: tuple[ColumnUse, ...]  # the label's comes first
    layout: Layout
    rules: ClassRules
    drop_missing: bool  # whether a row with a missing value is left out, or is an error
    proba_per_class: bool  # whether each `proba` column holds one class's probabilities, or else one model's lists
    margins: bool = False  # whether `proba` may hold any numbers, since no metric needs probabilities
    missing_remedy: str = FILL_IN_OR_DROP  # the advice in the error for a missing value
    is_join_side: bool = False  # whether it reads one side of a join, whose rows are checked only once they are paired
    list_columns: frozenset[str] = frozenset()  # on a side of a join: the label and `proba` columns that hold lists

    # The dicts below are filled in while the first rows are read, and all of a source's loaders share them.
    # The type that holds all of a score column's values, where its type differs between files.
    score_types: dict[str, np.dtype] = field(default_factory=dict)
    # The length of the first list in each column of lists. All its other lists must be as long.
    list_lengths: dict[ColumnUse, int] = field(default_factory=dict)
    # The length of lists in rows that fail the filter. It only helps to estimate the bytes of a row.
    filtered_out_lengths: dict[ColumnUse, int] = field(default_factory=dict)
    # Whether the clusters or folds in text are numbers, among which `NA` is a missing id and not a word.
    ids_are_numbers: dict[ColumnUse, bool] = field(default_factory=dict)
    # Classes that were refused, and where each first occurs. The log is read again to find out.
    classes_to_locate: dict[object, str | None] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """The names of the columns in use, once each."""
        return distinct_columns(self.uses)

    @property
    def filter_columns_only(self) -> "Request":
        """The request for just the columns that the filter tests, to find the failing rows before reading the rest."""
        return replace(self, uses=tuple(use for use in self.uses if use.condition))


def _entries(given: Mapping[Hashable, object], nested: bool) -> list[tuple[Hashable, object]]:
    """A dict's names and columns. If `nested` allows {model: {head: column}}, such a column is named (model, head)."""
    if not given:
        raise InputError("A dict of columns is empty. Give at least one entry.")
    inner_dicts = {model: inner for model, inner in given.items() if isinstance(inner, Mapping)}
    if nested and len(inner_dicts) == len(given):
        return [((model, head), column) for model, inner in inner_dicts.items() for head, column in inner.items()]
    return list(given.items())


def named_uses(arguments: Mapping[str, object]) -> list[ColumnUse]:
    """The uses of the arguments, given by role, when they name columns of `data`."""
    uses = []
    for role, given in arguments.items():
        takes_several = role in ("score", "pred", "proba", "by")
        if (takes_several or role == "label") and isinstance(given, Mapping):
            pairs = _entries(given, nested=role == "proba")
        elif takes_several and isinstance(given, list | tuple):
            pairs = [(name, name) for name in given]
        else:
            pairs = [(given, given)]
        for name, column in pairs:
            if not isinstance(column, str | int | np.integer) or isinstance(column, bool):
                raise InputError(
                    f"With data, {role} names a column, but it holds a {type(column).__name__}. "
                    "Give the column's name, or leave data out and give every column as an array."
                )
            uses.append(ColumnUse(role, str(column), name))
    return uses


def array_uses(arguments: Mapping[str, object]) -> tuple[list[ColumnUse], dict[str, object]]:
    """The uses of the arguments, given by role, when they are arrays; and those arrays by their column names.

    An array has no name, so it is called after its argument: `score`, `score['old']` or `by[0]`.
    """
    uses, arrays = [], {}
    for role, given in arguments.items():
        if role in ("label", "score", "pred", "proba", "by") and isinstance(given, Mapping):
            parts = [(f"{role}[{name!r}]", name, array) for name, array in _entries(given, nested=role == "proba")]
        elif role == "by" and isinstance(given, list | tuple) and all(map(is_array, given)):
            parts = [(f"by[{place}]", f"by{place + 1}", array) for place, array in enumerate(given)]
        else:
            parts = [(role, role, given)]
        for column, name, array in parts:
            if isinstance(array, str):
                raise InputError(
                    f"{column} is the name {quoted(array)}, but there is no data to find it in. Pass data."
                )
            uses.append(ColumnUse(role, column, name))
            arrays[column] = array
    return uses, arrays


def with_derivations(uses: Sequence[ColumnUse], column_names: ColumnNames) -> list[ColumnUse]:
    """The uses, with keys such as `ts:day` split into a column and its derivation.

    Such a key is named after its column, unless the user named it or another key of its role has that name too.
    """
    parsed = [
        parse_key(use.column, column_names) if use.role in DERIVABLE_ROLES else (use.column, None) for use in uses
    ]
    names = [column if use.name == use.column else use.name for use, (column, _) in zip(uses, parsed, strict=True)]
    taken = Counter(zip((use.role for use in uses), names, strict=True))
    resolved = []
    for use, (column, derivation), name in zip(uses, parsed, names, strict=True):
        if derivation is None:
            resolved.append(use)
        else:
            is_unique = taken[use.role, name] == 1
            resolved.append(ColumnUse(use.role, column, name if is_unique else use.name, derivation))
    return resolved


def filter_uses(conditions: Sequence[Condition], array_arguments: Sequence[ColumnUse] | None = None) -> list[ColumnUse]:
    """A use for each condition of a filter.

    Without `data`, pass the uses of the arrays as `array_arguments`. A condition then names an array by its argument,
    or by its key in that argument's dict.
    """
    if array_arguments is None:
        return [
            ColumnUse("filter", condition.column, condition.column, condition=condition) for condition in conditions
        ]
    arrays = {str(use.name): use.column for use in reversed(array_arguments)}
    for condition in conditions:
        if condition.column not in arrays:
            raise InputError(f"In the filter {quoted(condition.text)}: {unknown('array', condition.column, arrays)}")
    return [
        ColumnUse("filter", arrays[condition.column], condition.column, condition=condition) for condition in conditions
    ]


def refuse_label_as_model(uses: Sequence[ColumnUse], places: Mapping[str, int] | None = None) -> None:
    """Refuse a model that is the label column itself. `places` tells which names stand for one column of a file."""
    places = places or {}
    labels = {(use.joined, places.get(use.column, use.column)) for use in uses if use.argument == "label"}
    for use in uses:
        if use.role in MODEL_ROLES and (use.joined, places.get(use.column, use.column)) in labels:
            raise InputError(
                f"{use} is also the label, so the model would be perfect. Name another column. Several files are "
                "read one after the other: if labels and predictions are in different files, name the labels' file "
                "as join (--join)."
            )
