"""Which columns a job uses, and for what: the column arguments, resolved once."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.inputs.batch import Layout, Model, Slicing, Where
from fastroc.inputs.classes import ORDER_THEM, ClassRules, class_list, classes_from_names
from fastroc.inputs.conditions import Condition
from fastroc.inputs.derivations import ColumnNames, parse_key
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.heads import arrange
from fastroc.inputs.slicings import is_array
from fastroc.inputs.use import Use

CLASS_ROLES = ("label", "pred")
ID_ROLES = ("cluster", "folds", "group")  # a split's groups take the place of folds in a batch
MODEL_ROLES = ("score", "pred", "proba")
KEY_ROLES = ("by", "compare", "cluster")  # their columns may be derived: `ts:day`, `amount:10:100`
COUNT_ROLES = ("count", "trials")  # how many rows a row stands for
# With trials the label's role is `positives`, and where it has a list in each row `labels`.
NUMBER_ROLES = ("score", "proba", "weight", "positives", "labels", *COUNT_ROLES)
SLICE_ROLES = ("by", "compare")  # a batch holds both as `by`

FILL_IN_OR_DROP = 'Fill it in, or leave such rows out with missing="drop" (--missing drop).'


def explain(fault: ColumnFault, use: Use, where: Where) -> InputError:
    """The error for a fault in this column."""
    return InputError(
        f"{use} {fault.problem}, {'in' if fault.row is None else 'at'} {where(fault.row)}. {fault.remedy}"
    )


class Request(NamedTuple):
    """All that a loader needs to turn columns into a batch."""

    uses: tuple[Use, ...]
    layout: Layout
    rules: ClassRules
    drop: bool  # whether rows with missing values are left out
    stacked: bool  # whether each `proba` column is one class, and not one model
    score_types: dict[str, np.dtype]  # for columns whose type differs between files
    list_lengths: dict[Use, int]  # as in each list column's first batch; the rest must agree
    numbered: dict[Use, bool]  # whether the clusters or folds of text files are numbers, once some have been seen
    failing_lengths: dict[Use, int]  # of lists in rows that fail the filter. They only help to guess a row's bytes
    sought_classes: dict[object, str | None]  # of a refused log that is read again: where each first occurs
    raw: bool = False  # whether it reads one side of a join, whose rows are checked only once they are paired
    list_columns: frozenset[str] = frozenset()  # of such a side: the labels and probabilities that hold lists
    margins: bool = False  # whether `proba` may hold any numbers, since no metric needs probabilities
    missing_remedy: str = FILL_IN_OR_DROP  # the advice in the error for a missing value

    @property
    def columns(self) -> list[str]:
        """The names of the columns in use, once each."""
        return column_list(self.uses)

    @property
    def only_filters(self) -> "Request":
        """The request of the columns that the filter tests, for a loader that must know the failing rows early."""
        return self._replace(uses=tuple(use for use in self.uses if use.condition))


def column_list(uses: Sequence[Use]) -> list[str]:
    """The names of the columns in use, once each."""
    return list(dict.fromkeys(use.column for use in uses))


def _entries(given: Mapping[Any, Any], nested: bool) -> list[tuple[Any, Any]]:
    """A dict's entries. If it may be `nested`, as {model: {head: column}}, an inner one is named by both keys."""
    if not given:
        raise InputError("A dict of columns is empty. Give at least one entry.")
    if nested and all(isinstance(inner, Mapping) for inner in given.values()):
        return [((model, head), column) for model, inner in given.items() for head, column in inner.items()]
    return list(given.items())


def named_uses(arguments: Mapping[str, Any]) -> list[Use]:
    """The uses that arguments make, when they name the columns of a table."""
    uses = []
    for role, given in arguments.items():
        several = role in ("score", "pred", "proba", "by")
        if (several or role == "label") and isinstance(given, Mapping):
            pairs = _entries(given, nested=role == "proba")
        else:
            pairs = [(name, name) for name in (given if several and isinstance(given, list | tuple) else [given])]
        for name, column in pairs:
            if not isinstance(column, str | int | np.integer) or isinstance(column, bool):
                raise InputError(
                    f"With data, {role} names a column, but it holds a {type(column).__name__}. "
                    "Give the column's name, or leave data out and give every column as an array."
                )
            uses.append(Use(role, str(column), name))
    return uses


def array_uses(arguments: Mapping[str, Any]) -> tuple[list[Use], dict[str, Any]]:
    """The uses that arguments make when they are arrays, and the arrays by the names that messages give them."""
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
            uses.append(Use(role, column, name))
            arrays[column] = array
    return uses, arrays


def with_derivations(uses: Sequence[Use], column_names: ColumnNames) -> list[Use]:
    """The uses, with keys such as `ts:day` split into a column and its derivation.

    Such a key is named after its column, unless the user named it or another key of its role has that name too.
    """
    parsed = [parse_key(use.column, column_names) if use.role in KEY_ROLES else (use.column, None) for use in uses]
    unnamed = [use.name == use.column for use in uses]
    names = [column if plain else use.name for use, (column, _), plain in zip(uses, parsed, unnamed, strict=True)]
    taken = Counter(zip((use.role for use in uses), names, strict=True))
    return [
        use
        if derivation is None
        else Use(use.role, column, name if taken[use.role, name] == 1 else use.name, derivation)
        for use, (column, derivation), name in zip(uses, parsed, names, strict=True)
    ]


def filter_uses(conditions: Sequence[Condition], array_owners: Sequence[Use] | None = None) -> list[Use]:
    """The uses of a filter. Without data it names arrays: by their argument, or by their key in its dict."""
    if array_owners is None:
        return [Use("filter", condition.column, condition.column, condition=condition) for condition in conditions]
    arrays = {str(use.name): use.column for use in reversed(array_owners)}
    for condition in conditions:
        if condition.column not in arrays:
            raise InputError(f"In the filter {quoted(condition.text)}: {unknown('array', condition.column, arrays)}")
    return [Use("filter", arrays[condition.column], condition.column, condition=condition) for condition in conditions]


def refuse_label_as_model(uses: Sequence[Use], places: Mapping[str, int] | None = None) -> None:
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


class Draft(NamedTuple):
    """A request, short of what only the data can tell."""

    uses: list[Use]
    rules: ClassRules
    drop: bool
    keyed_proba: bool = False  # whether `proba` was a dict
    frame_columns: tuple[str, ...] | None = None  # the names of `proba`'s columns, if it is a data frame
    header: bool = True  # without one, the columns of a text file have only numbers, which say nothing of classes
    by_each: tuple[Slicing, ...] = ()
    keyed_label: bool = False  # whether `label` was a dict
    side_of: tuple[Use, ...] = ()  # if `uses` are those of one side of a join: the uses of the whole job
    margins: bool = False  # as in the request
    missing_remedy: str = FILL_IN_OR_DROP

    def request(self, holds_lists: Callable[[str], bool], *, from_text: bool = False) -> Request:
        """Complete it. `holds_lists` tells whether a column has a row of numbers in each row."""
        if not self.side_of:
            return self.completed(lambda use: holds_lists(use.column), from_text=from_text)
        probas = [use for use in self.side_of if use.role == "proba"]
        roles = ("label", "proba") if probas else ()
        lists = frozenset(use.column for use in self.uses if use.role in roles and holds_lists(use.column))
        uses = [
            use._replace(role="labels") if use.role == "label" and use.column in lists else use for use in self.uses
        ]
        layout = self._layout({}, (), from_text)._replace(proba_classes=tuple(use.name for use in probas))
        stacked = not any(use.role == "proba" and use.column in lists for use in uses)
        return Request(tuple(uses), layout, self.rules, self.drop, stacked, {}, {}, {}, {}, {}, True, lists)

    def completed(self, holds_lists: Callable[[Use], bool], *, from_text: bool) -> Request:
        """The request of a whole job."""
        names: dict[str, list[Any]] = {}
        for use in self.uses:
            names.setdefault(use.role, []).append(use.name)
        if self.keyed_label or ("proba" in names and "label" in names and holds_lists(self.uses[0])):
            uses, heads, models = arrange(self.uses, self.rules.classes, self.keyed_proba, holds_lists)
            layout = self._layout(names, models, from_text)._replace(multilabel=True, heads=heads)
            return Request(tuple(uses), layout, self.rules, self.drop, False, {}, {}, {}, {}, {})
        if any(isinstance(name, tuple) for name in names.get("proba", ())):
            raise InputError("proba={model: {head: column}} needs several labels. Give each model a list column.")
        lists = {holds_lists(use) for use in self.uses if use.role == "proba"}
        stacked = False in lists
        if stacked and (True in lists or len(names["proba"]) < 2):
            raise InputError(
                "proba needs the probability of every class: {class: column} for two or more classes, or a "
                "list column or 2-D array for each model. Pass a single column of scores as score."
            )
        keyed = stacked and self.keyed_proba
        classes = None
        if keyed:
            classes = class_list(names["proba"], "proba")
        elif stacked and not self.header and self.rules.classes is None:
            raise InputError(f"Without a header, nothing says which class each column of proba is for. {ORDER_THEM}")
        elif stacked and self.header:
            classes = classes_from_names(list(map(str, names["proba"])), self.rules.classes)
        elif self.frame_columns is not None and not stacked:
            classes = classes_from_names(self.frame_columns, self.rules.classes)
        if stacked:
            names["proba"] = ["proba"]
        layout = self._layout(names, _models(names), from_text)
        layout = layout._replace(proba_classes=classes, proba_by_name=classes is not None and not keyed)
        return Request(
            tuple(self.uses),
            layout,
            self.rules,
            self.drop,
            stacked,
            {},
            {},
            {},
            {},
            {},
            margins=self.margins,
            missing_remedy=self.missing_remedy,
        )

    def _layout(self, names: Mapping[str, list[Any]], models: tuple[Model, ...], from_text: bool) -> Layout:
        return Layout(
            label=self.uses[0].column,
            models=models,
            weighted="weight" in names,
            counted=any(role in names for role in COUNT_ROLES),
            clustered="cluster" in names,
            folded="folds" in names,
            by=(*_distinct_names(names, "by"), *_distinct_names(names, "compare")),
            from_text=from_text,
            by_derivations=tuple(use.derivation for use in self.uses if use.role in SLICE_ROLES),
            by_each=self.by_each,
            filters=tuple(use.condition.text for use in self.uses if use.condition),
            aggregated="trials" in names,
            compared="compare" in names,
        )


def _distinct_names(names: Mapping[str, list[Any]], role: str) -> tuple[str, ...]:
    texts = tuple(map(str, names.get(role, ())))
    if len(set(texts)) < len(texts):
        raise InputError(f"{role} has a name more than once: {listing(texts)}. Give each its own, as {{name: column}}.")
    return texts


def _models(names: Mapping[str, list[Any]]) -> tuple[Model, ...]:
    role = "proba" if "proba" in names else "score"
    ranked, preds = _distinct_names(names, role), _distinct_names(names, "pred")
    if not ranked:
        return tuple(Model(name, pred=place) for place, name in enumerate(preds))
    paired: Sequence[int | None]
    if not preds:
        paired = [None] * len(ranked)
    elif set(preds) == set(ranked):
        paired = [preds.index(name) for name in ranked]
    elif len(preds) == len(ranked) and all(a == b or a not in ranked for a, b in zip(preds, ranked, strict=True)):
        paired = range(len(preds))
    else:
        raise InputError(
            f"pred ({listing(preds)}) cannot be paired with {role} ({listing(ranked)}). "
            "Give both as {model: column}, with the same models."
        )
    return tuple(
        Model(name, score=place if role == "score" else None, pred=pred, proba=place if role == "proba" else None)
        for place, (name, pred) in enumerate(zip(ranked, paired, strict=True))
    )
