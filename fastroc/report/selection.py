"""Finds the results that a user's names of models, metrics and classes point to, or says which names there are."""

from collections.abc import Mapping

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.estimators.catalog import lookup, split_average
from fastroc.results import ClassName, Differences, Estimates, Results, Scope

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


def metric_names(estimates: Mapping[tuple[str, str], Estimates], model: str | None = None) -> list[str]:
    """The metrics that one model has, or that any has, in the order in which they are shown."""
    return list(dict.fromkeys(name for owner, name in estimates if model in (None, owner)))


def scopes_by_model(results: Results, scope: Scope) -> dict[str, Scope]:
    """Each model's estimates as a scope of their own, from one pass: there may be a thousand samples."""
    parts = {model: Scope(scope.keys, scope.class_rows) for model in results.models}
    for key, estimates in scope.estimates.items():
        parts[key[0]].estimates[key] = estimates
    for key, estimates in scope.per_class.items():
        parts[key[0]].per_class[key] = estimates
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


def find_per_class(results: Results, scope: Scope, model: str, metric: str, cls: ClassName) -> tuple[str, Estimates]:
    """A metric's name, and its estimates for one class."""
    name = _canonical(scope, model, metric)
    if cls not in results.classes:
        raise unknown(class_nouns(results)[0], cls, results.classes)
    if (model, name) in scope.per_class:
        return name, scope.per_class[model, name].of_class(results.classes.index(cls))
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
        opposite = scope.diffs[other, model, name]
        # 0 - x, since -x would turn a zero into -0.0
        return opposite._replace(
            value=0 - opposite.value, low=0 - opposite.high, high=0 - opposite.low, z=0 - opposite.z
        )
    with np.errstate(invalid="ignore"):
        value = scope.estimates[model, name].value - scope.estimates[other, name].value
    blank = np.full(len(value), "", object)
    if model == other:
        zero = value  # or NaN, where the metric is undefined
        return Differences(zero, low=zero, high=zero, se=zero, z=zero, p_value=zero + 1, method=blank, note=blank)
    nan, note = np.full(len(value), np.nan), np.full(len(value), "no test was made of this pair", object)
    return Differences(value, low=nan, high=nan, se=nan, z=nan, p_value=nan, method=blank, note=note)


def _canonical(scope: Scope, model: str, metric: str) -> str:
    """The catalog's name for a metric that the user may have given by an alias."""
    if not isinstance(metric, str):
        raise InputError(f"A metric is named by text, such as 'auc', not by {quoted(metric)}.")
    try:
        return lookup(metric).name
    except InputError:
        raise unknown("metric", metric, metric_names(scope.estimates | scope.per_class, model)) from None


def _lacking(results: Results, scope: Scope, model: str, name: str) -> InputError:
    """The error for a metric that exists, but not in this scope."""
    if scope is results.slices and (model, name) in results.overall.estimates:
        return InputError(f"This report has {name} only for all rows. For slices, name it in also= when evaluating.")
    owner = "This report" if len(results.models) == 1 else f"The {model_noun(results)} {quoted(model)}"
    available = ", ".join(metric_names(scope.estimates | scope.per_class, model)) or "none"
    return InputError(f"{owner} has no {name}: ask for it with metrics= when evaluating. It has: {available}.")
