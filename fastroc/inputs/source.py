"""The way in: data and column arguments, opened as a source of checked batches."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fastroc.errors import InputError, quoted, unknown
from fastroc.inputs.batch import FEW_ROWS, Slicing
from fastroc.inputs.classes import ORDER_THEM, ClassError, ClassRules
from fastroc.inputs.conditions import parse_filter
from fastroc.inputs.derivations import ColumnNames
from fastroc.inputs.fragments import Source
from fastroc.inputs.memory import tables
from fastroc.inputs.memory.arrays import belongs
from fastroc.inputs.request import (
    MODEL_ROLES,
    Draft,
    array_uses,
    filter_uses,
    named_uses,
    refuse_label_as_model,
    with_derivations,
)
from fastroc.inputs.slicings import split_by_each

_ON_MISSING = ("error", "drop")
_LOCATED_CLASSES = 3  # enough for a third class, where nothing tells which of three is wrong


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
    trials: object = None,
    by_each: object = None,
    compare: object = None,
    filter: str | Iterable[str] | None = None,
    open_joined: Callable[[Draft, object, str], tuple[Draft, Source]] | None = None,
    margins: bool = False,
    rules: ClassRules,
    missing: str = "error",
    header: bool = True,
    encoding: str = "utf-8",
) -> Source:
    """Find the columns in use. They are names in `data`, or arrays if it is None. Loaders read and check the rows.

    With `margins`, `proba` need not hold probabilities. With `join`, `open_joined` takes the place of `open_data`.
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
    if data is None and proba is not None and _frame_columns([label], ClassRules()):
        label, proba = _by_column(label, rules), _by_column(proba, rules, like=label)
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
    keyed = isinstance(proba, Mapping)
    draft = Draft(
        uses,
        rules,
        missing == "drop",
        keyed,
        _frame_columns(frames, rules),
        header,
        slicings,
        isinstance(label, Mapping),
        margins=margins,
    )
    if data is None:
        if open_joined is not None:
            raise InputError("join adds columns to data, but there is no data. Pass it, and name the columns.")
        return tables.open_columns(draft, arrays)
    draft, source = (open_joined or open_data)(draft, data, encoding)
    renamed = {"by": "by_each"} if slicings else {}
    named = [(renamed.get(use.role, use.argument), use.spelling) for use in draft.uses if use.condition is None]
    return source._replace(columns=(*named, *source.columns))


def open_data(draft: Draft, data: Any, encoding: str, *, skip_rows: bool = True) -> tuple[Draft, Source]:
    """The draft with its derived keys, and the source of files or a table.

    With `skip_rows`, files and row groups that cannot pass the filter are left out.
    """
    uses, header = draft.uses, draft.header
    conditions = [use.condition for use in uses if use.condition and skip_rows]
    if names_files(data):
        from fastroc.inputs.files import opening, partitions, paths

        files = opening.filled_files(partitions.passing_files(paths.find_files(data), uses if skip_rows else ()))
        # A pipe can be read only once, so there a colon always means a derived key.
        draft = _with_derivations(
            draft, lambda: () if files[0].is_pipe else opening.file_columns(files[0], header=header, encoding=encoding)
        )
        source = opening.open_files(draft, files, encoding=encoding)
        if conditions:
            from fastroc.inputs.files.row_group_statistics import possible_fragments

            source = source._replace(fragments=list(possible_fragments(source.fragments, conditions)))
    else:
        if any(":" in use.column for use in uses):
            data, names = tables.with_names(data)
            draft = _with_derivations(draft, lambda: names)
        source = tables.open_table(draft, data)
    return draft, source


@contextlib.contextmanager
def locating_classes(source: Source) -> Iterator[None]:
    """Add to a refusal of some classes where each first occurs, for which the source is read again up to there."""
    try:
        yield
    except InputError as error:
        refusal = error if isinstance(error, ClassError) else error.__context__  # several labels add the head's name
        if not isinstance(refusal, ClassError):
            raise
        sought = source.request.sought_classes
        sought.update(dict.fromkeys(refusal.values[:_LOCATED_CLASSES]))
        loaders = (loader for fragment in source.fragments for loader in fragment.loaders(FEW_ROWS))
        with contextlib.suppress(InputError):  # as from a stream, which can be read once
            for loader in () if source.piped else loaders:
                loader()
                if all(sought.values()):
                    break
        places = [f"{quoted(value)} first occurs at {where}." for value, where in sought.items() if where]
        raise InputError(" ".join([str(error), *places])) from None


def column_names(
    data: Any, *, header: bool = True, encoding: str = "utf-8", filter: str | Iterable[str] | None = None
) -> dict[str, str]:
    """Each column's name and type: bool, integer, number, text, grade, time, list or other.

    Of several files, the first whose folders pass the `filter` is described, and of text its first rows.
    """
    if not names_files(data):
        return tables.table_columns(data)
    from fastroc.inputs.files import opening, partitions, paths

    files = partitions.passing_files(paths.find_files(data), filter_uses(parse_filter(filter)))
    return opening.file_columns(opening.filled_files(files)[0], header=header, encoding=encoding)


def _with_derivations(draft: Draft, names: ColumnNames) -> Draft:
    if draft.side_of:  # they were split off by the names of both sides
        return draft
    return draft._replace(uses=with_derivations(draft.uses, functools.cache(names)))


def _by_column(frame: Any, rules: ClassRules, like: Any = None) -> Any:
    """A data frame of several labels as {head: column}, so that its columns are matched by name.

    One of probabilities stays as it is unless its columns are named `like` the labels', in any order.
    """
    names = _frame_columns([frame], ClassRules())
    if names is None or (like is not None and set(names) != set(map(str, like.columns))):
        return frame
    if rules.classes is not None and set(names) != set(map(str, rules.classes)):
        return frame
    return {name: frame[name] for name in frame.columns}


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


def names_files(data: object) -> bool:
    """Whether `data` is a path or a list of paths."""
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)
