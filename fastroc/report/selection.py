"""Finds the arrays that a user's names point to, or says which names there are."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.estimators.catalog import lookup, split_average
from fastroc.results import Differences, Estimates, LostSlices, Results, Scope, SlicingSpan

_MACRO = "_macro"


def find_model(results: Results, model: str | None) -> str:
    """The model of that name, or the only one."""
    if model is None:
        if len(results.models) > 1:
            raise InputError(
                f"The report has several {model_noun(results)}s. Pass model= as one of: {listing(results.models)}."
            )
        return results.models[0]
    if model not in results.models:
        raise unknown(model_noun(results), model, results.models)
    return model


def challengers(results: Results) -> list[str]:
    """Every model but the baseline."""
    return [model for model in results.models if model != results.baseline]


def model_noun(results: Results) -> str:
    """What the report's models are to a reader."""
    return "sample" if results.compared else "model"


def class_nouns(results: Results) -> tuple[str, str]:
    """What the report's classes are to a reader: one, and several."""
    return ("label", "labels") if results.multilabel else ("class", "classes")


def metric_names(held: Mapping[tuple[str, str], Estimates], model: str | None = None) -> list[str]:
    """The metrics that one model has, or that any has, in the order in which they are shown."""
    return list(dict.fromkeys(name for owner, name in held if model in (None, owner)))


def by_model(results: Results, scope: Scope) -> dict[str, Scope]:
    """Each model's estimates as a scope of their own, from one pass: there may be a thousand samples."""
    parts = {model: Scope(scope.keys, scope.class_rows) for model in results.models}
    for key, held in scope.estimates.items():
        parts[key[0]].estimates[key] = held
    for key, held in scope.per_class.items():
        parts[key[0]].per_class[key] = held
    return parts


def is_macro(results: Results, name: str) -> bool:
    """Whether a metric's plain name stands for its mean over the classes."""
    if results.multilabel:
        return split_average(lookup(name))[1] is None
    return results.positive is None and len(results.classes) > 2 and lookup(name).estimator.per_class


def is_whole(results: Results, name: str) -> bool:
    """Whether a metric's values are numbers of rows."""
    return lookup(name).estimator.is_count and not results.weighted and "@" not in name


def find_metric(results: Results, scope: Scope, model: str, metric: str) -> str:
    """The name under which a scope holds a metric that is not for a single class."""
    name = _canonical(scope, model, metric)
    if (model, name) in scope.estimates:
        return name
    plain = name.removesuffix(_MACRO)
    for twin in (plain, plain + _MACRO):
        if (model, twin) in scope.estimates and is_macro(results, plain):
            return twin
    if (model, name) in scope.per_class:
        otherwise = "" if results.multilabel else "; or name the positive class when evaluating"
        raise InputError(
            f"This report has {name} only per {class_nouns(results)[0]}. "
            f"Pass cls= as one of: {listing(results.classes)}{otherwise}."
        )
    raise _lacking(results, scope, model, name)


def find_per_class(results: Results, scope: Scope, model: str, metric: str, cls: Any) -> tuple[str, Estimates]:
    """A metric's name, and its estimates for one class."""
    name = _canonical(scope, model, metric)
    if cls not in results.classes:
        raise unknown(class_nouns(results)[0], cls, results.classes)
    if (model, name) in scope.per_class:
        column = results.classes.index(cls)
        return name, Estimates(*(field[:, column] for field in scope.per_class[model, name]))
    name = find_metric(results, scope, model, name)
    if not lookup(name).estimator.per_class:
        raise InputError(f"{name} has no value per class: leave out cls=.")
    if results.positive is None:
        raise InputError(f"This report has {name} only as an average here: leave out cls=.")
    if cls != results.positive:
        raise InputError(
            f"This report has {name} for the positive class {quoted(results.positive)} only. "
            f"Evaluate again with positive={quoted(cls)}."
        )
    return name, scope.estimates[model, name]


def find_differences(results: Results, scope: Scope, metric: str, model: str, other: str) -> Differences:
    """A model's metric minus another's, whichever way round the scope holds the pair."""
    name = find_metric(results, scope, model, metric)
    find_metric(results, scope, other, metric)
    if (model, other, name) in scope.diffs:
        return scope.diffs[model, other, name]
    if (other, model, name) in scope.diffs:
        held = scope.diffs[other, model, name]
        return held._replace(value=0 - held.value, low=0 - held.high, high=0 - held.low, z=0 - held.z)
    with np.errstate(invalid="ignore"):
        value = scope.estimates[model, name].value - scope.estimates[other, name].value
    blank = np.full(len(value), "", object)
    if model == other:
        return Differences(value, value, value, value, value, value + 1, blank, blank)
    none = np.full(len(value), np.nan)
    return Differences(value, none, none, none, none, none, blank, np.full(len(value), "no paired test", object))


def _canonical(scope: Scope, model: str, metric: str) -> str:
    if not isinstance(metric, str):
        raise InputError(f"A metric is named by text, such as 'auc', not by {quoted(metric)}.")
    try:
        return lookup(metric).name
    except InputError:
        raise unknown("metric", metric, metric_names(scope.estimates | scope.per_class, model)) from None


def _lacking(results: Results, scope: Scope, model: str, name: str) -> InputError:
    if scope is results.slices and (model, name) in results.overall.estimates:
        return InputError(f"This report has {name} only for all rows. For slices, name it in also= when evaluating.")
    owner = "This report" if len(results.models) == 1 else f"The {model_noun(results)} {quoted(model)}"
    held = ", ".join(metric_names(scope.estimates | scope.per_class, model)) or "none"
    return InputError(f"{owner} has no {name}: ask for it with metrics= when evaluating. It has: {held}.")


def plain_values(values: Any) -> list[Any]:
    """A NumPy or Arrow array of keys as Python's own values, with None for what is missing."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] == "ns":
            values = values.astype(f"{values.dtype.kind}8[us]")  # NumPy turns nanoseconds into bare integers
        values = values.tolist()
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    return [value if value == value else None for value in values]


def spans_of(scope: Scope | LostSlices) -> tuple[SlicingSpan, ...]:
    """A scope's slicings. Folds are one."""
    return scope.slicings or (SlicingSpan(tuple(scope.keys), range(len(next(iter(scope.keys.values()))))),)


def group_key(scope: Scope | LostSlices, group: int) -> dict[str, Any]:
    """One slice's or fold's key in each column of its slicing."""
    span = next(span for span in spans_of(scope) if group in span.groups)
    return {column: plain_values(scope.keys[column][group : group + 1])[0] for column in span.columns}


class SliceIndex:
    """Finds a slice by its keys. Their columns tell the slicing."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._spans = {frozenset(span.columns): span for span in spans_of(scope)}
        self._indexes: dict[SlicingSpan, _SlicingIndex] = {}

    def find(self, where: Mapping[str, Any]) -> int:
        """The position of the slice that has these keys."""
        columns = self._scope.keys
        if not isinstance(where, Mapping):
            raise InputError(f"where= is a dict of a key for each of {listing(columns)}, not {quoted(where)}.")
        for column in where:
            if column not in columns:
                raise unknown("slice column", column, columns)
        span = self._spans.get(frozenset(where))
        if span is None and len(self._spans) == 1:
            raise InputError(f"The slices are crossed, so where= needs a key for each of: {listing(columns)}.")
        if span is None:
            names = listing(span.name for span in self._spans.values())
            raise InputError(f"where= needs a key for each column of one slicing, and no other. They are: {names}.")
        if span not in self._indexes:
            self._indexes[span] = _SlicingIndex(self._scope, span)
        return self._indexes[span].find(where)


class _SlicingIndex:
    """Finds a slice of one slicing by its keys, or by their text: `7` finds `"7"`, and `"2026-03-01"` that date."""

    def __init__(self, scope: Scope, span: SlicingSpan) -> None:
        part = slice(span.groups.start, span.groups.stop)
        self._columns = {column: plain_values(scope.keys[column][part]) for column in span.columns}
        self._timed = span.timed
        self._groups = dict(
            zip(
                zip(*(map(_comparable, keys) for keys in self._columns.values()), strict=True), span.groups, strict=True
            )
        )
        self._spellings: dict[str, dict[Any, Any]] = {}

    def find(self, where: Mapping[str, Any]) -> int:
        key = tuple(self._key(column, where[column]) for column in self._columns)
        if key not in self._groups:
            raise InputError(f"No row has {quoted(dict(where))}. The slices are: {listing(self._groups)}.")
        return self._groups[key]

    def _key(self, column: str, given: Any) -> Any:
        if column not in self._spellings:
            held = {_comparable(key): key for key in self._columns[column]}
            self._spellings[column] = {_spelled(key): known for known, key in held.items()} | {key: key for key in held}
        spellings = self._spellings[column]
        if isinstance(given, np.generic | float):
            (given,) = plain_values(np.array([given]))
        for form in (given, _spelled(given), *(_as_times(given) if column in self._timed else ())):
            if form.__hash__ is not None and _comparable(form) in spellings:
                return spellings[_comparable(form)]
        raise unknown(f"slice whose {quoted(column)} is", given, dict.fromkeys(self._columns[column]))


def _comparable(key: object) -> object:
    """A time with a zone in UTC. In its own zone, the two hours that share their name would be equal."""
    return key.astimezone(datetime.UTC) if isinstance(key, datetime.datetime) and key.tzinfo else key


def _as_times(given: object) -> list[object]:
    """The keys that a time may stand for, however it is written: itself, and at midnight its date."""
    try:
        time = datetime.datetime.fromisoformat(str(given))
    except ValueError:
        return []
    return [time, time.date()] if time.time() == datetime.time() else [time]


def _spelled(key: Any) -> str:
    return "" if key is None else str(key)
