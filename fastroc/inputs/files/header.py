"""Finds a text file's header, and with it the file's separator and whether its rows have names, as R writes them."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fastroc.errors import InputError, unknown_column
from fastroc.inputs import fields
from fastroc.inputs.classes import parse_cell
from fastroc.inputs.files.space_separated import SPACE, with_tabs

SEARCHED_LINES = 50  # lines in which the header may start
SEPARATORS = "\t;|,"  # the comma is last, since it may also be a decimal mark
HEAD_LINES = 2 * SEARCHED_LINES  # lines read for the search: a header may run over several
_POINT_NUMBER = re.compile(r"\s*[+-]?\d*\.\d+([eE][+-]?\d+)?\s*")
# Two fields, joined by a comma, that may well be one value.
_DATE_AND_TIME = re.compile(r"\d[-/.]\d+[-/.]\d+,\d\d?:\d\d")
_DECIMAL_COMMA = re.compile(r"(^|,)\s*[+-]?\d+,\d+([eE][+-]?\d+|\s?%)?\s*(,|$)")
_THOUSANDS_COMMA = re.compile(r"(^|,)\s*[+-]?[1-9]\d{0,2},\d{3}(\.\d+)?\s*(,|$)")


class Header(NamedTuple):
    """A text file's header: how rows are split, what the columns are called, and where the rows start."""

    separator: str
    names: list[str]
    start: int  # how many lines come before the header
    end: int  # how many lines come before the first row

    def matches(self, name: str) -> list[int]:
        """The places of the columns with this name: exactly, or else without regard to case and outer spaces."""
        exact = [place for place, known in enumerate(self.names) if known == name]
        return exact or [
            place for place, known in enumerate(self.names) if normalized_name(known) == normalized_name(name)
        ]

    @property
    def unique_names(self) -> list[str]:
        """The names without outer spaces, and positions in place of those that are empty or repeated."""
        return fields.unique_names([name.strip() for name in self.names])

    def place(self, name: str, where: str) -> int:
        """The place of the one column with this name, or at this position."""
        matches = self.matches(name)
        if len(matches) > 1:
            raise fields.ambiguous_column(name, matches, where)
        if not matches and name not in self.unique_names:
            raise unknown_column(name, self.unique_names, where)
        return matches[0] if matches else self.unique_names.index(name)

    def rows(self, lines: Sequence[str]) -> list[list[str]]:
        """The cells of each row below the header, among a file's first `lines`. Empty rows are left out."""
        spaced, rows = self.separator == SPACE, []
        below = _spaces_to_tabs(lines[self.end :]) if spaced else lines[self.end :]
        # A row that is cut inside quotes runs into the added line, and is left out with it.
        reader = csv.reader([*below, "end"], delimiter="\t" if spaced else self.separator)
        with contextlib.suppress(csv.Error):  # a field that is too long ends the sample
            for cells in reader:
                if reader.line_num <= len(below) and "".join(cells).strip():
                    rows.append(cells)
        return rows

    def columns(self, lines: Sequence[str]) -> list[list[str]]:
        """Each column's cells in the full rows among a file's first lines."""
        full = [row for row in self.rows(lines) if len(row) == len(self.names)]
        return [[row[place] for row in full] for place in range(len(self.names))]

    def is_repeated_by(self, line: str, places: Collection[int]) -> bool:
        """Whether a line repeats the header: it has all the names in any order, or at least those at these `places`."""
        row = split_row([line], 0, self.separator)
        if row is None or len(row.names) != len(self.names):
            return False
        names, cells = list(map(normalized_name, self.names)), list(map(normalized_name, row.names))
        return sorted(cells) == sorted(names) or (len(set(places)) > 1 and all(cells[at] == names[at] for at in places))


def normalized_name(name: str) -> str:
    """A column's name without what may differ between spellings: case, outer spaces and quotes, and a BOM."""
    return name.removeprefix("\ufeff").strip().strip('"').casefold()  # quotes after a space are part of the cell


def split_row(lines: Sequence[str], start: int, separator: str) -> Header | None:
    """The row that starts at the line `start`, as a candidate for the header. None if it is empty or malformed."""
    reader = csv.reader(islice(lines, start, None), delimiter=separator)
    try:
        cells = next(reader, [])
    except csv.Error:
        return None
    return Header(separator, cells, start, start + reader.line_num) if "".join(cells).strip() else None


def find_header(
    lines: Sequence[str], wanted: Collection[str] = (), *, header: bool = True, where: str = "the file"
) -> Header:
    """The header among a file's first `lines`, which keep their ends: the first row that has all the wanted columns.

    If none is wanted, it is the first row without empty cells that is as wide as most rows. With `header=False` the
    file has none, and its columns are named by their positions. `where` names the file in messages.
    """
    if not any(line.strip(f" \r\n{SEPARATORS}") for line in lines):
        raise InputError(f"There are no rows in {where}: it is empty, or its first {SEARCHED_LINES} lines are.")
    row = _search(lines, wanted) if header else _numbered_columns(lines)
    if row is None:
        raise InputError(f"There is no header in the first {SEARCHED_LINES} lines of {where}.")
    places = [row.place(name, where) for name in wanted]
    if header and not all(map(row.matches, wanted)) and all(map(str.isdecimal, wanted)):
        # Only positions were asked for. They reach repeated names, which a row of data such as "1,1" has too.
        columns = row.columns(lines)
        for place in places:
            name = row.names[place]
            if name.strip() and (name in columns[place] or not isinstance(parse_cell(name), str)):
                raise InputError(f"There seems to be no header in {where}. If so, pass header=False (--no-header).")
    return row


def _numbered_columns(lines: Sequence[str]) -> Header:
    """The stand-in for a missing header, with the names "1", "2" and so on."""
    start = next(place for place, line in enumerate(lines) if line.strip(f" \r\n{SEPARATORS}"))
    # Without its quoted parts, so that a field of any length or content can be counted.
    first = re.split("[\r\n]", re.sub(rf'(?:^|(?<=[{SEPARATORS}]))"(?:[^"]|"")*+"', "", "".join(lines[start:])))[0]
    separator = next((mark for mark in SEPARATORS if mark in first), ",")
    width = first.count(separator) + 1
    if width == 1:
        widths = {len(row) for row in Header(SPACE, [], start, start).rows(lines)}
        if len(widths) == 1 and widths != {1}:
            separator, width = SPACE, widths.pop()
    return Header(separator, [str(place + 1) for place in range(width)], start, start)


def _spaces_to_tabs(lines: Sequence[str]) -> list[str]:
    return [line.decode() for line in with_tabs("".join(lines).encode()).splitlines(keepends=True)]


def _split_rows(lines: Sequence[str]) -> Iterator[Header]:
    """Each line that may start a header, split at each separator, the widest split first."""
    for start in range(min(len(lines), SEARCHED_LINES)):
        splits = [row for mark in SEPARATORS if (row := split_row(lines, start, mark))]
        yield from sorted(splits, key=lambda row: -len(row.names))


def _spaced_rows(lines: Sequence[str]) -> Iterator[Header]:
    """The lines that may be a header when split at spaces. Any title has spaces, so the rows below must be as wide."""
    tabbed = _spaces_to_tabs(lines)
    for start in range(min(len(lines), SEARCHED_LINES)):
        if (row := split_row(tabbed, start, "\t")) and len(row.names) > 1:
            widths = Counter(map(len, row.rows(tabbed)))
            if not widths or max(widths, key=widths.__getitem__) - len(row.names) in (0, 1):
                yield row._replace(separator=SPACE)


def _uncommented(lines: Sequence[str]) -> list[str]:
    """The lines without the # that NumPy's `savetxt` puts before a header."""
    return [line.removeprefix("#") for line in lines]


def _candidates(lines: Sequence[str]) -> Iterator[Header]:
    """The rows that may be the header, in the order of preference."""
    for version in (lines, _uncommented(lines)):
        yield from _split_rows(version)
        yield from _spaced_rows(version)


def _search(lines: Sequence[str], wanted: Collection[str]) -> Header | None:
    """The first row that has all wanted columns. If none has, the likeliest header, whose columns the error lists."""
    if not wanted:
        return _likeliest_header(lines)
    nearest, most = None, 0
    positions = {name for name in wanted if name.isdecimal()}
    for row in _candidates(lines):
        present = {name for name in wanted if row.matches(name)}
        if present - positions:  # positions alone would fit any row
            row = _with_row_names(row, lines)
            present |= positions.intersection(row.unique_names)
        if len(present) == len(set(wanted)):
            return row if present - positions else _with_row_names(row, lines)
        if present - positions and len(present) > most and len(row.names) > 1:
            nearest, most = row, len(present)
    return nearest or _likeliest_header(lines)


def _likeliest_header(lines: Sequence[str]) -> Header | None:
    """The header, judged by the shape of the lines alone.

    Spaces are taken for the separator only if no other separator splits most lines into equally many fields.
    """
    rows = list(_split_rows(lines))
    shapes = Counter((row.separator, len(row.names)) for row in rows if len(row.names) > 1)
    most = max(shapes.values(), default=0)
    if 2 * most <= len({row.start for row in rows}):
        spaced = next(_spaced_rows(_uncommented(lines)), None)
        if spaced and len(spaced.rows(lines)) >= most:
            return _with_row_names(spaced, lines)
    if not shapes:
        return rows[0] if rows else None
    shape = max(shapes, key=lambda shape: (shapes[shape], -SEPARATORS.index(shape[0])))
    alike = [row for row in rows if (row.separator, len(row.names)) == shape]
    # A spreadsheet pads a title with empty cells; R and pandas leave the first name empty.
    full = next((row for row in alike if all(name.strip() for name in row.names[1:])), alike[0])
    if not _has_numbers(full):
        return full
    for row in rows:  # the header may be just above it, with a name that is empty or lacking
        if row.end == full.start and row.separator == full.separator and "".join(row.names[1:]).strip():
            above = _with_row_names(row, lines)
            if len(above.names) == len(full.names):
                return above
    return full


def _has_numbers(row: Header) -> bool:
    """Whether some cells are numbers, which names seldom are."""
    return any(not isinstance(parse_cell(cell.replace(",", ".")), str) for cell in row.names)


def _with_row_names(header: Header, lines: Sequence[str]) -> Header:
    """The header with an empty first name, if it is one field short because R wrote a name before each row.

    A stray separator also makes rows too long, so the first fields must be distinct, the last ones filled, and no two
    fields look like the halves of one value.
    """
    rows = header.rows(lines)
    if not rows or any(len(row) != len(header.names) + 1 or not row[-1].strip() for row in rows):
        return header
    if len({row[0] for row in rows}) < len(rows):
        return header
    stray = _DATE_AND_TIME if header.separator == SPACE else None
    if header.separator == ",":
        numbered = all(re.match(r'"\d+",', line) for line in lines[header.end :] if line.strip())  # R's automatic names
        points = any(_POINT_NUMBER.fullmatch(cell) for row in rows for cell in row)
        if not numbered:
            stray = _THOUSANDS_COMMA if points else _DECIMAL_COMMA
    if stray and all(stray.search(",".join(row)) for row in rows):
        return header
    return header._replace(names=["", *header.names])
