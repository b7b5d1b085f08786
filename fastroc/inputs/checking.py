"""Turns the columns that a loader has read into a checked `Batch`. Every kind of source ends here."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastroc.inputs import ids, keys, multilabel, numbers
from fastroc.inputs.batch import Batch, ClassOrder, RawRows
from fastroc.inputs.categorical import Categorical, Values, as_list, code_integers
from fastroc.inputs.classes import MOST_CLASSES, too_many_classes
from fastroc.inputs.column_types import ArrayColumn, RawColumn
from fastroc.inputs.faults import ColumnFault, Where, explain
from fastroc.inputs.number_columns import read_numbers
from fastroc.inputs.request import Request
from fastroc.inputs.roles import CLASS_ROLES, COUNT_ROLES, NUMBER_ROLES, SLICE_ROLES, ColumnUse
from fastroc.kernels.compiler import frozen

if TYPE_CHECKING:
    import pyarrow as pa

_UNBOUNDED = (-np.inf, np.inf)


class _Keys(NamedTuple):
    """A column of classes, slice keys or folds, once it is coded."""

    use: ColumnUse
    data: Categorical
    missing: np.ndarray | None = None  # a mask of rows
    order: list[object] | None = None  # the categories of classes that come as an ordered categorical

    def take(self, rows: np.ndarray) -> "_Keys":
        """These rows, of which none is missing."""
        return _Keys(self.use, self.data.take(rows))


class _Array(NamedTuple):
    """A column of numbers, a matrix of them, or cluster ids, once it is a NumPy array."""

    use: ColumnUse
    data: np.ndarray
    missing: np.ndarray | None = None  # a mask of rows
    span: tuple[float, float] = _UNBOUNDED  # its minimum and maximum
    grades: list[object] | None = None  # the categories of a score that comes as an ordered categorical
    example: Values | None = None  # one cluster id as it was given

    def take(self, rows: np.ndarray) -> "_Array":
        """These rows, of which none is missing."""
        data = frozen(self.data[rows])
        if self.use.role == "cluster":
            return self._replace(data=data, missing=None)
        return _Array(self.use, data, None, numbers.span(data), self.grades)


_Column = _Keys | _Array


def check_intact(request: Request, table: "pa.Table", where: Where) -> None:
    """Refuse a table that was just read if a column in use has indices or offsets that point outside its data."""
    from fastroc.inputs import arrow

    for name, use in {use.column: use for use in request.uses}.items():
        try:
            if name in table.column_names:
                arrow.check_intact(table[name])
        except ColumnFault as fault:
            raise explain(fault, use, where) from None


def check(request: Request, given: Sequence[RawColumn], where: Where, passing: np.ndarray | None = None) -> Batch:
    """The checked batch of the `given` columns: one for each of the request's uses, all of one length.

    Rows that fail the filter are taken out first, so they may hold anything. A caller that has applied the filter
    already gives the mask of `passing` rows. Rows with a missing value or no weight go next, and then the values of the
    others are checked.
    """
    if request.is_join_side:
        return Batch(_no_labels(), raw=RawRows(given, where))
    used = [(use, column) for use, column in zip(request.uses, given, strict=True) if use.condition is None]
    if request.layout.filters:
        from fastroc.inputs import filtering

        if passing is None:
            passing = filtering.passing(request.uses, given, where)
        if not passing.any():
            _note_list_lengths(request, used)
            return Batch(_no_labels())
        if not passing.all():
            rows = np.flatnonzero(passing)
            used, where = [(use, filtering.take(column, rows)) for use, column in used], _among(rows, where)
    columns = []
    for use, column in used:
        try:
            columns.append(_convert(request, use, column))
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
    orders = frozenset(tuple(column.order) for column in columns if isinstance(column, _Keys) and column.order)
    kept, missing = _kept_rows(request, columns, where)
    dropped = _dropped(columns, missing, where)
    if request.layout.aggregated:
        columns, kept = _expand_trials(columns, kept, where)
    elif kept is not None:
        columns = [column.take(kept) for column in columns]
    return _assemble(request, columns, dropped, orders, where if kept is None else _among(kept, where))


def _no_labels() -> Categorical:
    return code_integers(np.empty(0, bool))


def _assemble(
    request: Request, columns: list[_Column], dropped: "_Dropped", orders: frozenset[ClassOrder], where: Where
) -> Batch:
    """Check the values of columns that have only the rows to keep, and put each in its field of a batch."""
    coded: defaultdict[str, list[Categorical]] = defaultdict(list)  # by role, as is the next
    arrays: defaultdict[str, list[_Array]] = defaultdict(list)
    for column in columns:
        try:
            if isinstance(column, _Keys):
                coded[column.use.role].append(_checked_keys(request, column, where))
            else:
                arrays[column.use.role].append(_checked_array(request, column))
        except ColumnFault as fault:
            raise explain(fault, column.use, where) from None
    scores, weights, counts, clusters = arrays["score"], arrays["weight"], arrays["count"], arrays["cluster"]
    probas = [_stacked(arrays["proba"])] if request.proba_per_class else arrays["proba"]
    folds = coded["folds"] or coded["group"]
    is_multilabel = request.layout.multilabel
    batch = Batch(
        label=coded["label"][0] if coded["label"] else _no_labels(),  # a matrix of labels is split below
        scores=tuple(score.data for score in scores),
        spans=tuple(score.span if score.grades is None else _UNBOUNDED for score in scores),
        grades=tuple(score.grades for score in scores),
        preds=tuple(coded["pred"]),
        probas=tuple(proba.data for proba in probas),
        weight=weights[0].data if weights else None,
        heaviest=weights[0].span[1] if weights else 1,
        counts=counts[0].data if counts else None,
        cluster=clusters[0].data if clusters else None,
        cluster_example=clusters[0].example if clusters else None,
        by=(*coded["by"], *coded["compare"]),
        fold=folds[0] if folds else None,
        dropped=dropped.rows,
        dropped_by=dropped.by,
        dropped_counts=dropped.counts,
        proba_spans=() if is_multilabel else tuple(_checked_proba_span(request, proba, where) for proba in probas),
        class_orders=orders,
    )
    if not is_multilabel:
        return batch
    return multilabel.split_into_heads(batch, coded["label"] or arrays["labels"][0].data, request.layout.heads)


def _stacked(by_class: list[_Array]) -> _Array:
    """The columns of probabilities of all classes, as one matrix."""
    matrix = frozen(np.stack([column.data for column in by_class], axis=1))
    span = min(column.span[0] for column in by_class), max(column.span[1] for column in by_class)
    return _Array(ColumnUse("proba", "proba", "proba"), matrix, span=span)


def _checked_proba_span(request: Request, matrix: _Array, where: Where) -> tuple[float, float]:
    """The span of a model's probabilities. Other numbers are refused, or else unbounded if margins are allowed."""
    try:
        numbers.check_probabilities(matrix.data, matrix.span)
    except ColumnFault as fault:
        if not request.margins:
            raise explain(fault, matrix.use, where) from None
        return _UNBOUNDED
    return matrix.span


def _note_list_lengths(request: Request, failing: Sequence[tuple[ColumnUse, RawColumn]]) -> None:
    """Note the length of the lists in rows that fail the filter. They are decoded too, so batches must fit them."""
    for use, column in failing:
        if use.role == "proba" and not request.proba_per_class and use not in request.filtered_out_lengths:
            assert not isinstance(column, Categorical)  # only keys come coded
            with contextlib.suppress(ColumnFault):
                request.filtered_out_lengths[use] = read_numbers(column[:1]).values.size


def _note_first_rows(sought: dict[object, str | None], classes: Categorical, where: Where) -> None:
    """Fill in where each of the `sought` classes first occurs, if that is among these rows."""
    for code, value in enumerate(as_list(classes.values)):
        if value in sought and sought[value] is None:
            sought[value] = where(int((classes.codes == code).argmax()))


def _among(rows: np.ndarray, where: Where) -> Where:
    """The `Where` for a selection of a batch's `rows`, which describes each by its place before the selection."""
    return lambda row: where(None if row is None else int(rows[row]))


def _expand_trials(columns: list[_Column], kept: np.ndarray | None, where: Where) -> tuple[list[_Column], np.ndarray]:
    """Turn each kept row of positives among trials into up to two rows, each with a label of 0 or 1 and a count.

    Returns the new columns, and for each new row the index of the row that it came from.
    """
    by_role = {column.use.role: column for column in columns if isinstance(column, _Array)}
    label, trials = by_role["positives"], by_role["trials"]
    # A row without trials is not kept, but it must not have positives.
    checked = np.full(len(label.data), kept is None)
    if kept is not None:
        checked[kept] = True
        checked |= (trials.data == 0) & ~_missing_mask(trials) & ~_missing_mask(label)
    positives, totals = _counts(label, checked, where), _counts(trials, checked, where)
    if (excess := positives > totals).any():
        row = int(excess.argmax())
        problem = f"holds {positives[row]:,.0f} positives, but there are only {totals[row]:,.0f} trials"
        remedy = "With trials, label is the number of positives among them. Were the two swapped?"
        raise explain(ColumnFault(problem, remedy, row), label.use, where)
    # Cell 2i counts the negatives of row i, and cell 2i + 1 its positives.
    counts = np.column_stack([totals - positives, positives]).ravel()
    cells = np.flatnonzero(counts)
    rows, labels, counts = cells >> 1, cells & 1, counts[cells]
    expanded: list[_Column] = [
        _Keys(label.use._replace(role="label"), code_integers(labels)),
        _Array(trials.use._replace(role="count"), counts, span=numbers.span(counts)),
    ]
    expanded += [column.take(rows) for column in columns if column is not label and column is not trials]
    return expanded, rows


def _missing_mask(column: _Array) -> np.ndarray:
    return np.zeros(len(column.data), bool) if column.missing is None else column.missing


def _convert(request: Request, use: ColumnUse, column: RawColumn) -> _Column:
    """A column in the form that its role needs, with a mask of its missing rows."""
    if use.derivation is not None:
        from fastroc.inputs.derived_keys import derive

        column = derive(column, use.derivation)
    if use.role in NUMBER_ROLES:
        assert not isinstance(column, Categorical)  # only keys come coded
        return _convert_numbers(request, use, column)
    if use.role == "cluster":
        clusters = ids.read_ids(column)
        return _Array(use, clusters.numbers, clusters.missing, example=clusters.example)
    if use.role in CLASS_ROLES:
        coded = keys.code_labels(column)
        return _Keys(use, coded, keys.null_rows(coded), keys.ordered_categories(column))
    coded = keys.code_column(column)
    if use.role in SLICE_ROLES and not isinstance(coded.values, np.ndarray):
        from fastroc.inputs.times import check_keys

        check_keys(coded.values)
    # A missing slice key makes a slice, and leaves no row out.
    return _Keys(use, coded, None if use.role == "by" else keys.null_rows(coded))


def _convert_numbers(request: Request, use: ColumnUse, column: ArrayColumn) -> _Array:
    if use.role == "labels" and type(column) is np.ndarray and column.dtype.kind in "biu":
        _check_shape(request, use, column, None)
        return _Array(use, column)  # not widened to 64 bits, since it will become bools
    values, missing, grades = read_numbers(column)
    if missing is not None and missing.all():
        if _holds_lists(request, use):  # nulls show no length, so they take that of earlier batches
            values = np.zeros((len(values), request.list_lengths.get(use, 0)), np.float32)
    elif len(values):
        _check_shape(request, use, values, grades)
    span = numbers.span(values)
    if math.isnan(span[0]) or math.isnan(span[1]):
        nan = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
        missing = nan if missing is None else nan | missing
    return _Array(use, values, missing, span, grades)


def _holds_lists(request: Request, use: ColumnUse) -> bool:
    return use.role == "labels" or (use.role == "proba" and not request.proba_per_class)


def _check_shape(request: Request, use: ColumnUse, values: np.ndarray, grades: list[object] | None) -> None:
    """Refuse lists where single numbers are needed, and the reverse. A column's lists must all have one length."""
    if grades is not None and use.role != "score":
        raise ColumnFault("holds ordered categories", "Convert it to numbers.")
    if _holds_lists(request, use):
        width = values.shape[1] if values.ndim == 2 else 1
        if not 2 <= width <= MOST_CLASSES:
            raise ColumnFault(
                f"has rows of length {width:,}", f"Give one value for each of 2 to {MOST_CLASSES:,} classes."
            )
        if (first := request.list_lengths.setdefault(use, width)) != width:
            raise ColumnFault(f"has lists of {width} and of {first}", "Give one value per class.", 0)
    elif values.ndim == 2:
        remedy = "Give one column: several models as {model: column}, and the probabilities of all classes as proba."
        raise ColumnFault(f"holds {values.shape[1]} values in each row", remedy)


def _kept_rows(request: Request, columns: list[_Column], where: Where) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The indexes of the rows to keep, or None for all; and a mask of the rows left out as missing, or None.

    A row whose weight or count is zero is left out as if it were absent, whatever else it lacks.
    """
    gaps = [(column.use, column.missing) for column in columns if column.missing is not None]
    # "Not above zero" includes a span of NaN.
    may_be_zero = [
        column
        for column in columns
        if isinstance(column, _Array) and column.use.role in ("weight", *COUNT_ROLES) and not column.span[0] > 0
    ]
    if not gaps and not may_be_zero:
        return None, None
    masks = [mask for _, mask in gaps]
    absent = np.zeros(len(masks[0] if masks else may_be_zero[0].data), bool)
    for column in may_be_zero:
        absent |= column.data == 0 if column.missing is None else (column.data == 0) & ~column.missing
    missing = np.logical_or.reduce([np.zeros_like(absent), *masks]) & ~absent
    if missing.any() and not request.drop_missing:
        row = int(missing.argmax())
        use = next(use for use, mask in gaps if mask[row])
        raise explain(ColumnFault("has a missing value (null, NaN or empty)", request.missing_remedy, row), use, where)
    left_out = missing | absent
    return (np.flatnonzero(~left_out) if left_out.any() else None), (missing if missing.any() else None)


class _Dropped(NamedTuple):
    """The rows that were left out as missing, as a batch records them."""

    rows: int = 0
    by: tuple[Categorical, ...] = ()
    counts: np.ndarray | None = None


def _dropped(columns: list[_Column], missing: np.ndarray | None, where: Where) -> _Dropped:
    if missing is None:
        return _Dropped()
    rows = np.flatnonzero(missing)
    by = tuple(
        column.data.take(rows) for column in columns if isinstance(column, _Keys) and column.use.role in SLICE_ROLES
    )
    for column in columns:
        if isinstance(column, _Array) and column.use.role in COUNT_ROLES:
            counts = frozen(_counts(column, missing, where)[rows])
            return _Dropped(int(counts.sum()), by, counts if by else None)
    return _Dropped(len(rows), by)


def _counts(counts: _Array, mask: np.ndarray, where: Where) -> np.ndarray:
    """The checked counts of the rows in the mask, and 0 for the others. A count that is itself missing is 1."""
    values = np.where(mask, counts.data if counts.missing is None else np.where(counts.missing, 1, counts.data), 0)
    try:
        return numbers.as_weights(values, numbers.span(values), whole=True)
    except ColumnFault as fault:
        if counts.use.role == "positives":
            fault.remedy = "With trials, label is the number of positives: a whole number, and not a rate."
        raise explain(fault, counts.use, where) from None


def _checked_keys(request: Request, column: _Keys, where: Where) -> Categorical:
    """A coded column with nothing missing, as a batch holds it. Only classes have anything left to check."""
    coded = column.data
    if column.use.role not in CLASS_ROLES:
        return coded
    if len(coded.values) > MOST_CLASSES:
        raise too_many_classes(str(column.use))
    if not isinstance(coded.values, np.ndarray) or request.layout.from_text:
        from fastroc.inputs import arrow_keys

        coded = arrow_keys.as_classes(coded, from_text=request.layout.from_text)
    if request.classes_to_locate:
        _note_first_rows(request.classes_to_locate, coded, where)
    return coded


def _checked_array(request: Request, column: _Array) -> _Array:
    """A column of numbers with nothing missing, with its values checked and in the type that a batch holds."""
    role, data = column.use.role, column.data
    if role == "score" and column.use.column in request.score_types and data.dtype.kind != "f":
        # Floats keep their type until they are ranked, so that each meets a cut-off at its own precision.
        data = numbers.widen(data, request.score_types[column.use.column])
    elif role in ("weight", "count"):
        data = numbers.as_weights(data, column.span, whole=role == "count")
    elif role == "labels":
        data = multilabel.check_labels(data)
    elif role == "proba" and not request.layout.multilabel:
        if request.proba_per_class and not request.margins:  # before stacking, so that a fault names the class's column
            numbers.check_probabilities(data, column.span)
        data = numbers.as_floats(data)
    return column if data is column.data else column._replace(data=data)
