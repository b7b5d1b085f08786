"""JSON Lines and JSON arrays: an object for each row, whose keys are the columns. A key that it lacks is null."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow_fields, fields
from fastroc.inputs.batch import Batch
from fastroc.inputs.faults import RowLocator
from fastroc.inputs.files.file import File
from fastroc.inputs.files.file_fragment import FileFragment
from fastroc.inputs.files.json_records import Record, load_records, to_batch, to_table
from fastroc.inputs.files.line_blocks import Block, BlockReader, wrong_encoding
from fastroc.inputs.files.partitions import check_columns_exist
from fastroc.inputs.files.text_fragments import BlockLoader, TextFile
from fastroc.inputs.request import Request
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.inputs.roles import CLASS_ROLES, ColumnUse

SAMPLE_ROWS = 100  # rows of a block from which its types are taken
SEARCH_ROWS = 2**14  # about so many rows are read at a time in the search for keys
MOST_ARRAY_BYTES = 2**27  # as Python's objects, an array takes up to ten times as much


def first_records(file: File, encoding: str) -> list[Record]:
    """The objects of the first rows."""
    if file.format() == "json_array":
        return _read_array(file, encoding)[:SAMPLE_ROWS]
    return list(_records(Block(file, b"".join(BlockReader(file, encoding, 0).head(SAMPLE_ROWS)), 1)))


def first_values(files: Sequence[File], encoding: str, builder: RequestBuilder) -> dict[str, object]:
    """An example value of each key in use, which tells its type. A key that all of these files lack is an error."""
    search = _KeySearch(builder.uses, builder.drop_missing, files)
    for file in files:
        if file.format() == "json_array":
            search.look_in_records(file, _read_array(file, encoding))
        else:
            for block in BlockReader(file, encoding, SEARCH_ROWS).blocks():
                search.look_in_block(block)
                if not search.sought:
                    break
        if not search.sought:
            break
    if files:
        search.finish(files[0])
    return search.values


class _KeySearch:
    """Looks for a first value of each key in use. A key may first occur late, so the search may read every row."""

    def __init__(self, uses: Sequence[ColumnUse], drop: bool, files: Sequence[File]) -> None:
        folders = {key for file in files for key in file.partition}
        uses = [use for use in uses if use.column not in folders]
        self.sought = [*dict.fromkeys(use.column for use in uses)]
        self.values: dict[str, object] = {}
        self._in_every_row = [use.column for use in uses if use.role not in ("by", "filter") and not drop]
        self._need_example = {
            use.column for use in uses if use.role in (*CLASS_ROLES, "proba")
        }  # for these, a null will not do
        self._known: list[str] | None = None  # the keys of the first rows

    def look_in_block(self, block: Block) -> None:
        """Look in a block of JSON Lines, unless it cannot hold a key that is still sought."""
        text = bytes(block.text)
        if self._known is None or any(_may_hold_key(text, name) for name in self.sought):
            self.look_in_records(block.file, _records(block))

    def look_in_records(self, file: File, records: Iterable[Record]) -> None:
        """Note the first values. A key that every row needs must occur among the first objects that are given."""
        first: list[Record] = []
        for record in records:
            if len(first) < SAMPLE_ROWS:
                first.append(record)
            for name in [name for name in self.sought if fields.steps_to(record, name)]:
                (self.values[name],) = fields.values_at([record], name)
                if self.values[name] is not None or name not in self._need_example:
                    self.sought.remove(name)
            if not self.sought:
                break
        if first and self._known is None:
            self._known = fields.record_paths(first)
            self._refuse(file, self._in_every_row)

    def finish(self, file: File) -> None:
        """Refuse the keys that never occurred."""
        if self._known is None:
            raise InputError(f"There are no rows in {file}: it is empty.")
        self._refuse(file, self.sought)

    def _refuse(self, file: File, names: list[str]) -> None:
        check_columns_exist(file, [name for name in names if name not in self.values], self._known or [])


def _may_hold_key(text: bytes, name: str) -> bool:
    """Whether each step of a dotted path occurs in the text. Only plain words count, since others may be escaped."""
    return all(step.encode() in text for step in name.split(".") if step.isascii() and step.isidentifier())


def _stored_columns(request: Request, file: File, records: Iterable[Record]) -> list[str]:
    """The columns in use, except those that the file's folders give and its first rows lack."""
    folders = file.partition
    first = list(islice(records, SAMPLE_ROWS)) if any(name in folders for name in request.columns) else []
    return [name for name in request.columns if name not in folders or any(name in record for record in first)]


class JsonLines(TextFile):
    """The fragment of a JSON Lines file."""

    def loaders(self, batch_rows: int) -> Iterator["JsonBlock"]:
        # A pipe could not be looked into beforehand.
        search = _KeySearch(self.request.uses, self.request.drop_missing, [self.file]) if self.file.is_pipe else None
        columns = None
        for block in BlockReader(self.file, self.encoding, 2 * batch_rows).blocks():
            if search:
                search.look_in_block(block)
            if columns is None and bytes(block.text).strip():
                columns = _stored_columns(self.request, self.file, _records(block))
            if columns is not None:
                yield JsonBlock(self.request, block, columns)
        if search:
            search.finish(self.file)


def _lines(block: Block) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(bytes(block.text).splitlines(), block.line)
    return ((number, line) for number, line in lines if line.strip())


def _records(block: Block) -> Iterator[Record]:
    for number, line in _lines(block):
        try:
            record = json.loads(line.decode())
        except UnicodeDecodeError:
            raise wrong_encoding(f"line {number} of {block.file}", "utf-8") from None
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"Cannot read line {number} of {block.file}: {quoted(line.decode())} is not a JSON object. "
                "Give one whole object on each line, or one array of objects."
            )
        yield record


@dataclass(frozen=True)
class JsonBlock(BlockLoader):
    """The loader of one block of JSON Lines."""

    columns: list[str]  # those in use, except the ones that folders give

    def row_texts(self) -> list[bytes]:
        return [line for line in bytes(self.block.text).splitlines(keepends=True) if line.strip()]

    def __call__(self) -> Batch:
        self.block.check_encoding()
        with contextlib.suppress(InputError):  # the fault may lie in a row that fails the filter
            if (table := self._parse_if_clean()) is not None:
                return to_batch(self.request, self.block.file, table, self._where)
        return load_records(self.request, self.block.file, list(_records(self.block)), self.columns, self._where)

    def _parse_if_clean(self) -> pa.Table | None:
        """The columns in use, parsed by PyArrow with the types of the block's first rows.

        None if that fails: a later row has a wider type, or has a fault whose line must be found.
        """
        from pyarrow import json as arrow_json

        # Left to infer types, PyArrow reads text as dates, and fails on columns that are not in use.
        sample, schemas = list(islice(_records(self.block), SAMPLE_ROWS)), []
        for field in to_table(self.request, sample, self.columns, self._where).schema:
            steps = next(filter(None, (fields.steps_to(record, field.name) for record in sample)), [field.name])
            if "." in field.name and pa.types.is_null(field.type):  # nothing shows yet where it leads
                return None
            schemas.append(pa.schema([(steps[0], _nested_type(steps[1:], field.type))]))
        try:
            schema = pa.unify_schemas([pa.schema([]), *schemas], promote_options="permissive")
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(self.block.text)),
                arrow_json.ReadOptions(use_threads=False, block_size=len(self.block.text) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table = arrow_fields.with_fields(table, self.columns, str(self.block.file))
        except pa.ArrowException:
            return None
        return table.select(self.columns) if set(self.columns) <= set(table.column_names) else None

    def _where(self, row: int | None) -> str:
        line = None if row is None else next(islice(_lines(self.block), row, None), None)
        return str(self.block.file) if line is None else f"line {line[0]} of {self.block.file}"


def _nested_type(steps: Sequence[str | int], kind: pa.DataType) -> pa.DataType:
    """The type of structs and lists in which these keys and indexes lead to a value of the type `kind`."""
    for step in reversed(steps):
        kind = pa.list_(kind) if isinstance(step, int) else pa.struct([(step, kind)])
    return kind


def _read_array(file: File, encoding: str) -> list[Record]:
    """All the objects of a file that is one array."""
    try:
        records = json.loads(file.read_whole(MOST_ARRAY_BYTES).decode(encoding).removeprefix("\ufeff"))
    except InputError:
        raise
    except UnicodeError:
        raise wrong_encoding(str(file), encoding) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {file} as a JSON array, and it may be truncated or corrupt: {error}") from None
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(
                f"Cannot read {RowLocator(str(file), 0)(row)}: {quoted(record)} is not a JSON object. "
                "Give an object for each row, whose keys are the columns."
            )
    return records


@dataclass
class JsonArray(FileFragment):
    """The fragment of a file that is one array of objects, which is read whole."""

    encoding: str

    def loaders(self, batch_rows: int) -> Iterator["_ArrayLoader"]:
        records = _read_array(self.file, self.encoding)
        columns = _stored_columns(self.request, self.file, records)
        for start in range(0, len(records), batch_rows):
            yield _ArrayLoader(self.request, self.file, records[start : start + batch_rows], columns, start)


class _ArrayLoader(NamedTuple):
    """The loader of some objects of an array."""

    request: Request
    file: File
    records: list[Record]
    columns: list[str]
    first: int  # the index of the first of them in the array
    repeatable: bool = False

    def __call__(self) -> Batch:
        return load_records(self.request, self.file, self.records, self.columns, RowLocator(str(self.file), self.first))
