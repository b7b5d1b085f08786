"""Files of any format, opened as one source."""

import pyarrow as pa

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow
from fastroc.inputs.batch import Source
from fastroc.inputs.faults import reading
from fastroc.inputs.files import cells, delimited, ipc, json_lines, parquet
from fastroc.inputs.files.file import File
from fastroc.inputs.files.paths import Paths, find_files
from fastroc.inputs.fragments import FIRST_ROWS, BasePiece, learn_list_lengths
from fastroc.inputs.numbers import widest_type, working_type
from fastroc.inputs.request import CLASS_ROLES, ID_ROLES, Draft, Request, column_list

Types = dict[str, pa.DataType]  # of the columns in use that a Parquet or IPC file has


def open_files(draft: Draft, files: list[File], *, encoding: str) -> Source:
    """The source of these files. Parquet and IPC files have their columns checked now, and text when it is read."""
    _check_encoding(encoding)
    formats = [file.format() for file in files]
    wanted = column_list(draft.uses)
    scores = [use.column for use in draft.uses if use.role == "score"]
    ids = [use.column for use in draft.uses if use.role == "cluster"]
    footers: dict[int, parquet.Footer] = {}
    types: dict[int, Types] = {}
    for place, file in enumerate(files):
        if formats[place] == "parquet":
            footers[place] = parquet.read_footer(file, wanted, scores, ids)
            types[place] = footers[place].types
        elif formats[place] == "ipc":
            types[place] = ipc.read_types(file, wanted)

    def holds_lists(name: str) -> bool:
        if types:
            return any(arrow.word_for(kinds[name]) == "list" for kinds in types.values() if name in kinds)
        if formats[0] != "json":
            return False
        # A pipe cannot be looked into, but one column of probabilities can only hold lists.
        lone = sum(use.role == "proba" for use in draft.uses) == 1
        return lone or (not files[0].is_pipe and json_lines.describe(files[0], encoding).get(name) == "list")

    classes_from_folders = any(
        use.column in file.partition and use.column not in types.get(place, ())
        for use in draft.uses
        if use.role in CLASS_ROLES
        for place, file in enumerate(files)
    )
    request = draft.request(holds_lists, from_text="text" in formats or classes_from_folders)
    fragments: list[BasePiece] = []
    for place, file in enumerate(files):
        if formats[place] == "parquet":
            fragments += parquet.fragments(request, file, footers[place])
        elif formats[place] == "ipc":
            fragments.append(ipc.IpcFile(request, file, list(types[place])))
        elif formats[place] == "json":
            fragments.append(json_lines.JsonFile(request, file, encoding))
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
    return Source(request.layout, fragments)


def _learn_ids(request: Request, files: list[File], fragments: list[BasePiece]) -> None:
    """Note whether the clusters and folds that are typed as text, in files or in folders' names, are numbers."""
    for fragment in fragments:
        if isinstance(fragment, delimited.DelimitedFile) and fragment.portable:
            fragment.learn_ids()
    for use in request.uses:
        if use.role in ID_ROLES:
            cells.learn_ids(request, use, arrow.from_texts([file.partition.get(use.column) or "" for file in files]))


def file_columns(data: Paths, *, header: bool, encoding: str) -> dict[str, str]:
    """The first file's columns, each with its type in one word."""
    _check_encoding(encoding)
    file = find_files(data)[0]
    format = file.format()
    if format in ("parquet", "ipc"):
        schema = parquet.read_schema(file) if format == "parquet" else ipc.read_schema(file)
        with reading(str(file)):
            words = {field.name: arrow.word_for(field.type) for field in schema}
    else:
        words = json_lines.describe(file, encoding) if format == "json" else delimited.describe(file, encoding, header)
    return words | {key: "text" for key in file.partition if key not in words}


def _check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding {quoted(encoding)}. Try utf-8, utf-16, cp1252 or cp949.") from None
