"""Files of any format, opened as one source."""

from typing import Any

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow
from fastroc.inputs.batch import Piece, Source
from fastroc.inputs.files import columnar, delimited, json_lines
from fastroc.inputs.files.paths import find_files
from fastroc.inputs.numbers import widest_type, working_type
from fastroc.inputs.request import CLASS_ROLES, Draft, column_list

_COLUMNAR = ("parquet", "ipc")
_FIRST_ROWS = 2**16


def open_files(draft: Draft, data: Any, *, header: bool, encoding: str) -> Source:
    """The source of these paths. Parquet and IPC files have their columns checked now, and text when it is read."""
    _check_encoding(encoding)
    files = find_files(data)
    formats = [file.format() for file in files]
    wanted = column_list(draft.uses)
    scores = [use.column for use in draft.uses if use.role == "score"]
    footers = {
        file.path: columnar.read_footer(file, format, wanted, scores)
        for file, format in zip(files, formats, strict=True)
        if format in _COLUMNAR
    }

    def holds_lists(name: str) -> bool:
        if footers:
            return any(
                arrow.word_for(footer.types[name]) == "list" for footer in footers.values() if name in footer.types
            )
        if formats[0] != "json":
            return False
        # A pipe cannot be looked into, but one column of probabilities can only hold lists.
        lone = sum(use.role == "proba" for use in draft.uses) == 1
        return lone or (not files[0].once and json_lines.describe(files[0], encoding).get(name) == "list")

    classes = [use.column for use in draft.uses if use.role in CLASS_ROLES]
    from_folders = any(
        name in file.partition and (file.path not in footers or name not in footers[file.path].types)
        for file in files
        for name in classes
    )
    request = draft.request(holds_lists, from_text="text" in formats or from_folders)
    pieces: list[Piece] = []
    for file, format in zip(files, formats, strict=True):
        if format in _COLUMNAR:
            pieces += footers[file.path].pieces(request)
        elif format == "json":
            pieces.append(json_lines.JsonFile(request, file, encoding, portable=not file.once))
        else:
            pieces.append(delimited.TextFile(request, file, encoding, header, portable=not file.once))
    for name in scores:
        kinds = {footer.types[name] for footer in footers.values() if name in footer.types and footer.groups != [0]}
        dtypes = {working_type(dtype) for dtype in map(arrow.numpy_type, kinds) if dtype is not None}
        if len(dtypes) > 1:
            request.score_types[name] = widest_type(dtypes)
        if pieces and "grade" in map(arrow.word_for, kinds):
            # Pieces that go to other processes must carry the categories that all of them are held to.
            for loader in pieces[0].loaders(_FIRST_ROWS):
                loader()
                break
    return Source(request.layout, pieces)


def file_columns(data: Any, *, header: bool, encoding: str) -> dict[str, str]:
    """The first file's columns, each with its type in one word."""
    _check_encoding(encoding)
    file = find_files(data)[0]
    format = file.format()
    if format in _COLUMNAR:
        words = {field.name: arrow.word_for(field.type) for field in columnar.read_schema(file, format)[0]}
    else:
        words = json_lines.describe(file, encoding) if format == "json" else delimited.describe(file, encoding, header)
    return words | {key: "text" for key in file.partition if key not in words}


def _check_encoding(encoding: str) -> None:
    try:
        "text".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding {quoted(encoding)}. Try utf-8, utf-16, cp1252 or cp949.") from None
