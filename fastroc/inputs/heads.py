"""Several labels at once. Each is a head, with a column of 0 and 1 and a probability from each model.

A batch holds the heads' labels in the place of predictions, and their probabilities as scores: model by model, and
within each model head by head. So each head can be evaluated as a binary log, without a copy.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastroc.errors import InputError, listing, quoted
from fastroc.inputs import numbers
from fastroc.inputs.batch import Batch, Model
from fastroc.inputs.categorical import code_integers
from fastroc.inputs.classes import class_list
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.use import Use
from fastroc.kernels.compiler import frozen

TRANSPOSED_AT_ONCE = 2**15  # numbers, so that the rows stay in the cache while each column is taken from them

Head = bool | int | str


class Arrangement(NamedTuple):
    uses: list[Use]
    heads: tuple[Head, ...] | None  # None if they are numbered from 0, as many as a row of labels has
    models: tuple[Model, ...]


def arrange(
    uses: Sequence[Use], classes: tuple[Head, ...] | None, keyed_proba: bool, holds_lists: Callable[[Use], bool]
) -> Arrangement:
    """The uses of a job with several labels, in the order in which a batch holds their columns."""
    labels, probas = ([use for use in uses if use.role == role] for role in ("label", "proba"))
    others = [use for use in uses if use.role not in ("label", "proba")]
    if not probas or any(use.role in ("score", "pred") for use in others):
        raise InputError("With several labels, give their probabilities as proba, and neither score nor pred.")
    heads = classes
    if holds_lists(labels[0]) and len(labels) == 1:
        labels = [labels[0]._replace(role="labels")]
    else:
        heads = classes or class_list([use.name for use in labels], "label")
        labels = _in_order(labels, [use.name for use in labels], heads, "label")
    if all(map(holds_lists, probas)):
        models = tuple(Model(str(use.name), score=place) for place, use in enumerate(probas))
        return Arrangement([*labels, *probas, *others], heads, models)
    by_model: dict[str, list[Use]] = {}
    for use in probas:
        model, head = use.name if isinstance(use.name, tuple) else ("proba", use.name)
        by_model.setdefault(str(model), []).append(use._replace(role="score", name=head))
    scores = []
    for columns in by_model.values():
        heads, names = heads or tuple(range(len(columns))), [use.name for use in columns]
        by_name = keyed_proba or set(map(str, names)) == set(map(str, heads))
        scores += _in_order(columns, names, heads, "proba") if by_name or len(names) != len(heads) else columns
    return Arrangement(
        [*labels, *scores, *others], heads, tuple(Model(name, score=m) for m, name in enumerate(by_model))
    )


def _in_order(uses: Sequence[Use], names: Sequence[Hashable], heads: Sequence[Head], argument: str) -> list[Use]:
    by_name = dict(zip(map(str, names), uses, strict=True))
    if len(names) != len(heads) or set(by_name) != set(map(str, heads)):
        raise InputError(
            f"{argument} has columns for {listing(names)}, but the labels are {listing(heads)}. Give one for each. "
            "A matrix of labels takes its names from classes."
        )
    return [by_name[str(head)] for head in heads]


def check_labels(matrix: np.ndarray) -> np.ndarray:
    """A matrix of labels as bool."""
    if matrix.dtype != bool and (wrong := (matrix != 0) & (matrix != 1)).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        remedy = "With several labels, each is 0 or 1."
        raise ColumnFault(f"holds {quoted(matrix[row, column].item())} in a row of labels", remedy, int(row))
    return matrix.astype(bool, copy=False)


def spread(batch: Batch, labels: Sequence, heads: Sequence[Head] | None) -> Batch:
    """The batch with a column for each head, from `labels`: a matrix, or a coded column for each."""
    if isinstance(labels[0], np.ndarray):
        if not len(labels[0]):
            return batch._replace(label=code_integers(np.empty(0, bool)))
        labels = [code_integers(column) for column in _columns(labels[0])]
    widths = {len(labels), len(heads or labels), *(matrix.shape[1] for matrix in batch.probas if len(matrix))}
    if len(widths) > 1 and len(labels[0].codes):
        raise InputError(f"label, proba and classes must have one entry for each label, but have {listing(widths)}.")
    if batch.probas:
        scores = tuple(column for matrix in batch.probas for column in _columns(matrix))
        batch = batch._replace(scores=scores, spans=tuple(map(numbers.span, scores)), grades=(None,) * len(scores))
    return batch._replace(label=labels[0], preds=tuple(labels), probas=())


def _columns(matrix: np.ndarray) -> list[np.ndarray]:
    columns, rows = np.empty(matrix.shape[::-1], matrix.dtype), TRANSPOSED_AT_ONCE // max(matrix.shape[1], 1) + 1
    for start in range(0, len(matrix), rows):
        columns[:, start : start + rows] = matrix[start : start + rows].T
    return list(frozen(columns))
