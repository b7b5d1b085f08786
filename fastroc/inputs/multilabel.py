"""Jobs with several labels. Each label is a head: a column of 0 and 1, with a probability from each model.

A batch holds the heads' labels as its `preds`, and their probabilities as its `scores`: model by model, and within each
model head by head. So each head can be evaluated as a binary log, without a copy.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs import numbers
from fastroc.inputs.batch import Batch, ClassName, Model
from fastroc.inputs.categorical import Categorical, code_integers
from fastroc.inputs.classes import class_list
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.roles import ColumnUse
from fastroc.kernels.compiler import frozen

TRANSPOSED_AT_ONCE = 2**15  # numbers, so that the rows stay in the cache while each column is taken from them


class Arrangement(NamedTuple):
    """The columns of a job with several labels."""

    uses: list[ColumnUse]
    heads: tuple[ClassName, ...] | None  # None if they are numbered from 0, as many as a row of labels has
    models: tuple[Model, ...]


def arrange(
    uses: Sequence[ColumnUse],
    classes: tuple[ClassName, ...] | None,
    proba_is_dict: bool,
    holds_lists: Callable[[ColumnUse], bool],
) -> Arrangement:
    """Match the columns of labels and probabilities to heads, and put them in the order that a batch holds them in.

    Either argument may be a list column or a column for each head. `classes`, if given, names the heads.
    """
    labels, probas = ([use for use in uses if use.role == role] for role in ("label", "proba"))
    others = [use for use in uses if use.role not in ("label", "proba")]
    if not probas or any(use.role in ("score", "pred") for use in others):
        raise InputError("With several labels, give their probabilities as proba, and neither score nor pred.")
    heads = classes
    if holds_lists(labels[0]) and len(labels) == 1:
        labels = [labels[0]._replace(role="labels")]
    else:
        heads = classes or class_list([use.name for use in labels], "label")
        labels = _in_order_of_heads(labels, [use.name for use in labels], heads, "label")
    if all(map(holds_lists, probas)):
        models = tuple(Model(str(use.name), score=place) for place, use in enumerate(probas))
        return Arrangement([*labels, *probas, *others], heads, models)
    by_model: dict[str, list[ColumnUse]] = {}
    for use in probas:
        model, head = use.name if isinstance(use.name, tuple) else ("proba", use.name)
        by_model.setdefault(str(model), []).append(use._replace(role="score", name=head))
    scores = []
    for columns in by_model.values():
        heads, names = heads or tuple(range(len(columns))), [use.name for use in columns]
        names_are_heads = proba_is_dict or set(map(str, names)) == set(map(str, heads))
        if not names_are_heads and len(names) == len(heads):
            scores += columns  # they are matched by position
        else:
            scores += _in_order_of_heads(columns, names, heads, "proba")
    models = tuple(Model(name, score=place) for place, name in enumerate(by_model))
    return Arrangement([*labels, *scores, *others], heads, models)


def _in_order_of_heads(
    uses: Sequence[ColumnUse], names: Sequence[Hashable], heads: Sequence[ClassName], argument: str
) -> list[ColumnUse]:
    by_name = dict(zip(map(str, names), uses, strict=True))
    if len(names) != len(heads) or set(by_name) != set(map(str, heads)):
        raise InputError(
            f"{argument} has columns for {listing(names)}, but the labels are {listing(heads)}. Give one for each. "
            "A matrix of labels takes its names from classes."
        )
    return [by_name[str(head)] for head in heads]


def check_labels(matrix: np.ndarray) -> np.ndarray:
    """A matrix of labels as bools. Any value but 0 and 1 is refused."""
    if matrix.dtype != bool and (wrong := (matrix != 0) & (matrix != 1)).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        remedy = "With several labels, each is 0 or 1."
        raise ColumnFault(f"holds {quoted(matrix[row, column].item())} in a row of labels", remedy, int(row))
    return matrix.astype(bool, copy=False)


def split_into_heads(
    batch: Batch, labels: np.ndarray | Sequence[Categorical], heads: Sequence[ClassName] | None
) -> Batch:
    """The batch with a column of labels and of scores for each head.

    `labels` is a matrix of bools, or a `Categorical` for each head.
    """
    if isinstance(labels, np.ndarray):
        if not len(labels):
            return batch
        labels = [code_integers(column) for column in _columns(labels)]
    widths = {len(labels), len(heads or labels), *(matrix.shape[1] for matrix in batch.probas if len(matrix))}
    if len(widths) > 1 and len(labels[0].codes):
        raise InputError(f"label, proba and classes must have one entry for each label, but have {listing(widths)}.")
    if batch.probas:
        scores = tuple(column for matrix in batch.probas for column in _columns(matrix))
        batch = batch._replace(scores=scores, spans=tuple(map(numbers.span, scores)), grades=(None,) * len(scores))
    return batch._replace(label=labels[0], preds=tuple(labels), probas=())


def _columns(matrix: np.ndarray) -> list[np.ndarray]:
    """A matrix's columns, each contiguous and read-only."""
    columns, rows = np.empty(matrix.shape[::-1], matrix.dtype), TRANSPOSED_AT_ONCE // max(matrix.shape[1], 1) + 1
    for start in range(0, len(matrix), rows):
        columns[:, start : start + rows] = matrix[start : start + rows].T
    return list(frozen(columns))
