"""A workbook's sheet as tab-separated text, a line for each row, so that all the rules of text files apply to it."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable
from itertools import islice
from typing import TYPE_CHECKING

from fastroc.errors import InputError, listing
from fastroc.inputs.files.file import File
from fastroc.inputs.files.header import HEAD_LINES, find_header

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MOST_BYTES = 2**29  # unpacked; about a million rows of ten numbers
_CELL_BYTES = 32  # python-calamine holds this much for each cell, also for empty ones between filled ones
_COMMA_NUMBER = re.compile(r"\d,\d|\d\.\d{3}\.\d{3}")


def sheet_text(file: File, wanted: Collection[str], has_header: bool) -> bytes:
    """The text of the one visible sheet that has the wanted columns, or else of the first that has cells."""
    sheets = _sheets(file)
    fitting = [sheet for sheet in sheets if wanted and _has_columns(sheet, wanted, has_header)]
    if len(fitting) > 1:
        raise InputError(
            f"In {file}, the sheets {listing(sheet.name for sheet in fitting)} all have the columns "
            f"{listing(wanted)}. Hide the others, or save the one you mean as a file of its own."
        )
    return _text((fitting or sheets)[0], None).encode() if sheets else b""


def _sheets(file: File) -> "list[CalamineSheet]":
    """The visible sheets that have cells."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f"Reading {file} needs the extra 'excel': pip install 'fastroc-engine[excel]'. Or save it as CSV."
        ) from None
    content = io.BytesIO(file.read_whole(MOST_BYTES))
    try:
        if zipfile.is_zipfile(content):  # all but the old .xls
            file.check_size(sum(part.file_size for part in zipfile.ZipFile(content).infolist()), MOST_BYTES)
        content.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(content)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        filled = [sheet for sheet in sheets if sheet.start is not None]
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"Cannot read {file} as a workbook: {error}. Save it again, or as CSV.") from None
    file.check_size(sum(sheet.height * sheet.width for sheet in filled) * _CELL_BYTES, MOST_BYTES)
    return filled


def _has_columns(sheet: "CalamineSheet", wanted: Collection[str], has_header: bool) -> bool:
    lines = io.StringIO(_text(sheet, HEAD_LINES)).readlines()
    try:
        return find_header(lines, wanted, header=has_header).separator == "\t" or len(wanted) == 1
    except InputError:
        return False


def _text(sheet: "CalamineSheet", most_rows: int | None) -> str:
    """The first rows, or all. Lines and fields are numbered as the sheet's rows and columns are."""

    def rows() -> Iterable[list]:
        return islice(sheet.iter_rows(), most_rows)

    commas = any(isinstance(cell, str) and _COMMA_NUMBER.search(cell) for row in rows() for cell in row)
    margin = [""] * (sheet.start[1] if sheet.start else 0)  # which the library leaves out
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([*margin, *(_cell_text(cell, commas) for cell in row)] for row in rows())
    return text.getvalue()


def _cell_text(cell: object, beside_commas: bool) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines())
    text = repr(cell).removesuffix(".0")
    # Beside numbers that were typed as text with commas, 1.125 could be taken for thousands, and 1.1250 cannot.
    return f"{text}0" if beside_commas and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
