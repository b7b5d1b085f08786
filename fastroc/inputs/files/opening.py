"""Files of any format, opened as one source."""

import functools

import pyarrow as pa

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, arrow_fields
from fastroc.inputs.classes import meaning
from fastroc.inputs.faults import reading
from fastroc.inputs.files import cells, delimited, ipc, json_files, json_records, number_text, numpy_files, parquet
from fastroc.inputs.files.file import File
from fastroc.inputs.fragments import FIRST_ROWS, BasePiece, Source, learn_list_lengths
from fastroc.inputs.numbers import widest_type, working_type
from fastroc.inputs.request import CLASS_ROLES, ID_ROLES, Draft, Request, column_list

Types = dict[str, pa.DataType]  # of the columns in use that a Parquet, IPC or NumPy file has
_JSON = ("json", "json_array")
_DELIMITED = ("text", "workbook")


def open_files(draft: Draft, files: list[File], *, encoding: str) -> Source:
    """The source of these files. Delimited text has its columns checked when it is read, and all else now."""
    _check_encoding(encoding)
    files = filled_files(files)
    formats = [file.format() for file in files]
    wanted = column_list(draft.uses)
    scores = [use.column for use in draft.uses if use.role == "score"]
    ids = [use.column for use in draft.uses if use.role in ("cluster", "on")]
    footers: dict[int, parquet.Footer] = {}
    types: dict[int, Types] = {}
    for place, file in enumerate(files):
        if formats[place] == "parquet":
            footers[place] = parquet.read_footer(file, wanted, scores, ids)
            types[place] = footers[place].types
        elif formats[place] == "ipc":
            types[place] = ipc.read_types(file, wanted)
        elif formats[place] == "numpy":
            types[place], named = numpy_files.read_types(file, wanted)
            draft = draft._replace(header=draft.header and named)
    json_parts = [file for file, format in zip(files, formats, strict=True) if format in _JSON and not file.is_pipe]
    examples = json_files.first_values(json_parts, encoding, draft)

    @functools.cache
    def first_cells() -> dict[str, list[str]]:
        return delimited.first_cells(files[0], encoding, draft.header, wanted)

    def holds_lists(name: str) -> bool:
        if types:
            return any(arrow.word_for(kinds[name]) == "list" for kinds in types.values() if name in kinds)
        # A pipe cannot be looked into, but one column of probabilities can only hold lists.
        lone = [use.column for use in draft.uses if use.role == "proba"] == [name]
        if formats[0] in _JSON:
            example = examples.get(name)
            return lone or isinstance(example, list) or (isinstance(example, str) and number_text.is_vector(example))
        if files[0].is_pipe:
            return lone
        word = cells.word_for(first_cells().get(name, []))
        return word == "list" or (lone and word == "text")

    classes = [examples.get(use.column) for use in draft.uses if use.role in CLASS_ROLES]
    numbers_as_text = any(isinstance(value, str) and not isinstance(meaning(value), str) for value in classes)
    classes_from_folders = any(
        use.column in file.partition and use.column not in types.get(place, ())
        for use in draft.uses
        if use.role in CLASS_ROLES
        for place, file in enumerate(files)
    )
    from_text = any(format in _DELIMITED for format in formats) or classes_from_folders or numbers_as_text
    request = draft.request(holds_lists, from_text=from_text)
    fragments: list[BasePiece] = []
    for place, file in enumerate(files):
        if formats[place] == "parquet":
            fragments += parquet.fragments(request, file, footers[place])
        elif formats[place] == "ipc":
            fragments.append(ipc.IpcFile(request, file, list(types[place])))
        elif formats[place] == "json":
            fragments.append(json_files.JsonLines(request, file, encoding))
        elif formats[place] == "json_array":
            fragments.append(json_files.JsonArray(request, file, encoding))
        elif formats[place] == "numpy":
            fragments.append(numpy_files.NumpyFile(request, file))
        else:
            fragments.append(delimited.DelimitedFile(request, file, encoding, draft.header))
    filled = [kinds for place, kinds in types.items() if place not in footers or any(footers[place].group_rows)]
    for name in scores:
        dtypes = [arrow.numpy_type(kinds[name]) for kinds in filled if name in kinds]
        working = {working_type(dtype) for dtype in dtypes if dtype is not None}
        if len(working) > 1:
            request.score_types[name] = widest_type(working)
    # What the first rows settle is settled now, so that every thread and worker holds the rest to the same.
    _learn_ids(request, files, fragments)
    learn_list_lengths(
        request, (loader for fragment in fragments if fragment.portable for loader in fragment.loaders(FIRST_ROWS))
    )
    return Source(request, fragments, piped=any(file.is_pipe for file in files))


def filled_files(files: list[File]) -> list[File]:
    """The files without the empty parts and folder markers of an export. If all are such, the first is left."""
    return [file for file in files if not file.is_blank()] or files[:1]


def _learn_ids(request: Request, files: list[File], fragments: list[BasePiece]) -> None:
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
        words = {name: cells.word_for(texts) for name, texts in delimited.first_cells(file, encoding, header).items()}
    elif format in _JSON:
        words = json_records.describe(json_files.first_records(file, encoding))
    else:
        read_schema = {"parquet": parquet.read_schema, "ipc": ipc.read_schema, "numpy": numpy_files.read_schema}[format]
        schema = read_schema(file)
        with reading(str(file)):
            words = {name: arrow.word_for(kind) for name, kind in arrow_fields.listed_types(schema).items()}
    return words | {key: "text" for key in file.partition if key not in words}


def _check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding {quoted(encoding)}. Try utf-8, utf-16, cp1252 or cp949.") from None
