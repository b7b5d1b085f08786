"""The way in: data and column arguments, opened as a source of checked batches."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fastroc.errors import InputError, unknown
from fastroc.inputs.batch import Source
from fastroc.inputs.classes import ORDER_THEM, ClassRules
from fastroc.inputs.memory import tables
from fastroc.inputs.memory.arrays import belongs
from fastroc.inputs.request import MODEL_ROLES, Draft, array_uses, named_uses, refuse_label_as_model

_ON_MISSING = ("error", "drop")


def open_source(
    data: Any,
    *,
    label: Any,
    score: Any = None,
    pred: Any = None,
    proba: Any = None,
    weight: Any = None,
    count: Any = None,
    cluster: Any = None,
    by: Any = None,
    folds: Any = None,
    rules: ClassRules,
    missing: str = "error",
    header: bool = True,
    encoding: str = "utf-8",
) -> Source:
    """Find the columns in use. They are names in `data`, or arrays if it is None. Loaders read and check the rows."""
    if label is None:
        raise InputError("label is needed: the column of true classes.")
    if not isinstance(missing, str) or missing not in _ON_MISSING:
        raise unknown("way to treat missing values called", missing, _ON_MISSING)
    given = {
        "label": label, "score": score, "pred": pred, "proba": proba, "weight": weight, "count": count,
        "cluster": cluster, "by": by, "folds": folds,
    }  # fmt: skip
    arguments = {role: value for role, value in given.items() if value is not None}
    uses, arrays = array_uses(arguments) if data is None else (named_uses(arguments), {})
    if not any(use.role in MODEL_ROLES for use in uses):
        raise InputError("There is nothing to evaluate. Give score, pred or proba.")
    refuse_label_as_model(uses)
    frames = [arrays[use.column] for use in uses if use.role == "proba" and use.column in arrays]
    draft = Draft(uses, rules, missing == "drop", isinstance(proba, Mapping), _frame_columns(frames, rules), header)
    if data is None:
        return tables.open_columns(draft, arrays)
    if not _names_files(data):
        return tables.open_table(draft, data)
    from fastroc.inputs.files import opening, paths

    return opening.open_files(draft, paths.find_files(data), encoding=encoding)


def column_names(data: Any, *, header: bool = True, encoding: str = "utf-8") -> dict[str, str]:
    """Each column's name and type: bool, integer, number, text, grade, time, list or other.

    Of several files, the first is described, and of text its first rows.
    """
    if not _names_files(data):
        return tables.table_columns(data)
    from fastroc.inputs.files import opening

    return opening.file_columns(data, header=header, encoding=encoding)


def _frame_columns(matrices: Sequence[Any], rules: ClassRules) -> tuple[str, ...] | None:
    """The names of the columns of those matrices of probabilities that are data frames."""
    names = {
        tuple(map(str, matrix.columns))
        for matrix in matrices
        if (belongs(matrix, "pandas", "DataFrame") or belongs(matrix, "polars", "DataFrame")) and matrix.shape[1] > 1
    }
    if len(names) > 1 and rules.classes is None:
        raise InputError(f"The data frames in proba do not have the same columns in the same order. {ORDER_THEM}")
    return names.pop() if len(names) == 1 else None


def _names_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)
