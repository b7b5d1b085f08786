"""Files of any format, opened as one source."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, arrow_fields
from fastroc.inputs.classes import parse_cell
from fastroc.inputs.faults import reading
from fastroc.inputs.files import cells, delimited, ipc, json_files, json_records, number_text, numpy_files, parquet
from fastroc.inputs.files.file import File, FileFormat
from fastroc.inputs.fragments import PROBE_ROWS, BaseFragment, Source, all_loaders, learn_list_lengths
from fastroc.inputs.numbers import widest_type, working_type
from fastroc.inputs.request import Request
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import CLASS_ROLES, ID_ROLES, distinct_columns

_JSON = ("json", "json_array")
_DELIMITED = ("text", "workbook")


class _OpenedFile(NamedTuple):
    """A file, and what it declares about the columns in use before any row is read."""

    file: File
    format: FileFormat
    types: dict[str, pa.DataType] | None = None  # of the columns that it stores. Text and JSON declare none
    footer: parquet.Footer | None = None
    named: bool = True  # false for a plain `.npy` array, whose columns only have numbers


def open_files(builder: RequestBuilder, files: list[File], *, encoding: str) -> Source:
    """The source of these files. A missing column is refused now, except in delimited text, where reading finds it."""
    _check_encoding(encoding)
    files = nonblank_files(files)
    opened = [_open_file(file, builder) for file in files]
    if not all(part.named for part in opened):
        builder = builder._replace(header=False)
    json_parts = [part.file for part in opened if part.format in _JSON and not part.file.is_pipe]
    json_examples = json_files.first_values(json_parts, encoding, builder)
    request = builder.build(
        _list_test(opened, builder, json_examples, encoding),
        from_text=_classes_are_text(opened, builder, json_examples),
    )
    fragments = [fragment for part in opened for fragment in _fragments(part, request, encoding, builder.header)]
    # What the first rows decide is decided now, so that every thread and worker reads the rest by the same rules.
    _learn_score_types(request, builder, opened)
    _learn_ids(request, files, fragments)
    learn_list_lengths(request, all_loaders((fragment for fragment in fragments if fragment.portable), PROBE_ROWS))
    return Source(request, fragments, piped=any(file.is_pipe for file in files))


def _open_file(file: File, builder: RequestBuilder) -> _OpenedFile:
    format, wanted = file.format(), distinct_columns(builder.uses)
    if format == "parquet":
        scores = [use.column for use in builder.uses if use.role == "score"]
        ids = [use.column for use in builder.uses if use.role in ("cluster", "on")]
        footer = parquet.read_footer(file, wanted, scores, ids)
        return _OpenedFile(file, format, footer.types, footer)
    if format == "ipc":
        return _OpenedFile(file, format, ipc.read_types(file, wanted))
    if format == "numpy":
        types, named = numpy_files.read_types(file, wanted)
        return _OpenedFile(file, format, types, named=named)
    return _OpenedFile(file, format)


def _list_test(
    opened: Sequence[_OpenedFile], builder: RequestBuilder, json_examples: Mapping[str, object], encoding: str
) -> Callable[[str], bool]:
    """A function that tells whether a column holds lists: by declared types, or else by the first file's first rows."""
    declared = [part.types for part in opened if part.types is not None]
    first = opened[0]

    @functools.cache
    def first_cells() -> dict[str, list[str]]:
        return delimited.first_cells(first.file, encoding, builder.header, distinct_columns(builder.uses))

    def holds_lists(name: str) -> bool:
        if declared:
            return any(arrow.type_kind(types[name]) == "list" for types in declared if name in types)
        # A single column of probabilities can only hold lists. For a pipe, that is all there is to go by.
        is_only_proba = [use.column for use in builder.uses if use.role == "proba"] == [name]
        if first.format in _JSON:
            example = json_examples.get(name)
            is_vector = isinstance(example, str) and number_text.is_vector(example)
            return is_only_proba or isinstance(example, list) or is_vector
        if first.file.is_pipe:
            return is_only_proba
        word = cells.type_kind(first_cells().get(name, []))
        return word == "list" or (is_only_proba and word == "text")

    return holds_lists


def _classes_are_text(
    opened: Sequence[_OpenedFile], builder: RequestBuilder, json_examples: Mapping[str, object]
) -> bool:
    """Whether some labels or predictions are text that may spell a class in several ways, as "1" and "1.0" do."""
    if any(part.format in _DELIMITED for part in opened):
        return True
    for name in (use.column for use in builder.uses if use.role in CLASS_ROLES):
        example = json_examples.get(name)
        if isinstance(example, str) and not isinstance(parse_cell(example), str):  # a number or bool, stored as text
            return True
        if any(name in part.file.partition and name not in (part.types or ()) for part in opened):  # from a folder
            return True
    return False


def _fragments(opened: _OpenedFile, request: Request, encoding: str, header: bool) -> Sequence[BaseFragment]:
    file = opened.file
    if opened.footer is not None:
        return list(parquet.fragments(request, file, opened.footer))
    if opened.format == "ipc":
        return [ipc.IpcFile(request, file, list(opened.types or ()))]
    if opened.format == "numpy":
        return [numpy_files.NumpyFile(request, file)]
    if opened.format == "json":
        return [json_files.JsonLines(request, file, encoding)]
    if opened.format == "json_array":
        return [json_files.JsonArray(request, file, encoding)]
    return [delimited.DelimitedFile(request, file, encoding, header)]


def _learn_score_types(request: Request, builder: RequestBuilder, opened: Sequence[_OpenedFile]) -> None:
    """Note the widest type of each score whose type differs between files. A Parquet file without rows has no say."""
    declared = [part.types for part in opened if part.types and (part.footer is None or any(part.footer.group_rows))]
    for name in (use.column for use in builder.uses if use.role == "score"):
        dtypes = [arrow.numpy_type(types[name]) for types in declared if name in types]
        working = {working_type(dtype) for dtype in dtypes if dtype is not None}
        if len(working) > 1:
            request.score_types[name] = widest_type(working)


def nonblank_files(files: list[File]) -> list[File]:
    """The files without the empty parts and folder markers of an export. If all are blank, the first is kept."""
    return [file for file in files if not file.is_blank()] or files[:1]


def _learn_ids(request: Request, files: list[File], fragments: list[BaseFragment]) -> None:
    """Note whether the clusters and folds that are typed as text, in files or in folders' names, are numbers."""
    for fragment in fragments:
        if isinstance(fragment, delimited.DelimitedFile) and fragment.portable:
            fragment.learn_ids()
    for use in request.uses:
        if use.role in ID_ROLES:
            cells.learn_ids(request, use, arrow.from_texts([file.partition.get(use.column) or "" for file in files]))


def file_columns(file: File, *, header: bool, encoding: str) -> dict[str, str]:
    """The file's columns, each with its type in one word."""
    _check_encoding(encoding)
    format = file.format()
    if format in _DELIMITED:
        words = {name: cells.type_kind(texts) for name, texts in delimited.first_cells(file, encoding, header).items()}
    elif format in _JSON:
        words = json_records.column_kinds(json_files.first_records(file, encoding))
    else:
        read_schema = {"parquet": parquet.read_schema, "ipc": ipc.read_schema, "numpy": numpy_files.read_schema}[format]
        schema = read_schema(file)
        with reading(str(file)):
            words = {name: arrow.type_kind(kind) for name, kind in arrow_fields.listed_types(schema).items()}
    return words | {key: "text" for key in file.partition if key not in words}


def _check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding {quoted(encoding)}. Try utf-8, utf-16, cp1252 or cp949.") from None
