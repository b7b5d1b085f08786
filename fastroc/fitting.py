"""Fits a copy of a user's estimator on one split, and collects its predictions.

Estimators and containers of rows are known only by the methods that they turn out to have, so they are typed `Any`.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs.classes import Classes
from fastroc.inputs.memory.arrays import belongs

# One model's predictions for one test part, by the argument of `evaluate` that takes each: "pred", "proba" or "score".
Predictions = dict[str, np.ndarray]


class Target(NamedTuple):
    """What a fitted estimator is asked to predict."""

    classes: Classes
    needs_pred: bool  # False where a cut-off decides the predicted class

    @property
    def needs_all_probabilities(self) -> bool:
        return self.classes.positive is None or (len(self.classes.names) > 2 and self.needs_pred)


def fit_and_predict(estimator: Any, X: Any, y: Any, train: np.ndarray, test: np.ndarray, target: Target) -> Predictions:
    """The predictions for the rows `test`, of a copy of the estimator that was fitted on the rows `train`."""
    fresh = estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else copy.deepcopy(estimator)
    X_train, X_test = take_rows(X, train), take_rows(X, test)
    if _is_pairwise(fresh):
        X_train, X_test = (take_rows(indexable(features.T), train).T for features in (X_train, X_test))
    fresh.fit(X_train, take_rows(y, train))
    return _predict(fresh, X_test, target)


def _is_pairwise(estimator: Any) -> bool:
    """Whether X is a precomputed kernel or distance matrix, whose columns are rows too."""
    try:
        return bool(estimator.__sklearn_tags__().input_tags.pairwise)
    except AttributeError:
        return False


def _predict(fitted: Any, features: object, target: Target) -> Predictions:
    predictions = {}
    if target.needs_pred:
        predictions["pred"] = np.asarray(fitted.predict(features))
    if hasattr(fitted, "predict_proba"):
        proba = _by_class(np.asarray(fitted.predict_proba(features)), fitted, target.classes, absent=0)
        if target.needs_all_probabilities:
            predictions["proba"] = proba
        if target.classes.positive is not None:
            predictions["score"] = proba[:, target.classes.positive].copy()
    elif hasattr(fitted, "decision_function") and target.classes.positive is not None:
        if _gives_pairwise_margins(fitted):
            raise InputError("A score for each pair of classes cannot be ranked. Set decision_function_shape='ovr'.")
        margins = np.asarray(fitted.decision_function(features), np.float64)
        if margins.size == len(margins):  # two classes share one margin, which is that of the second
            margins = margins.reshape(-1, 1) * [-1, 1]
        margins = _by_class(margins, fitted, target.classes, absent=-np.inf)
        predictions["score"] = margins[:, target.classes.positive].copy()
    if not predictions:
        raise InputError(
            f"A cutoff needs scores, but {type(fitted).__name__} has no predict_proba or decision_function."
        )
    return predictions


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
    fitted_classes = list(fitted.classes_) if hasattr(fitted, "classes_") else sorted(classes.names)
    if columns.shape[1:] != (len(fitted_classes),):
        raise InputError(
            f"{type(fitted).__name__} gave scores of shape {columns.shape}, but needs a column for each of "
            f"{len(fitted_classes):,} classes, in the order of its classes_."
        )
    aligned = np.full((len(columns), len(classes.names)), absent, np.result_type(columns, np.float32))
    aligned[:, [classes.find(value) for value in fitted_classes]] = columns
    return aligned


def indexable(data: Any) -> Any:
    """The data in a form whose rows can be picked. Only some sparse formats allow that."""
    return data.tocsr() if hasattr(data, "tocsr") else data


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """These rows, in the container that they came in."""
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if belongs(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        return data.take(rows)
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows.tolist()]
