"""The entry point of this package: opens `data` and the column arguments as a source of checked batches."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeGuard

from fastroc.errors import InputError, quoted, unknown
from fastroc.inputs.batch import FEW_ROWS, Slicing
from fastroc.inputs.classes import PROBA_ORDER_ADVICE, ClassError, ClassRules
from fastroc.inputs.conditions import parse_filter
from fastroc.inputs.derivations import ColumnNames
from fastroc.inputs.fragments import Source, all_loaders
from fastroc.inputs.memory import tables
from fastroc.inputs.memory.arrays import is_data_frame
from fastroc.inputs.request import array_uses, filter_uses, named_uses, refuse_label_as_model, with_derivations
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import MODEL_ROLES
from fastroc.inputs.slicings import split_by_each

if TYPE_CHECKING:
    from fastroc.inputs.files.paths import Paths

_ON_MISSING = ("error", "drop")
_LOCATED_CLASSES = 3  # enough for a third class, where nothing tells which of three is wrong


def open_source(
    data: object,
    *,
    label: object,
    score: object = None,
    pred: object = None,
    proba: object = None,
    weight: object = None,
    count: object = None,
    cluster: object = None,
    by: object = None,
    folds: object = None,
    trials: object = None,
    by_each: object = None,
    compare: object = None,
    filter: str | Iterable[str] | None = None,
    open_joined: Callable[[RequestBuilder, object, str], tuple[RequestBuilder, Source]] | None = None,
    margins: bool = False,
    rules: ClassRules,
    missing: str = "error",
    header: bool = True,
    encoding: str = "utf-8",
) -> Source:
    """Find the columns that the arguments name in `data`, or take them as arrays if `data` is None.

    The column arguments are those of `evaluate`. Only a few first rows are read now; the source's loaders read and
    check all of them later. With `margins`, `proba` need not hold probabilities. If there is a `join`, `open_joined`
    opens both sides in place of `open_data`.
    """
    if label is None:
        raise InputError("label is needed: the column of true classes.")
    if not isinstance(missing, str) or missing not in _ON_MISSING:
        raise unknown("way to treat missing values called", missing, _ON_MISSING)
    slicings: tuple[Slicing, ...] = ()
    if by_each is not None:
        by, slicings = split_by_each(by_each, arrays=data is None)
    if isinstance(label, Mapping) and trials is not None:
        raise InputError("Several labels cannot be used with trials. Evaluate one label at a time.")
    if data is None and proba is not None and (heads := _frame_names(label)):
        if set(_frame_names(proba)) == set(heads):  # otherwise its columns are matched by position
            proba = _by_column(proba, rules)
        label = _by_column(label, rules)
    given = {
        "label": label, "score": score, "pred": pred, "proba": proba, "weight": weight, "count": count,
        "trials": trials, "cluster": cluster, "by": by, "compare": compare, "folds": folds,
    }  # fmt: skip
    arguments = {role: value for role, value in given.items() if value is not None}
    uses, arrays = array_uses(arguments) if data is None else (named_uses(arguments), {})
    if not any(use.role in MODEL_ROLES for use in uses):
        raise InputError("There is nothing to evaluate. Give score, pred or proba.")
    if open_joined is None:
        refuse_label_as_model(uses)
    if trials is not None:
        uses[0] = uses[0]._replace(role="positives")
    uses += filter_uses(parse_filter(filter), uses if data is None else None)
    frames = [arrays[use.column] for use in uses if use.role == "proba" and use.column in arrays]
    builder = RequestBuilder(
        uses,
        rules,
        drop_missing=missing == "drop",
        label_is_dict=isinstance(label, Mapping),
        proba_is_dict=isinstance(proba, Mapping),
        frame_columns=_frame_columns(frames, rules),
        header=header,
        by_each=slicings,
        margins=margins,
    )
    if data is None:
        if open_joined is not None:
            raise InputError("join adds columns to data, but there is no data. Pass it, and name the columns.")
        return tables.open_columns(builder, arrays)
    builder, source = (open_joined or open_data)(builder, data, encoding)
    named = [
        ("by_each" if slicings and use.role == "by" else use.argument, use.as_given)
        for use in builder.uses
        if use.condition is None
    ]
    return source._replace(columns=(*named, *source.columns))


def open_data(
    builder: RequestBuilder, data: object, encoding: str, *, skip_rows: bool = True
) -> tuple[RequestBuilder, Source]:
    """Open files or a table. Returns the builder, with its derived keys now resolved, and the source.

    With `skip_rows`, files and row groups in which no row can pass the filter are left out.
    """
    uses, header = builder.uses, builder.header
    conditions = [use.condition for use in uses if use.condition and skip_rows]
    if names_files(data):
        from fastroc.inputs.files import opening, partitions, paths

        files = opening.nonblank_files(partitions.passing_files(paths.find_files(data), uses if skip_rows else ()))
        # A pipe can be read only once, so there a colon always means a derived key.
        builder = _with_derivations(
            builder,
            lambda: () if files[0].is_pipe else opening.file_columns(files[0], header=header, encoding=encoding),
        )
        source = opening.open_files(builder, files, encoding=encoding)
        if conditions:
            from fastroc.inputs.files.row_group_statistics import fragments_that_may_pass

            source = source._replace(fragments=list(fragments_that_may_pass(source.fragments, conditions)))
    else:
        if any(":" in use.column for use in uses):
            data, names = tables.open_with_names(data)
            builder = _with_derivations(builder, lambda: names)
        source = tables.open_table(builder, data)
    return builder, source


@contextlib.contextmanager
def locating_classes(source: Source) -> Iterator[None]:
    """If the enclosed code refuses some classes, add to its error where each of them first occurs.

    The source is read again up to those rows. A pipe or a stream cannot be, so its error stays as it is.
    """
    try:
        yield
    except InputError as error:
        # With several labels, the refusal is wrapped in an error that names the head.
        refusal = error if isinstance(error, ClassError) else error.__cause__
        if not isinstance(refusal, ClassError):
            raise
        sought = source.request.classes_to_locate
        sought.update(dict.fromkeys(refusal.values[:_LOCATED_CLASSES]))
        if not source.piped:
            with contextlib.suppress(InputError):  # such as that of a stream, which can be read only once
                for loader in all_loaders(source.fragments, FEW_ROWS):
                    loader()
                    if all(sought.values()):
                        break
        places = [f"{quoted(value)} first occurs at {where}." for value, where in sought.items() if where]
        raise InputError(" ".join([str(error), *places])) from None


def column_names(
    data: object, *, header: bool = True, encoding: str = "utf-8", filter: str | Iterable[str] | None = None
) -> dict[str, str]:
    """Each column's name and type: bool, integer, number, text, grade, time, list or other.

    Of several files, the first whose folders pass the `filter` is described, and of text its first rows.
    """
    if not names_files(data):
        return tables.table_columns(data)
    from fastroc.inputs.files import opening, partitions, paths

    files = partitions.passing_files(paths.find_files(data), filter_uses(parse_filter(filter)))
    return opening.file_columns(opening.nonblank_files(files)[0], header=header, encoding=encoding)


def _with_derivations(builder: RequestBuilder, names: ColumnNames) -> RequestBuilder:
    if builder.all_join_uses:  # they have been resolved already, among the names of both sides
        return builder
    return builder._replace(uses=with_derivations(builder.uses, functools.cache(names)))


def _frame_names(value: object) -> tuple[str, ...]:
    """The names of the columns of a data frame that has several. Anything else has none."""
    return tuple(map(str, value.columns)) if is_data_frame(value) and value.shape[1] > 1 else ()


def _by_column(frame: object, rules: ClassRules) -> object:
    """A data frame with a column for each head as {head: column}, so that its columns are matched by name.

    It stays a frame, whose columns are matched by position, if `classes` gives the heads other names.
    """
    assert is_data_frame(frame)
    if rules.classes is not None and set(_frame_names(frame)) != set(map(str, rules.classes)):
        return frame
    return {name: frame[name] for name in frame.columns}


def _frame_columns(matrices: Sequence[object], rules: ClassRules) -> tuple[str, ...] | None:
    """The column names that the data frames among these matrices of probabilities share, if they do."""
    names = {names for names in map(_frame_names, matrices) if names}
    if len(names) > 1 and rules.classes is None:
        raise InputError(
            f"The data frames in proba do not have the same columns in the same order. {PROBA_ORDER_ADVICE}"
        )
    return names.pop() if len(names) == 1 else None


def names_files(data: object) -> "TypeGuard[Paths]":
    """Whether `data` is a path or a list of paths."""
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)
