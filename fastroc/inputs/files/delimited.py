"""CSV and its relatives. The file is cut into blocks of whole rows, and each loader has PyArrow parse one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, hashing
from fastroc.inputs.arrow_numbers import whole_numbers
from fastroc.inputs.batch import Batch, Loader
from fastroc.inputs.checking import check, explain
from fastroc.inputs.faults import ColumnFault, reading
from fastroc.inputs.files import cells
from fastroc.inputs.files.blocks import Block, Reader, last_line_end, wrong_encoding
from fastroc.inputs.files.header import SEARCHED, Header, find_header, split_row
from fastroc.inputs.files.partitions import folder_column
from fastroc.inputs.files.paths import File
from fastroc.inputs.request import NUMBER_ROLES, Request
from fastroc.kernels import columns as kernels
from fastroc.kernels.compiler import frozen

HEAD = 2 * SEARCHED  # lines read for the search: a header may run over several
_COMMON_MISSING = ["NA", "N/A", "NaN", "nan", "null", "NULL"]  # other spellings take the careful way


class TextFile(NamedTuple):
    """The piece of a delimited text file."""

    request: Request
    file: File
    encoding: str
    header: bool
    portable: bool
    rows: None = None

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        reader = Reader(self.file, self.encoding, batch_rows)
        wanted, folders = self.request.columns, self.file.partition
        lines = _head(reader, self.encoding)
        own = [name for name in wanted if name not in folders]
        header = find_header(lines, own, header=self.header, where=str(self.file))
        places = {name: header.place(name, str(self.file)) for name in wanted if name in own or name in header.names}
        reader.take(len("".join(lines[: header.end]).encode()))
        for block in reader.blocks(lambda text: _last_row_end(text, header.separator, reader)):
            yield Parse(self.request, block, header, places)


def describe(file: File, encoding: str, has_header: bool) -> dict[str, str]:
    """Each column's name, and the type of its first cells."""
    lines = _head(Reader(file, encoding, 0), encoding)
    header = find_header(lines, header=has_header, where=str(file))
    rows = [split_row(lines, start, header.separator) for start in range(header.end, len(lines))]
    full = [row.names for row in rows if row and len(row.names) == len(header.names)]
    return {name.strip(): cells.word_for([row[place] for row in full]) for place, name in enumerate(header.names)}


def _head(reader: Reader, encoding: str) -> list[str]:
    lines = reader.head(HEAD)
    if lines and b"\0" in lines[0]:  # as in UTF-16 without a byte-order mark, which is valid UTF-8
        raise wrong_encoding(str(reader.file), encoding)
    Block(reader.file, memoryview(b"".join(lines)), 1).check_encoding()
    return [line.decode() for line in lines]


def _scan(text: bytes | memoryview, separator: str, room: int) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The ends and field counts of the first `room` rows, the end of the last row, and a stray quote's offset."""
    ends, fields = np.empty(room, np.int64), np.empty(room, np.int64)
    rows, end, stray = kernels.scan_rows(frozen(np.frombuffer(text, np.uint8)), ord(separator), ends, fields)
    return ends[:rows], fields[:rows], end, stray


def _last_row_end(text: bytes, separator: str, reader: Reader) -> int:
    if b'"' not in text:
        return last_line_end(text)
    *_, end, stray = _scan(text, separator, 0)
    if stray >= 0:
        where = Block(reader.file, memoryview(text), reader.line).where(stray)
        raise InputError(f'The quote that opens at {where} runs into later rows. Close it, and write a quote as "".')
    return end


class Parse(NamedTuple):
    """The loader of one block."""

    request: Request
    block: Block
    header: Header
    places: dict[str, int]  # of the columns in use, except those that folders give
    repeatable: bool = False

    def __call__(self) -> Batch:
        self.block.check_encoding()
        columns = self._quickly()
        return check(self.request, self._carefully() if columns is None else columns, self._where)

    def _parse(self, text: Any, floats: set[int]) -> tuple[dict[str, pa.Array], int]:
        """The columns in use, as text or as floats, and the number of rows."""
        types = {str(place): pa.float64() if place in floats else pa.string() for place in self.places.values()}
        types = types or {"0": pa.string()}
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(len(self.header.names))))
            ),
            csv.ParseOptions(delimiter=self.header.separator, newlines_in_values=True),
            csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=_COMMON_MISSING
            ),
        )
        return {name: arrow.chunks_of(table[str(at)])[0] for name, at in self.places.items()}, table.num_rows

    def _quickly(self) -> list[Any] | None:
        """The columns, with numbers converted by the parser; None if the block is not that clean."""
        uses = [use for use in self.request.uses if use.column in self.places]
        texts = {self.places[use.column] for use in uses if use.role not in NUMBER_ROLES}
        numbers = {self.places[use.column] for use in uses if use.role in NUMBER_ROLES}
        if texts & numbers or not uses:
            return None
        try:
            parsed, rows = self._parse(self.block.text, numbers)
        except pa.ArrowInvalid:
            return None
        columns: dict[str, Any] = {
            name: column if self.places[name] in numbers else hashing.code(column) for name, column in parsed.items()
        }
        # An empty row fails as a number. Where there is none, it shows as a blank in every column.
        if not numbers and all(map(cells.has_blank, columns.values())):
            return None
        for name in {use.column for use in uses if use.role == "score"}:
            columns[name] = whole_numbers(columns[name], None)
            if columns[name] is None:
                return None
        return self._for_uses(columns, rows, numbers, commas=False)

    def _carefully(self) -> list[Any]:
        """The columns, after empty rows are taken out and with every cell read as text."""
        text, width = bytes(self.block.text), len(self.header.names)
        starts, ends, fields = self.row_spans()
        wrong = (fields != width) & (fields != 0)
        if wrong.any():
            row = int(wrong.argmax())
            line = text[starts[row] : ends[row]].decode().rstrip("\r\n")
            raise InputError(
                f"The row at {self.block.where(starts[row])} has {fields[row]} fields, but {width} are expected: "
                f"{quoted(line)}. Complete or remove it, and put quotes around a field that holds the separator."
            )
        if not fields.all():
            text = np.frombuffer(text, np.uint8)[np.repeat(fields > 0, ends - starts)].tobytes() + b"\n"
        with reading(str(self.block.file)):
            parsed, rows = self._parse(text, set())
        numbers = {use.column for use in self.request.uses if use.role in NUMBER_ROLES} & set(parsed)
        return self._for_uses(parsed, rows, set(), commas=any(cells.has_comma(parsed[name]) for name in numbers))

    def _for_uses(self, parsed: dict[str, Any], rows: int, converted: set[int], *, commas: bool) -> list[Any]:
        columns = []
        for use in self.request.uses:
            if use.column not in parsed:
                column = folder_column(self.request, use, self.block.file, rows)
            elif self.places[use.column] in converted:
                column = parsed[use.column]
            else:
                try:
                    column = cells.read_cells(
                        self.request, use, parsed[use.column], self.header.separator, commas=commas
                    )
                except ColumnFault as fault:
                    raise explain(fault, use, self._where) from None
            columns.append(column)
        return columns

    def row_spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's start, end and number of fields, which is 0 for an empty row."""
        text = bytes(self.block.text) + b" "  # so that a CR at the end is known to end a row
        ends, fields, *_ = _scan(text, self.header.separator, text.count(b"\n") + text.count(b"\r"))
        return np.concatenate([[0], ends[:-1]]), ends, fields

    def _where(self, row: int | None) -> str:
        if row is None:
            return str(self.block.file)
        starts, _, fields = self.row_spans()
        return self.block.where(starts[fields > 0][row])
