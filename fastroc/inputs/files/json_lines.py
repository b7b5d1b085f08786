"""JSON Lines: an object on each line, whose keys are the columns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, hashing
from fastroc.inputs.batch import Batch
from fastroc.inputs.checking import check, explain
from fastroc.inputs.faults import ColumnFault
from fastroc.inputs.files.blocks import Block, Reader, wrong_encoding
from fastroc.inputs.files.file import File
from fastroc.inputs.files.partitions import stored_columns, table_columns
from fastroc.inputs.files.text import BlockLoader, TextFile

SAMPLE = 100  # rows of a block from which its types are taken


class JsonFile(TextFile):
    """The fragment of a JSON Lines file. A row that lacks a key has a null there."""

    def loaders(self, batch_rows: int) -> Iterator["JsonBlock"]:
        wanted, folders = self.request.columns, self.file.partition
        # A key may first occur late, so that only the end of the file shows that a column is not there.
        keys: dict[str, None] = {}
        for block in Reader(self.file, self.encoding, 2 * batch_rows).blocks():
            for record in _records(block):
                keys |= dict.fromkeys(record)
                if all(name in keys or name in folders for name in wanted):
                    break
            if keys:
                needed = [
                    use.column
                    for use in self.request.uses
                    if use.role not in ("by", "filter") and not self.request.drop
                ]
                stored_columns(self.file, needed, list(keys))
                yield JsonBlock(self.request, block, [name for name in wanted if name in keys or name not in folders])
        if not keys:
            raise InputError(f"There are no rows in {self.file}: it is empty.")
        stored_columns(self.file, wanted, list(keys))


def describe(file: File, encoding: str) -> dict[str, str]:
    """Each key of the first rows, and its type."""
    lines = Reader(file, encoding, 0).head(SAMPLE)
    records = list(_records(Block(file, memoryview(b"".join(lines)), 1)))
    words = {}
    for name in {name: None for record in records for name in record}:
        try:
            words[name] = arrow.word_for(_column(records, name).type)
        except ColumnFault:
            words[name] = "other"
    return words


def _lines(block: Block) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(bytes(block.text).splitlines(), block.line)
    return ((number, line) for number, line in lines if line.strip())


def _records(block: Block) -> Iterator[dict[str, Any]]:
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
                "JSON Lines has one whole object on each line."
            )
        yield record


def _column(records: list[dict[str, Any]], name: str) -> Any:
    values = np.fromiter((record.get(name) for record in records), object, len(records))
    kinds = set(map(type, values))
    if bool in kinds and kinds & {int, float}:
        raise ColumnFault("holds both numbers and true or false", "Give it one of them throughout.")
    return hashing.from_objects(values)


@dataclass(frozen=True)
class JsonBlock(BlockLoader):
    """The loader of one block of JSON Lines."""

    columns: list[str]  # those in use, except the ones that folders give

    def row_texts(self) -> list[bytes]:
        return [line for line in bytes(self.block.text).splitlines(keepends=True) if line.strip()]

    def __call__(self) -> Batch:
        from pyarrow import json as arrow_json

        self.block.check_encoding()
        # Left to infer types, PyArrow reads text as dates, and fails on columns that are not in use.
        table = self._table(list(islice(_records(self.block), SAMPLE)))
        try:
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(self.block.text)),
                arrow_json.ReadOptions(use_threads=False, block_size=len(self.block.text) + 1),
                arrow_json.ParseOptions(explicit_schema=table.schema, unexpected_field_behavior="ignore"),
            )
        except pa.ArrowException:  # a later row has a wider type, or a fault whose line must be found
            table = self._table(list(_records(self.block)))
        return check(self.request, table_columns(self.request, self.block.file, table), self._where)

    def _table(self, records: list[dict[str, Any]]) -> pa.Table:
        columns = {}
        for use in self.request.uses:
            try:
                if use.column in self.columns:
                    columns[use.column] = _column(records, use.column)
            except ColumnFault as fault:
                if (
                    use.condition is None
                    and self.request.layout.filters
                    and (kept := self._passing(records)) != records
                ):
                    return self._table(kept)
                raise explain(fault, use, self._where) from None
        return pa.table(columns)

    def _passing(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The records, with those that fail the filter left empty, so that no fault is found in them."""
        from fastroc.inputs.filtering import passing

        request = self.request.only_filters
        table = replace(self, request=request)._table(records)
        if not table.num_columns:  # folders give them all, and have passed
            return records
        kept = passing(request.uses, table_columns(request, self.block.file, table), self._where)
        return [record if passes else {} for record, passes in zip(records, kept, strict=True)]

    def _where(self, row: int | None) -> str:
        line = None if row is None else next(islice(_lines(self.block), row, None), None)
        return str(self.block.file) if line is None else f"line {line[0]} of {self.block.file}"
