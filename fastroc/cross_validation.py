"""Fit estimators on every split, and evaluate the log of their test predictions."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.evaluation import DEFAULTS, evaluate, evaluate_arguments
from fastroc.inputs.batch import Layout, Slicing
from fastroc.inputs.categorical import as_list
from fastroc.inputs.classes import Classes, ClassRules, class_list
from fastroc.inputs.memory.arrays import as_columns, belongs
from fastroc.inputs.request import array_uses
from fastroc.inputs.slicings import split_by_each
from fastroc.options import FoldDesign, check_options
from fastroc.report import Report
from fastroc.splits import KFold, row_count, sorted_codes

PER_ROW = ("weight", "count", "cluster", "by")
NOT_OPTIONS = ("data", "label", "score", "pred", "proba", "folds", "direction")


class _Wanted(NamedTuple):
    """What to ask of a fitted estimator."""

    classes: Classes
    pred: bool

    @property
    def all_probabilities(self) -> bool:
        return self.classes.positive is None or (len(self.classes.names) > 2 and self.pred)


def cross_validate(model: Any, X: Any, y: Any, *, cv: Any = 10, groups: Any = None, **options: Any) -> Report:
    """Fit a fresh copy of an estimator, or of each in a dict, on every split, and report means over the folds.

    `cv` is a number of stratified folds, a splitter, or an iterable of `(train, test)` indexes; `groups` goes to the
    splitter. `predict` gives the classes, unless there is a `cutoff`, and `predict_proba` or `decision_function` the
    scores. `options` are those of `evaluate`; `weight`, `count`, `cluster`, `by` and `by_each` take columns as long as
    `y`, or names of columns of `X`, and do not reach `fit`. A single holdout gets the ordinary intervals of its rows.
    Where the folds are too small to hold every class, as in leave-one-out, values are pooled over all test rows.
    """
    if refused := [name for name in NOT_OPTIONS if name in options]:
        raise InputError(f"cross_validate makes the predictions and folds itself. Leave out {listing(refused)}.")
    if refused := [name for name in ("filter", "trials", "compare", "join", "on") if options.get(name) is not None]:
        raise InputError(f"cross_validate fits on every row of X and y, as it is. Leave out {listing(refused)}.")
    inspect.signature(evaluate).bind_partial(**options)
    models, X = _named(model), _indexable(X)
    per_row = {name: _by_name(options[name], name, X) for name in PER_ROW if _is_per_row(name, options.get(name))}
    slicings: tuple[Slicing, ...] = ()
    if options.get("by_each") is not None and "by" not in per_row:
        by, slicings = split_by_each(options["by_each"])
        per_row["by"] = {name: _by_name(key, "by_each", X) for name, key in by.items()}
    uses, columns = array_uses(per_row)
    wanted = _wanted(_checked_labels(X, y, columns), options)
    splits = _splits(cv, X, y, groups, options.get("seed", 0))
    first = list(islice(splits, 2))
    if not first:
        raise InputError("cv gave no splits. An iterator can be used only once: pass a list or a splitter.")
    # A fault in the options should not wait for the fits.
    given = DEFAULTS | options | {"score": "score", "folds": "folds" if len(first) > 1 else None}
    check_options(given, given)
    outputs: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in models}
    tests, ratios = [], []
    for train, test in chain(first, splits):
        for name, estimator in models.items():
            outputs[name].append(_predict(*_fit(estimator, X, y, train, test), wanted))
        tests.append(test)
        ratios.append(len(test) / len(train))
    tested = np.concatenate(tests)
    options |= _log(outputs, wanted)
    options |= {use.role: _take(columns[use.column], tested) for use in uses if use.role != "by"}
    options["by"] = {use.name: _take(columns[use.column], tested) for use in uses if use.role == "by"} or None
    if slicings:
        keys = list(options.pop("by").items())
        options["by_each"] = [dict(keys[place] for place in slicing) for slicing in slicings]
    fold_design = None
    if len(tests) > 1:
        options["folds"] = np.repeat(np.arange(len(tests), dtype=np.int32), [len(test) for test in tests])
        fold_design = FoldDesign(float(np.mean(ratios)), bool(np.bincount(tested).max() > 1))
    return evaluate_arguments({"label": _take(y, tested), **options}, fold_design=fold_design)


def _named(model: Any) -> dict[str, Any]:
    models = dict(model) if isinstance(model, Mapping) else {type(model).__name__: model}
    if not models:
        raise InputError("The dict of models is empty. Give at least one estimator.")
    for estimator in models.values():
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise InputError(
                f"{quoted(estimator)} is not an estimator. Give an object with fit and predict, such as "
                "LogisticRegression(), or a dict of them."
            )
    return models


def _is_per_row(name: str, value: Any) -> bool:
    return value is not None and not (name == "weight" and isinstance(value, Mapping))


def _by_name(value: Any, name: str, X: Any) -> Any:
    """A per-row option, with columns of X in place of their names."""
    known = list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))
    if isinstance(value, str):
        if value not in known:
            raise unknown("column of X called", value, known)
        return {value: X[value]} if name == "by" else X[value]
    if name == "by" and isinstance(value, list | tuple) and all(isinstance(own, str) and own in known for own in value):
        return {own: X[own] for own in value}
    return value


def _checked_labels(X: Any, y: Any, columns: Mapping[str, Any]) -> Any:
    """y as a column, once all the rows are known to pair up."""
    index = {"X": X.iloc[:, :0]} if belongs(X, "pandas", "DataFrame") else {}
    labels = as_columns({**index, "y": y, **columns})["y"]
    if row_count(X, "X") != len(labels):
        raise InputError(f"X has {row_count(X, 'X'):,} rows, but y has {len(labels):,}.")
    if not len(labels):
        raise InputError("There are no rows to split.")
    return labels


def _wanted(labels: Any, options: Mapping[str, Any]) -> _Wanted:
    seen = np.array(class_list(as_list(sorted_codes(labels, "y").values), "y"), object)
    classes = ClassRules(options.get("classes"), options.get("positive")).settle(seen, [], Layout("y", ()), None)
    has_cutoff = options.get("cutoff") is not None
    if has_cutoff and classes.positive is None:
        raise InputError(f"A cutoff needs the positive class. Give positive: one of {listing(classes.names)}.")
    return _Wanted(classes, pred=not has_cutoff)


def _splits(cv: Any, X: Any, y: Any, groups: Any, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if isinstance(cv, int | np.integer):
        cv = KFold(int(cv), seed=seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv={quoted(cv)} is not a number of folds, a splitter such as Holdout(0.25), or (train, test) pairs."
        )
    if hasattr(cv, "split"):
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    elif groups is not None:
        raise InputError("groups has no effect on ready splits. Leave it out, or give a splitter as cv.")
    rows = row_count(y, "y")
    for number, pair in enumerate(cv):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"Split {number} of cv is not a (train, test) pair. For one split, pass [(train, test)].")
        train, test = pair
        yield _indexes(train, rows, f"training part {number}"), _indexes(test, rows, f"test part {number}")


def _indexes(part: Any, rows: int, name: str) -> np.ndarray:
    part = np.asarray(part)
    if part.dtype == bool and part.shape == (rows,):
        part = np.flatnonzero(part)
    if not part.size:
        raise InputError(f"In cv, {name} is empty.")
    if part.ndim != 1 or part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= rows:
        raise InputError(f"In cv, {name} must list indexes from 0 to {rows - 1:,}, or be a mask of {rows:,} rows.")
    return part.astype(np.int64, copy=False)


def _fit(estimator: Any, X: Any, y: Any, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
    """A fitted copy of the estimator, and the test rows' features."""
    fresh = estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else copy.deepcopy(estimator)
    known, new = _take(X, train), _take(X, test)
    if _is_pairwise(fresh):
        known, new = (_take(_indexable(features.T), train).T for features in (known, new))
    fresh.fit(known, _take(y, train))
    return fresh, new


def _is_pairwise(estimator: Any) -> bool:
    """Whether X is a precomputed kernel or distance matrix, whose columns are rows too."""
    try:
        return bool(estimator.__sklearn_tags__().input_tags.pairwise)
    except AttributeError:
        return False


def _predict(fitted: Any, features: Any, wanted: _Wanted) -> dict[str, np.ndarray]:
    """One fold of one model's log, by the argument of `evaluate` that takes each array."""
    output = {}
    if wanted.pred:
        output["pred"] = np.asarray(fitted.predict(features))
    if hasattr(fitted, "predict_proba"):
        proba = _by_class(np.asarray(fitted.predict_proba(features)), fitted, wanted.classes, absent=0)
        if wanted.all_probabilities:
            output["proba"] = proba
        if wanted.classes.positive is not None:
            output["score"] = proba[:, wanted.classes.positive].copy()
    elif hasattr(fitted, "decision_function") and wanted.classes.positive is not None:
        if _gives_pairwise_margins(fitted):
            raise InputError("A score for each pair of classes cannot be ranked. Set decision_function_shape='ovr'.")
        margins = np.asarray(fitted.decision_function(features), np.float64)
        if margins.size == len(margins):
            margins = margins.reshape(-1, 1) * [-1, 1]
        margins = _by_class(margins, fitted, wanted.classes, absent=-np.inf)
        output["score"] = margins[:, wanted.classes.positive].copy()
    if not output:
        raise InputError(
            f"A cutoff needs scores, but {type(fitted).__name__} has no predict_proba or decision_function."
        )
    return output


def _gives_pairwise_margins(fitted: object, wrappers: tuple[object, ...] = ()) -> bool:
    """Whether `decision_function` comes from an SVM that scores pairs of classes, however deeply it is wrapped.

    The shape does not tell, since three classes make three pairs.
    """
    if getattr(fitted, "decision_function_shape", None) == "ovo" and len(getattr(fitted, "classes_", ())) > 2:
        return True
    wrappers = (*wrappers, fitted)
    return any(
        _gives_pairwise_margins(inner, wrappers)
        for inner in _wrapped(fitted)
        if hasattr(inner, "decision_function") and not any(inner is wrapper for wrapper in wrappers)
    )


def _wrapped(wrapper: object) -> Iterator[object]:
    """The objects to which a fitted estimator may pass on a call of `decision_function`."""
    if isinstance(steps := getattr(wrapper, "steps", None), list) and steps and isinstance(steps[-1], tuple):
        yield steps[-1][-1]  # a pipeline's earlier steps only make features
    elif hasattr(wrapper, "final_estimator_"):
        yield wrapper.final_estimator_  # and so do the other estimators of a stack
    else:
        for attribute in getattr(wrapper, "__dict__", {}).values():
            if isinstance(attribute, dict):
                yield from attribute.values()
            elif isinstance(attribute, list | tuple):
                yield from attribute
            else:
                yield attribute


def _by_class(columns: np.ndarray, fitted: Any, classes: Classes, absent: float) -> np.ndarray:
    """An estimator's columns in the order of all the classes, of which its training rows may have lacked some."""
    theirs = list(fitted.classes_) if hasattr(fitted, "classes_") else sorted(classes.names)
    if columns.shape[1:] != (len(theirs),):
        raise InputError(
            f"{type(fitted).__name__} gave scores of shape {columns.shape}, but needs a column for each of "
            f"{len(theirs):,} classes, in the order of its classes_."
        )
    aligned = np.full((len(columns), len(classes.names)), absent, np.result_type(columns, np.float32))
    aligned[:, [classes.find(value) for value in theirs]] = columns
    return aligned


def _log(outputs: dict[str, list[dict[str, np.ndarray]]], wanted: _Wanted) -> dict[str, Any]:
    """The arguments of `evaluate` for the kinds of prediction that all models made in all folds."""
    made = [output for folds in outputs.values() for output in folds]
    kinds = [kind for kind in ("pred", "proba", "score") if all(kind in output for output in made)]
    log: dict[str, Any] = {
        kind: {name: np.concatenate([fold[kind] for fold in folds]) for name, folds in outputs.items()}
        for kind in kinds
        if not (kind == "score" and "proba" in kinds)
    }
    if "proba" in log or ("score" in log and len(wanted.classes.names) > 2):
        log["classes"] = wanted.classes.names
    return log


def _indexable(data: Any) -> Any:
    return data.tocsr() if hasattr(data, "tocsr") else data


def _take(data: Any, rows: np.ndarray) -> Any:
    """These rows, in the container that they came in."""
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if belongs(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        return data.take(rows)
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows.tolist()]
