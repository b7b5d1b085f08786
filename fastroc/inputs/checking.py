"""Columns as they were read, turned into a checked batch."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastroc.inputs import heads, ids, keys, numbers
from fastroc.inputs.batch import Batch, RawRows
from fastroc.inputs.categorical import Categorical, Values, as_list, code_integers
from fastroc.inputs.classes import MOST_CLASSES, too_many_classes
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.number_columns import read_numbers
from fastroc.inputs.request import CLASS_ROLES, COUNT_ROLES, NUMBER_ROLES, SLICE_ROLES, Request, Use, Where, explain
from fastroc.kernels.compiler import frozen

if TYPE_CHECKING:
    import pyarrow as pa

_UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Rows:
    """The `Where` of consecutive rows."""

    source: str
    first: int

    def __call__(self, row: int | None) -> str:
        if row is None:
            return self.source
        return f"row {self.first + row + 1} (index {self.first + row}) of {self.source}"


class _Column(NamedTuple):
    use: Use
    data: Any  # Categorical, or a NumPy array
    missing: np.ndarray | None
    span: tuple[float, float] = _UNBOUNDED
    grades: list[Any] | None = None
    example: Values | None = None  # of cluster ids

    def take(self, rows: np.ndarray) -> "_Column":
        if isinstance(self.data, Categorical):
            return _Column(self.use, self.data.take(rows), None)
        data = frozen(self.data[rows])
        if self.use.role == "cluster":
            return self._replace(data=data, missing=None)
        return _Column(self.use, data, None, numbers.span(data), self.grades)


def check_intact(request: Request, table: "pa.Table", where: Where) -> None:
    """Refuse a table that was just read if a column in use has indices or offsets that point outside its data."""
    from fastroc.inputs import arrow

    for name, use in {use.column: use for use in request.uses}.items():
        try:
            if name in table.column_names:
                arrow.check_intact(table[name])
        except ColumnFault as fault:
            raise explain(fault, use, where) from None


def check(request: Request, given: Sequence[Any], where: Where, passing: np.ndarray | None = None) -> Batch:
    """The batch of these columns: one for each of the request's uses, all of one length.

    Rows that fail the filter are taken out first, so nothing else is asked of them. `passing` marks the others, if
    the filter has been applied already.
    """
    if request.raw:
        return Batch(code_integers(np.empty(0, bool)), raw=RawRows(given, where))
    used = [(use, column) for use, column in zip(request.uses, given, strict=True) if use.condition is None]
    if request.layout.filters:
        from fastroc.inputs import filtering

        if passing is None:
            passing = filtering.passing(request.uses, given, where)
        if not passing.any():
            _note_list_lengths(request, used)
            return Batch(code_integers(np.empty(0, bool)))
        if not passing.all():
            rows = np.flatnonzero(passing)
            used, where = [(use, filtering.take(column, rows)) for use, column in used], _among(rows, where)
    columns = []
    for use, column in used:
        try:
            columns.append(_read(request, use, column))
        except ColumnFault as fault:
            raise explain(fault, use, where) from None
    orders = frozenset(tuple(c.grades) for c in columns if c.grades and c.use.role in CLASS_ROLES)
    kept, missing = _kept_rows(request, columns, where)
    dropped = _dropped(columns, missing, where)
    if request.layout.aggregated:
        columns, kept = _written_out(columns, kept, where)
    elif kept is not None:
        columns = [column.take(kept) for column in columns]
    by_role: dict[str, list[Any]] = {}
    probas = [column for column in columns if column.use.role == "proba"]
    try:
        for column in columns:
            checked = _checked(request, column)
            by_role.setdefault(column.use.role, []).append(checked)
            if column.use.role in CLASS_ROLES and request.sought_classes:
                _note_first_rows(request.sought_classes, checked, where if kept is None else _among(kept, where))
        if request.stacked:
            by_role["proba"] = [frozen(np.stack(by_role["proba"], axis=1))]
            lows, highs = zip(*(column.span for column in probas), strict=True)
            probas = [_Column(Use("proba", "proba", "proba"), by_role["proba"][0], None, (min(lows), max(highs)))]
        proba_spans = []
        for column in [] if request.layout.multilabel else probas:
            proba_spans.append(_proba_span(request, column))
    except ColumnFault as fault:
        if kept is not None and fault.row is not None:
            fault.row = int(kept[fault.row])
        raise explain(fault, column.use, where) from None
    absent = [None]
    labels = by_role.get("label") or by_role["labels"]
    batch = Batch(
        label=labels[0],
        scores=tuple(by_role.get("score", ())),
        spans=tuple(c.span if c.grades is None else _UNBOUNDED for c in columns if c.use.role == "score"),
        grades=tuple(column.grades for column in columns if column.use.role == "score"),
        preds=tuple(by_role.get("pred", ())),
        probas=tuple(by_role.get("proba", ())),
        weight=by_role.get("weight", absent)[0],
        heaviest=next((column.span[1] for column in columns if column.use.role == "weight"), 1),
        counts=by_role.get("count", absent)[0],
        cluster=by_role.get("cluster", absent)[0],
        cluster_example=next((column.example for column in columns if column.use.role == "cluster"), None),
        by=(*by_role.get("by", ()), *by_role.get("compare", ())),
        fold=(by_role.get("folds") or by_role.get("group", absent))[0],
        dropped=dropped.rows,
        dropped_by=dropped.by,
        dropped_counts=dropped.counts,
        proba_spans=tuple(proba_spans),
        class_orders=orders,
    )
    return heads.spread(batch, labels, request.layout.heads) if request.layout.multilabel else batch


def _proba_span(request: Request, matrix: _Column) -> tuple[float, float]:
    """The span of a model's probabilities, which is unbounded if they are margins."""
    try:
        numbers.check_probabilities(matrix.data, matrix.span)
    except ColumnFault:
        if not request.margins:
            raise
        return _UNBOUNDED
    return matrix.span


def _note_list_lengths(request: Request, failing: Sequence[tuple[Use, Any]]) -> None:
    """Rows that fail the filter are decoded too, so the size of a batch must allow for their lists."""
    for use, column in failing:
        if use.role == "proba" and not request.stacked and use not in request.failing_lengths:
            with contextlib.suppress(ColumnFault):
                request.failing_lengths[use] = read_numbers(column[:1]).values.size


def _note_first_rows(sought: dict[object, str | None], classes: Categorical, where: Where) -> None:
    for code, value in enumerate(as_list(classes.values)):
        if value in sought and sought[value] is None:
            sought[value] = where(int((classes.codes == code).argmax()))


def _among(rows: np.ndarray, where: Where) -> Where:
    """The `Where` of some of a batch's rows."""
    return lambda row: where(None if row is None else int(rows[row]))


def _written_out(columns: list[_Column], kept: np.ndarray | None, where: Where) -> tuple[list[_Column], np.ndarray]:
    """Each kept row of positives among trials as up to two rows, with a label of 0 or 1 and a count.

    Also returns the row that each new one came from.
    """
    label, trials = columns[0], next(column for column in columns if column.use.role == "trials")
    # A row without trials is not kept, but it must not have positives.
    checked = np.full(len(label.data), kept is None)
    if kept is not None:
        checked[kept] = True
        checked |= (trials.data == 0) & ~_missing(trials) & ~_missing(label)
    positives, totals = _counts(label, checked, where), _counts(trials, checked, where)
    if (excess := positives > totals).any():
        row = int(excess.argmax())
        problem = f"holds {positives[row]:,.0f} positives, but there are only {totals[row]:,.0f} trials"
        remedy = "With trials, label is the number of positives among them. Were the two swapped?"
        raise explain(ColumnFault(problem, remedy, row), label.use, where)
    counts = np.column_stack([totals - positives, positives]).ravel()
    cells = np.flatnonzero(counts)
    rows, counts = cells >> 1, counts[cells]
    return [
        _Column(label.use._replace(role="label"), code_integers(cells & 1), None),
        _Column(trials.use._replace(role="count"), counts, None, numbers.span(counts)),
        *(column.take(rows) for column in columns[1:] if column is not trials),
    ], rows


def _missing(column: _Column) -> np.ndarray:
    return np.zeros(len(column.data), bool) if column.missing is None else column.missing


def _read(request: Request, use: Use, column: Any) -> _Column:
    """A column in its working form, with its missing rows."""
    if use.derivation is not None:
        from fastroc.inputs.derived_keys import derive

        column = derive(column, use.derivation)
    if use.role not in NUMBER_ROLES:
        if use.role == "cluster":
            cluster, missing, example = ids.read_ids(column)
            return _Column(use, cluster, missing, example=example)
        coded = keys.code_labels(column) if use.role in CLASS_ROLES else keys.code_column(column)
        if use.role in SLICE_ROLES and not isinstance(coded.values, np.ndarray):
            from fastroc.inputs.times import check_keys

            check_keys(coded)
        order = keys.ordered_categories(column) if use.role in CLASS_ROLES else None
        return _Column(use, coded, None if use.role == "by" else keys.null_rows(coded), grades=order)
    if use.role == "labels" and type(column) is np.ndarray and column.dtype.kind in "biu":
        _check_shape(request, use, column, None)
        return _Column(use, column, None)  # in their own type, which is often narrow
    values, missing, grades = read_numbers(column)
    if missing is not None and missing.all():
        if _holds_lists(request, use):
            values = np.zeros((len(values), request.list_lengths.get(use, 0)), np.float32)
    elif len(values):
        _check_shape(request, use, values, grades)
    span = numbers.span(values)
    if span[0] != span[0] or span[1] != span[1]:
        nan = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
        missing = nan if missing is None else nan | missing
    return _Column(use, values, missing, span, grades)


def _holds_lists(request: Request, use: Use) -> bool:
    return use.role == "labels" or (use.role == "proba" and not request.stacked)


def _check_shape(request: Request, use: Use, values: np.ndarray, grades: list[Any] | None) -> None:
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
    """The numbers of the rows that count, unless all do, and a mask of those left out as missing, if any is."""
    gaps = [column for column in columns if column.missing is not None]
    zeros = [column for column in columns if column.use.role in ("weight", *COUNT_ROLES) and not column.span[0] > 0]
    if not gaps and not zeros:
        return None, None
    masks: list[Any] = [column.missing for column in gaps]
    absent = np.zeros(len(masks[0] if masks else zeros[0].data), bool)
    for column in zeros:
        absent |= column.data == 0 if column.missing is None else (column.data == 0) & ~column.missing
    missing = np.logical_or.reduce([np.zeros_like(absent), *masks]) & ~absent
    if missing.any() and not request.drop:
        row = int(missing.argmax())
        use = next(column.use for column, mask in zip(gaps, masks, strict=True) if mask[row])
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
    by = tuple(column.data.take(rows) for column in columns if column.use.role in SLICE_ROLES)
    for column in columns:
        if column.use.role in COUNT_ROLES:
            counts = frozen(_counts(column, missing, where)[rows])
            return _Dropped(int(counts.sum()), by, counts if by else None)
    return _Dropped(len(rows), by)


def _counts(counts: _Column, mask: np.ndarray, where: Where) -> np.ndarray:
    """The checked counts of the rows in the mask, and 0 for the others. A count that is itself missing is 1."""
    values = np.where(mask, counts.data if counts.missing is None else np.where(counts.missing, 1, counts.data), 0)
    try:
        return numbers.as_weights(values, numbers.span(values), whole=True)
    except ColumnFault as fault:
        if counts.use.role == "positives":
            fault.remedy = "With trials, label is the number of positives: a whole number, and not a rate."
        raise explain(fault, counts.use, where) from None


def _checked(request: Request, column: _Column) -> Any:
    """A column with nothing missing, as the batch holds it."""
    role, data = column.use.role, column.data
    if role in CLASS_ROLES:
        if len(data.values) > MOST_CLASSES:
            raise too_many_classes(str(column.use))
        if not isinstance(data.values, np.ndarray) or request.layout.from_text:
            from fastroc.inputs import hashing

            data = hashing.as_classes(data, spelled=request.layout.from_text)
    elif role == "score" and column.use.column in request.score_types and data.dtype.kind != "f":
        # Floats keep their type until they are ranked, so that each meets a cut-off at its own precision.
        data = numbers.widen(data, request.score_types[column.use.column])
    elif role in ("weight", "count"):
        data = numbers.as_weights(data, column.span, whole=role == "count")
    elif role == "labels":
        data = heads.check_labels(data)
    elif role == "proba" and not request.layout.multilabel:
        if request.stacked and not request.margins:  # while a fault can still name the class's own column
            numbers.check_probabilities(data, column.span)
        data = numbers.as_floats(data)
    return data
