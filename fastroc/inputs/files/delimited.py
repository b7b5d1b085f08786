"""CSV and its relatives. The file is cut into blocks of whole rows, and each loader has PyArrow parse one."""

import functools
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, arrow_keys
from fastroc.inputs.arrow_numbers import as_integers_if_whole
from fastroc.inputs.batch import Batch
from fastroc.inputs.categorical import Categorical, as_list
from fastroc.inputs.checking import check
from fastroc.inputs.classes import MOST_CLASSES, parse_cell
from fastroc.inputs.column_types import RawColumn
from fastroc.inputs.faults import ColumnFault, explain, reading
from fastroc.inputs.files import cells, workbook
from fastroc.inputs.files.file import File
from fastroc.inputs.files.header import HEAD_LINES, Header, find_header, normalized_name
from fastroc.inputs.files.line_blocks import Block, BlockReader, last_line_end, wrong_encoding
from fastroc.inputs.files.notation import Clues, Notation
from fastroc.inputs.files.number_text import Clue
from fastroc.inputs.files.partitions import folder_column
from fastroc.inputs.files.space_separated import SPACE, with_tabs
from fastroc.inputs.files.text_fragments import BlockLoader, TextFile
from fastroc.inputs.process_cache import ProcessCache
from fastroc.inputs.request import Request, refuse_label_as_model
from fastroc.inputs.roles import CLASS_ROLES, ID_ROLES, NUMBER_ROLES
from fastroc.kernels import columns as kernels
from fastroc.kernels.compiler import frozen

ID_ROWS = 2**14  # about this many first rows decide whether ids are numbers, and in a pipe the decimal mark
_COMMON_MISSING = ["NA", "N/A", "NaN", "nan", "null", "NULL"]  # a block with others is parsed cell by cell
_CLUE_ROWS = 2**18  # about so many rows are read at a time in the search for clues to a file's decimal marks
_CLUES: ProcessCache[Clues] = ProcessCache(size=64)


@dataclass
class DelimitedFile(TextFile):
    """The fragment of a delimited text file, or of a workbook, whose sheet is turned into such text."""

    has_header: bool

    def loaders(self, batch_rows: int) -> Iterator["DelimitedBlock"]:
        for loader in self._blocks(batch_rows):
            if self.file.is_pipe:  # it could not be looked into beforehand
                loader.learn_ids()
            yield loader

    def learn_ids(self) -> None:
        """Read the first rows, until the request knows whether the file's clusters and folds are numbers."""
        if all(use in self.request.ids_are_numbers for use in self.request.uses if use.role in ID_ROLES):
            return
        for loader in self._blocks(ID_ROWS):
            if loader.learn_ids():
                return

    def _blocks(self, batch_rows: int) -> Iterator["DelimitedBlock"]:
        reader, lines, header = _open_at_header(
            self.file, self.encoding, self.has_header, self.request.columns, batch_rows
        )
        places = _stored_places(self.file, header, self.request.columns)
        refuse_label_as_model(self.request.uses, places)
        first = header.columns(_first_lines(reader, self.encoding, ID_ROWS) if self.file.is_pipe else lines)
        numbers = {name: first[places[name]] for name in _number_columns(self.request, places)}
        whole = None if self.file.is_pipe else _WholeFileClues(uuid.uuid4().int, self)
        notation = Notation.of_first_rows(numbers, header.separator, whole)
        reader.take(len("".join(lines[: header.end]).encode()))  # passes over the header and any title
        for block in reader.blocks(lambda text: _last_row_end(text, header.separator, reader)):
            yield DelimitedBlock(self.request, block, header, places, notation)


@dataclass(frozen=True)
class _WholeFileClues:
    """Call it for the clues in all of a file's numbers. The file is read for them on the first call in a process."""

    open_id: int  # new each time that the file is opened, since files change
    fragment: DelimitedFile = field(compare=False)

    def __call__(self) -> Clues:
        return _CLUES.get(self.open_id, self._read)

    def _read(self) -> Clues:
        blocks = [loader.number_clues() for loader in self.fragment._blocks(_CLUE_ROWS)]
        return {name: functools.reduce(Clue.__or__, (block[name] for block in blocks)) for name in blocks[0]}


def first_cells(file: File, encoding: str, has_header: bool, wanted: Collection[str] = ()) -> dict[str, list[str]]:
    """The first cells of the wanted columns, or of all."""
    _, lines, header = _open_at_header(file, encoding, has_header, wanted, 0)
    columns = header.columns(lines)
    if wanted:
        return {name: columns[place] for name, place in _stored_places(file, header, wanted).items()}
    return dict(zip(header.unique_names, columns, strict=True))


def _open_at_header(
    file: File, encoding: str, has_header: bool, wanted: Collection[str], batch_rows: int
) -> tuple[BlockReader, list[str], Header]:
    """A reader at the top of the file, its first lines, and the header among them."""
    needed = [name for name in wanted if name not in file.partition]
    text = workbook.sheet_text(file, needed, has_header) if file.format() == "workbook" else None
    reader = BlockReader(file, encoding, batch_rows, text)
    lines = _first_lines(reader, encoding, HEAD_LINES)
    return reader, lines, find_header(lines, needed, header=has_header, where=str(file))


def _stored_places(file: File, header: Header, wanted: Collection[str]) -> dict[str, int]:
    """The places of the wanted columns, except those that folders give."""
    stored = [name for name in wanted if name not in file.partition or name in header.names]
    return {name: header.place(name, str(file)) for name in stored}


def _number_columns(request: Request, stored: Collection[str]) -> set[str]:
    """Those of these columns whose cells hold one number each."""
    uses = [use for use in request.uses if use.role in NUMBER_ROLES and not cells.holds_vectors(request, use)]
    return {use.column for use in uses if use.column in stored}


def _first_lines(reader: BlockReader, encoding: str, count: int) -> list[str]:
    """The reader's first `count` lines as text, once their encoding is checked."""
    lines = reader.head(count)
    if lines and b"\0" in lines[0]:  # as in UTF-16 without a byte-order mark, which is valid UTF-8
        raise wrong_encoding(str(reader.file), encoding)
    Block(reader.file, memoryview(b"".join(lines)), 1).check_encoding()
    return [line.decode() for line in lines]


class _Scan(NamedTuple):
    """Where the rows of some text end, given that a quoted field may hold line breaks."""

    ends: np.ndarray  # the offset past each row
    fields: np.ndarray  # each row's number of fields, which is 0 for an empty row
    last_end: int  # the offset past the last whole row
    stray_quote: int  # the offset of a quote that runs into later rows, or -1


def _scan(text: bytes | memoryview, separator: str, most_rows: int) -> _Scan:
    """Find the rows of a text. `ends` and `fields` cover only the first `most_rows`."""
    if separator == SPACE:  # the kernel passes over spaces that follow a quote
        text, separator = bytes(text).replace(b" ", b"\t"), "\t"
    ends, fields = np.empty(most_rows, np.int64), np.empty(most_rows, np.int64)
    rows, last_end, stray_quote = kernels.scan_rows(frozen(np.frombuffer(text, np.uint8)), ord(separator), ends, fields)
    return _Scan(ends[:rows], fields[:rows], last_end, stray_quote)


def _last_row_end(text: bytes, separator: str, reader: BlockReader) -> int:
    """The offset past the last whole row of the reader's pending `text`."""
    if b'"' not in text:
        return last_line_end(text)
    scan = _scan(text, separator, 0)
    if scan.stray_quote >= 0:
        where = Block(reader.file, memoryview(text), reader.line).where(scan.stray_quote)
        raise InputError(f'The quote that opens at {where} runs into later rows. Close it, and write a quote as "".')
    return scan.last_end


@dataclass(frozen=True)
class DelimitedBlock(BlockLoader):
    """The loader of one block of delimited text.

    A clean block is parsed in one go, with PyArrow converting its numbers. Any other is read as text and converted cell
    by cell, which understands more spellings and can name the line of a fault.
    """

    header: Header
    places: dict[str, int]  # of the columns in use, except those that folders give
    notation: Notation

    def learn_ids(self) -> bool:
        """Note whether the cluster ids and folds are numbers, if this block shows it.

        Returns whether that is now known.
        """
        uses = [use for use in self.request.uses if use.role in ID_ROLES and use.column in self.places]
        if any(use not in self.request.ids_are_numbers for use in uses):
            texts, _ = self._parsable()._text_columns()
            for use in uses:
                cells.learn_ids(self.request, use, texts[use.column])
        return all(use in self.request.ids_are_numbers for use in uses)

    def row_texts(self) -> list[bytes]:
        text = bytes(self.block.text)
        starts, ends, fields = self._row_spans()
        spans = zip(starts[fields > 0].tolist(), ends[fields > 0].tolist(), strict=True)
        return [text[start:end] for start, end in spans]

    def number_clues(self) -> dict[str, Clue]:
        """What the block shows of how each column's numbers are written."""
        texts, _ = self._parsable()._text_columns()
        return {name: cells.number_clues(texts[name]) for name in _number_columns(self.request, self.places)}

    def __call__(self) -> Batch:
        block = self._parsable()
        columns = block._parse_if_clean()
        return check(self.request, block._parse_cell_by_cell() if columns is None else columns, block._where)

    def _parsable(self) -> "DelimitedBlock":
        """The same rows as PyArrow can parse them: in valid UTF-8, and with one separator between fields."""
        self.block.check_encoding()
        if self.header.separator != SPACE:
            return self
        block = self.block._replace(text=with_tabs(bytes(self.block.text)))
        return replace(self, block=block, header=self.header._replace(separator="\t"))

    def _parse(self, text: bytes | memoryview, floats: set[int]) -> tuple[dict[str, pa.Array], int]:
        """The columns in use and the number of rows. Those at the places `floats` are numbers, and the others text."""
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

    def _parse_if_clean(self) -> list[RawColumn] | None:
        """A column for each use, with numbers converted by PyArrow. None if some cell or row needs more care."""
        uses = [use for use in self.request.uses if use.column in self.places]
        texts = {self.places[use.column] for use in uses if use.role not in NUMBER_ROLES}
        numbers = {self.places[use.column] for use in uses if use.role in NUMBER_ROLES}
        if texts & numbers or not uses or not self.notation.plain:
            return None
        try:
            parsed, rows = self._parse(self.block.text, numbers)
        except pa.ArrowInvalid:
            return None
        columns: dict[str, pa.Array | Categorical] = {
            name: column if self.places[name] in numbers else arrow_keys.code_any(column)
            for name, column in parsed.items()
        }
        # An empty row fails as a number. Where there is none, it shows as a blank in every column.
        if not numbers and all(map(cells.has_blank, columns.values())):
            return None
        for name in {use.column for use in uses if use.role == "score"}:
            columns[name] = as_integers_if_whole(columns[name], None)
            if columns[name] is None:
                return None
        self._refuse_repeated_header(columns, any_order=not numbers)
        return self._columns_by_use(columns, rows, numbers)

    def _parse_cell_by_cell(self) -> list[RawColumn]:
        """A column for each use, converted from its text."""
        texts, rows = self._text_columns()
        self._refuse_repeated_header(texts, any_order=True)
        if self.request.layout.filters:
            texts = self._emptied_where_failing(texts, rows)
        return self._columns_by_use(texts, rows, set())

    def _emptied_where_failing(self, texts: dict[str, pa.Array], rows: int) -> dict[str, pa.Array]:
        """The cells, with those of rows that fail the filter left empty, so that no fault is found in them."""
        from fastroc.inputs.filtering import passing

        request = self.request.filter_columns_only
        tested = replace(self, request=request)._columns_by_use(texts, rows, set())
        kept = arrow.from_numpy(passing(request.uses, tested, self._where))
        ids = {use.column for use in self.request.uses if use.role == "on"}  # a failing row still has its partner
        return {
            name: text if name in ids else pc.if_else(kept, text, arrow.from_texts([""]).cast(text.type)[0])
            for name, text in texts.items()
        }

    def _text_columns(self) -> tuple[dict[str, pa.Array], int]:
        """The columns in use as text, after empty rows are taken out, and the number of rows."""
        text, width = bytes(self.block.text), len(self.header.names)
        starts, ends, fields = self._row_spans()
        wrong = (fields != width) & (fields != 0)
        if wrong.any():
            row = int(wrong.argmax())
            line = text[starts[row] : ends[row]].decode().rstrip("\r\n")
            raise InputError(
                f"The row at {self.block.where(starts[row])} has {fields[row]} fields, but {width} are expected: "
                f"{quoted(line)}. Complete or remove it, put quotes around a field that holds the separator, and give "
                "every column a name in the header."
            )
        if not fields.all():
            text = np.frombuffer(text, np.uint8)[np.repeat(fields > 0, ends - starts)].tobytes() + b"\n"
        with reading(str(self.block.file)):
            return self._parse(text, set())

    def _refuse_repeated_header(self, columns: dict[str, pa.Array | Categorical], *, any_order: bool) -> None:
        """Refuse a row that repeats the header, as is left where files were concatenated.

        To be quick, it looks only at rows whose label is a column's name: that of the label's column or, with
        `any_order`, of any. A name that is a number, or is listed in `classes`, may well be a label and is let pass.
        """
        classes = [use.column for use in self.request.uses if use.role in CLASS_ROLES and use.column in columns]
        if not classes:
            return
        name = classes[0]
        names = self.header.names if any_order else [self.header.names[self.places[name]]]
        listed = {normalized_name(str(value)) for value in self.request.rules.classes or ()}
        words = {word for word in map(normalized_name, names) if word and isinstance(parse_cell(word), str)} - listed
        coded = columns[name] if isinstance(columns[name], Categorical) else arrow_keys.code_any(columns[name])
        if len(coded.values) > MOST_CLASSES:  # refused later
            return
        values = enumerate(as_list(coded.values))
        codes = [code for code, value in values if not value.isdigit() and normalized_name(value) in words]
        if not codes or normalized_name(name) not in str(self.block.text, "utf-8").casefold():
            return
        rows, judged = self.row_texts(), set()
        for row in np.flatnonzero(np.isin(coded.codes, codes)).tolist():
            if rows[row] not in judged and self.header.is_repeated_by(rows[row].decode(), self.places.values()):
                raise InputError(
                    f"The header is repeated at {self._where(row)}, as when files are joined. Remove that line, or "
                    "pass the files separately. If it is a row, list its class in classes."
                )
            judged.add(rows[row])

    def _columns_by_use(
        self, parsed: dict[str, pa.Array | Categorical], rows: int, converted: set[int]
    ) -> list[RawColumn]:
        """A column for each use, from the `parsed` columns or a folder. Those at the places `converted` are numbers."""
        columns = []
        for use in self.request.uses:
            if use.column not in parsed:
                column = folder_column(self.request, use, self.block.file, rows)
            elif self.places[use.column] in converted:
                column = parsed[use.column]
            else:
                try:
                    settle = functools.partial(self.notation.settle, use.column)
                    column = cells.read_cells(self.request, use, parsed[use.column], self.header.separator, settle)
                except ColumnFault as fault:
                    raise explain(fault, use, self._where) from None
            columns.append(column)
        return columns

    def _row_spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's start, end and number of fields, which is 0 for an empty row."""
        text = bytes(self.block.text) + b" "  # so that a CR at the end is known to end a row
        scan = _scan(text, self.header.separator, text.count(b"\n") + text.count(b"\r"))
        return np.concatenate([[0], scan.ends[:-1]]), scan.ends, scan.fields

    def _where(self, row: int | None) -> str:
        if row is None:
            return str(self.block.file)
        starts, _, fields = self._row_spans()
        return self.block.where(starts[fields > 0][row])
