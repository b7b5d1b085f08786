"""The search for a text file's header, which also settles its separator."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from fastroc.errors import InputError
from fastroc.inputs.request import find_column

SEARCHED = 50  # lines in which the header may start
SEPARATORS = "\t;|,"  # the comma is last, since it may also be a decimal mark


class Header(NamedTuple):
    """Where a text file's rows start, and how they are split."""

    separator: str
    names: list[str]
    start: int  # the lines before the header
    end: int  # the lines before the first row

    def matches(self, name: str) -> list[int]:
        """The places of the columns with this name: exactly, or else without regard to case and outer spaces."""
        exact = [place for place, known in enumerate(self.names) if known == name]
        return exact or [place for place, known in enumerate(self.names) if loose(known) == loose(name)]

    def place(self, name: str, where: str) -> int:
        """The place of the one column with this name."""
        matches = self.matches(name)
        return find_column(name, [name if at in matches else known for at, known in enumerate(self.names)], where)

    def is_repeated_by(self, line: str, places: Collection[int]) -> bool:
        """Whether a row has all the names, in any order, or at least the names of several columns at these places."""
        row = split_row([line], 0, self.separator)
        if row is None or len(row.names) != len(self.names):
            return False
        names, cells = list(map(loose, self.names)), list(map(loose, row.names))
        return sorted(cells) == sorted(names) or (len(set(places)) > 1 and all(cells[at] == names[at] for at in places))


def loose(name: str) -> str:
    """A name without what may differ between spellings: case, outer spaces and quotes, and a byte-order mark."""
    return name.removeprefix("\ufeff").strip().strip('"').casefold()  # quotes after a space are part of the cell


def split_row(lines: Sequence[str], start: int, separator: str) -> Header | None:
    """The row that starts at a line, taken as a header, unless it is empty or malformed."""
    reader = csv.reader(islice(lines, start, None), delimiter=separator)
    try:
        cells = next(reader, [])
    except csv.Error:
        return None
    return Header(separator, cells, start, start + reader.line_num) if "".join(cells).strip() else None


def find_header(
    lines: Sequence[str], wanted: Collection[str] = (), *, header: bool = True, where: str = "the file"
) -> Header:
    """The header among a file's first lines, which keep their ends: the first row that has all the wanted columns.

    With none wanted, it is the first full row that is as wide as most. Without a `header`, columns are numbered.
    """
    if not any(line.strip(f" \r\n{SEPARATORS}") for line in lines):
        raise InputError(f"There are no rows in {where}: it is empty, or its first {SEARCHED} lines are.")
    row = _search(lines, wanted) if header else _numbered(lines)
    if row is None:
        raise InputError(f"There is no header in the first {SEARCHED} lines of {where}.")
    for name in wanted:
        row.place(name, where)
    return row


def _numbered(lines: Sequence[str]) -> Header:
    start = next(place for place, line in enumerate(lines) if line.strip(f" \r\n{SEPARATORS}"))
    # Without its quoted parts, so that a field of any length or content can be counted.
    first = re.split("[\r\n]", re.sub(rf'(?:^|(?<=[{SEPARATORS}]))"(?:[^"]|"")*+"', "", "".join(lines[start:])))[0]
    separator = next((mark for mark in SEPARATORS if mark in first), ",")
    return Header(separator, [str(place + 1) for place in range(first.count(separator) + 1)], start, start)


def _search(lines: Sequence[str], wanted: Collection[str]) -> Header | None:
    """The header, or else the likeliest row, whose columns the error lists."""
    rows: list[Header] = []
    nearest, most = None, 0
    for start in range(min(len(lines), SEARCHED)):
        splits = [row for mark in SEPARATORS if (row := split_row(lines, start, mark))]
        rows += splits
        for row in sorted(splits, key=lambda row: -len(row.names)):
            held = sum(bool(row.matches(name)) for name in wanted)
            if held > most and (len(row.names) > 1 or held == len(wanted)):
                nearest, most = row, held
        if wanted and most == len(wanted):
            break
    return nearest or _likeliest(rows)


def _likeliest(rows: list[Header]) -> Header | None:
    shapes = Counter((row.separator, len(row.names)) for row in rows if len(row.names) > 1)
    if not shapes:
        return rows[0] if rows else None
    shape = max(shapes, key=lambda shape: (shapes[shape], -SEPARATORS.index(shape[0])))
    alike = [row for row in rows if (row.separator, len(row.names)) == shape]
    # A spreadsheet pads a title with empty cells; R and pandas leave the first name empty.
    return next((row for row in alike if all(name.strip() for name in row.names[1:])), alike[0])
