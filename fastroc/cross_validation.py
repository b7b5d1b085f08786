"""Fit estimators on every split, and evaluate the log of their test predictions."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted, unknown
from fastroc.evaluation import DEFAULTS, compute_results, evaluate
from fastroc.fitting import Predictions, Target, fit_and_predict, indexable, take_rows
from fastroc.inputs.batch import Layout, Slicing
from fastroc.inputs.categorical import as_list
from fastroc.inputs.classes import ClassRules, class_list
from fastroc.inputs.memory.arrays import as_columns, belongs
from fastroc.inputs.request import array_uses
from fastroc.inputs.roles import ColumnUse
from fastroc.inputs.slicings import split_by_each
from fastroc.options import FoldDesign, check_options
from fastroc.report import Report
from fastroc.results import Results, Scope
from fastroc.splits import KFold, row_count, sorted_codes

if TYPE_CHECKING:
    from fastroc.argument_types import Array, Splitter, SupportsFit

    Splits = int | Splitter | Iterable[Sequence[Array]]

_PER_ROW_OPTIONS = ("weight", "count", "cluster", "by")
_LOG_ARGUMENTS = ("data", "label", "score", "pred", "proba", "folds", "direction")
_ROW_CHANGING_OPTIONS = ("filter", "trials", "compare", "join", "on")

# By kind of prediction ("pred", "proba" or "score") and then by model: the predictions of all splits, end to end.
PredictionLog = dict[str, dict[str, np.ndarray]]


class _RowOptions(NamedTuple):
    """The options that have a value for each row of X, such as `weight` and `by`."""

    uses: list[ColumnUse]
    columns: dict[str, object]
    slicings: tuple[Slicing, ...]  # of `by_each`, as positions among the `by` columns

    @staticmethod
    def of(options: Mapping[str, object], X: Array) -> _RowOptions:
        per_row = {
            name: _columns_for_names(options[name], name, X)
            for name in _PER_ROW_OPTIONS
            if _is_per_row(name, options.get(name))
        }
        slicings: tuple[Slicing, ...] = ()
        if options.get("by_each") is not None and "by" not in per_row:
            by, slicings = split_by_each(options["by_each"])
            per_row["by"] = {name: _columns_for_names(key, "by_each", X) for name, key in by.items()}
        return _RowOptions(*array_uses(per_row), slicings)

    def at(self, rows: np.ndarray) -> dict[str, object]:
        """The arguments of `evaluate` that hold these rows' values."""
        taken = [(use, take_rows(self.columns[use.column], rows)) for use in self.uses]
        arguments: dict[str, object] = {use.role: column for use, column in taken if use.role != "by"}
        keys = [(use.name, column) for use, column in taken if use.role == "by"]
        if self.slicings:
            return arguments | {"by_each": [dict(keys[place] for place in slicing) for slicing in self.slicings]}
        return arguments | {"by": dict(keys) or None}


def cross_validate(
    model: SupportsFit | Mapping[str, SupportsFit],
    X: Array,
    y: Array,
    *,
    cv: Splits = 10,
    groups: Array | None = None,
    **options: Any,
) -> Report:
    """Fit a fresh copy of an estimator on each training part, and evaluate its predictions for the test parts.

    See docs/resampling.md#cross-validation for where the scores come from, and for the intervals.

    Parameters
    ----------
    model : estimator, or dict of name to estimator
        An object with `fit` and `predict`, and for scores `predict_proba` or `decision_function`. It is left as it
        is. The models of a dict are compared on the same splits.
    X : array, sparse matrix, data frame, Arrow table or list
        The features, with one row for each example.
    y : array
        Each row's true class.
    cv : int, splitter, or iterable of (train, test), default 10
        A number of stratified folds, drawn with the option `seed`; a splitter such as `KFold`, `Holdout` or one of
        scikit-learn's; or ready pairs of row indexes or masks.
    groups : array, optional
        Each row's group, such as its patient. It is passed to the splitter.
    **options
        Options of `evaluate`, such as `positive` or `metrics`. `weight`, `count`, `cluster`, `by` and `by_each` take
        arrays as long as `y`, or names of columns of `X`. They apply to the evaluation, and are not passed to `fit`.
        These are refused: `data`, `label`, `score`, `pred`, `proba`, `folds`, `direction`, `filter`, `trials`,
        `compare`, `join` and `on`.

    Returns
    -------
    Report
        Values are means over the splits, and counts are sums. With a single split, or with folds too small to hold
        every class, they are the values of all test rows together.

    Raises
    ------
    InputError
        If a model, the data, the splits or an option cannot be used.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[row] for row in range(100)], [0] * 50 + [1] * 50
    >>> report = fr.cross_validate(LogisticRegression(), X, y, cv=fr.KFold(5, repeats=2))
    >>> report["auc"].value, report.rows, report.predictions
    (1.0, 100, 200)
    """
    _check_option_names(options)
    models, X = _named_models(model), indexable(X)
    row_options = _RowOptions.of(options, X)
    target = _target(_checked_labels(X, y, row_options.columns), options)
    splits = _splits(cv, X, y, groups, options.get("seed", 0))
    first_splits = list(islice(splits, 2))
    if not first_splits:
        raise InputError("cv gave no splits. An iterator can be used only once: pass a list or a splitter.")
    # A fault in the options should not wait for the fits.
    check_options(DEFAULTS | options | {"score": "score", "folds": "folds" if len(first_splits) > 1 else None})

    by_model: dict[str, list[Predictions]] = {name: [] for name in models}
    test_parts, test_ratios = [], []
    for train, test in chain(first_splits, splits):
        for name, estimator in models.items():
            by_model[name].append(fit_and_predict(estimator, X, y, train, test, target))
        test_parts.append(test)
        test_ratios.append(len(test) / len(train))
    tested, log = np.concatenate(test_parts), _joined(by_model)
    if "proba" in log or ("score" in log and len(target.classes.names) > 2):
        options["classes"] = target.classes.names

    def arguments(entries: np.ndarray | slice) -> dict[str, object]:
        """The arguments of `evaluate` for these entries of the log."""
        rows = tested[entries]
        predictions = {kind: {name: log[kind][name][entries] for name in models} for kind in log}
        return options | predictions | row_options.at(rows) | {"label": take_rows(y, rows)}

    repeats_rows = bool(np.bincount(tested).max() > 1)
    folds = fold_design = None
    if len(test_parts) > 1:
        folds = np.repeat(np.arange(len(test_parts), dtype=np.int32), [len(test) for test in test_parts])
        fold_design = FoldDesign(float(np.mean(test_ratios)), repeats_rows)
    results = compute_results(arguments(slice(None)) | {"folds": folds}, fold_design=fold_design)
    if repeats_rows:
        # Evaluating each row once counts it by the same rules for `count`, zero weights, missing values and slices.
        distinct = compute_results(arguments(_distinct_entries(tested, log)) | {"ci": None})
        results = _with_row_counts(results, distinct)
    return Report(results)


def _check_option_names(options: Mapping[str, object]) -> None:
    if refused := [name for name in _LOG_ARGUMENTS if name in options]:
        raise InputError(f"cross_validate makes the predictions and folds itself. Leave out {listing(refused)}.")
    if refused := [name for name in _ROW_CHANGING_OPTIONS if options.get(name) is not None]:
        raise InputError(f"cross_validate fits on every row of X and y, as it is. Leave out {listing(refused)}.")
    inspect.signature(evaluate).bind_partial(**options)  # raises Python's TypeError for an unknown name


def _named_models(model: SupportsFit | Mapping[str, SupportsFit]) -> dict[str, SupportsFit]:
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


def _is_per_row(name: str, value: object) -> bool:
    return value is not None and not (name == "weight" and isinstance(value, Mapping))


def _columns_for_names(value: object, option: str, X: Any) -> object:
    """The value of a per-row option, with columns of X in place of their names."""
    known = list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))
    if isinstance(value, str):
        if value not in known:
            raise unknown("column of X called", value, known)
        return {value: X[value]} if option == "by" else X[value]
    if option != "by" or not isinstance(value, list | tuple):
        return value
    are_names = all(isinstance(name, str) and name in known for name in value)
    return {name: X[name] for name in value} if are_names else value


def _checked_labels(X: Any, y: Array, columns: Mapping[str, object]) -> Array:
    """y as a column, once all the rows are known to pair up."""
    index = {"X": X.iloc[:, :0]} if belongs(X, "pandas", "DataFrame") else {}
    labels = as_columns({**index, "y": y, **columns})["y"]
    if row_count(X, "X") != len(labels):
        raise InputError(f"X has {row_count(X, 'X'):,} rows, but y has {len(labels):,}.")
    if not len(labels):
        raise InputError("There are no rows to split.")
    return labels


def _target(labels: Array, options: Mapping[str, Any]) -> Target:
    seen = np.array(class_list(as_list(sorted_codes(labels, "y").values), "y"), object)
    classes = ClassRules(options.get("classes"), options.get("positive")).settle(seen, [], Layout("y", ()), None)
    has_cutoff = options.get("cutoff") is not None
    if has_cutoff and classes.positive is None:
        raise InputError(f"A cutoff needs the positive class. Give positive: one of {listing(classes.names)}.")
    return Target(classes, needs_pred=not has_cutoff)


def _splits(cv: Splits, X: Array, y: Array, groups: Array | None, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The checked indexes of the training and the test rows of each split."""
    if isinstance(cv, int | np.integer):
        pairs: Iterable[Sequence[Array]] = KFold(int(cv), seed=seed).split(X, y, groups)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv={quoted(cv)} is not a number of folds, a splitter such as Holdout(0.25), or (train, test) pairs."
        )
    elif hasattr(cv, "split"):
        pairs = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    elif groups is not None:
        raise InputError("groups has no effect on ready splits. Leave it out, or give a splitter as cv.")
    else:
        pairs = cv
    rows = row_count(y, "y")
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"Split {number} of cv is not a (train, test) pair. For one split, pass [(train, test)].")
        train, test = pair
        yield _indexes(train, rows, f"training part {number}"), _indexes(test, rows, f"test part {number}")


def _indexes(part: Array, rows: int, name: str) -> np.ndarray:
    part = np.asarray(part)
    if part.dtype == bool and part.shape == (rows,):
        part = np.flatnonzero(part)
    if not part.size:
        raise InputError(f"In cv, {name} is empty.")
    if part.ndim != 1 or part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= rows:
        raise InputError(f"In cv, {name} must list indexes from 0 to {rows - 1:,}, or be a mask of {rows:,} rows.")
    return part.astype(np.int64, copy=False)


def _joined(by_model: Mapping[str, list[Predictions]]) -> PredictionLog:
    """The kinds of prediction that all models made in all splits. Probabilities of all classes replace a score."""
    fits = [predictions for splits in by_model.values() for predictions in splits]
    kinds = [kind for kind in ("pred", "proba", "score") if all(kind in predictions for predictions in fits)]
    if "proba" in kinds and "score" in kinds:
        kinds.remove("score")
    return {
        kind: {name: np.concatenate([split[kind] for split in splits]) for name, splits in by_model.items()}
        for kind in kinds
    }


def _distinct_entries(tested: np.ndarray, log: PredictionLog) -> np.ndarray:
    """One entry of the log for each tested row.

    A row whose prediction is missing in some splits only gets two, so that it counts as evaluated and as dropped.
    """
    missing = np.zeros(len(tested), bool)
    for by_model in log.values():
        for predictions in by_model.values():
            is_missing = predictions != predictions  # NaN
            if predictions.dtype == object:
                is_missing |= np.equal(predictions, np.array(None))
            missing |= is_missing.reshape(len(tested), -1).any(axis=1)
    return np.unique(2 * tested + missing, return_index=True)[1]


def _with_row_counts(results: Results, distinct: Results) -> Results:
    """The results of all predictions, with the numbers of rows from `distinct`, which has each row once.

    The folds keep their own numbers.
    """

    def recounted(scope: Scope | None, counted: Scope | None) -> Scope | None:
        return replace(scope, class_rows=counted.class_rows) if scope and counted else None

    return replace(
        results,
        rows=distinct.rows,
        predictions=results.rows,
        dropped=distinct.dropped,
        overall=replace(results.overall, class_rows=distinct.overall.class_rows),
        pooled=recounted(results.pooled, distinct.overall),
        slices=recounted(results.slices, distinct.slices),
        pooled_slices=recounted(results.pooled_slices, distinct.slices),
        slice_dropped=distinct.slice_dropped,
        lost_slices=distinct.lost_slices,
    )
