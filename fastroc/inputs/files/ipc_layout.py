"""Where the buffers of an Arrow IPC file's record batches lie. PyArrow tells this only by reading them whole.

The numbers of the fields below are those of Arrow's `format/Message.fbs`, `File.fbs` and `Schema.fbs`.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

FILE_MARK = b"ARROW1"
_VERSION_5 = 4  # of the metadata, written since Arrow 1.0
_SCHEMA, _RECORD_BATCH = 1, 3  # kinds of message
_CODECS = {0: "lz4", 1: "zstd"}

# The fields that are read, of each kind of table.
_FOOTER_SCHEMA, _FOOTER_BATCHES = 1, 3
_SCHEMA_ENDIANNESS = 0
_MESSAGE_VERSION, _MESSAGE_KIND, _MESSAGE_HEADER, _MESSAGE_BODY_SIZE = range(4)
_BATCH_ROWS, _BATCH_ARRAYS, _BATCH_BUFFERS, _BATCH_COMPRESSION, _BATCH_VIEW_BUFFERS = range(5)
_COMPRESSION_CODEC = 0


class BatchLayout(NamedTuple):
    """One record batch. Its arrays and their buffers are listed column by column, each array before its children."""

    rows: int
    arrays: list[tuple[int, int]]  # each one's length and number of nulls
    buffers: list[tuple[int, int]]  # each one's offset in the file, and its size
    codec: str | None
    view_buffers: list[int]  # how many buffers of text each array of views has


class _Table(NamedTuple):
    """A FlatBuffers table. Its fields are known by number, and read with the format codes of `struct`."""

    data: bytes
    start: int

    @staticmethod
    def root(data: bytes) -> "_Table":
        return _Table(data, _number("I", data, 0))

    def _place(self, field: int) -> int | None:
        """The offset of a field in `data`, by the table's index of fields. None if it is left at its default."""
        index = self.start - _number("i", self.data, self.start)
        entry = 4 + 2 * field
        offset = _number("H", self.data, index + entry) if entry < _number("H", self.data, index) else 0
        return self.start + offset if offset else None

    def _target(self, field: int) -> int | None:
        """The offset of the table or vector that a field points to."""
        place = self._place(field)
        return None if place is None else place + _number("I", self.data, place)

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return 0 if place is None else _number(code, self.data, place)

    def table(self, field: int) -> "_Table | None":
        start = self._target(field)
        return None if start is None else _Table(self.data, start)

    def records(self, field: int, codes: str) -> list[tuple[int, ...]]:
        """A field that is a vector of structs."""
        start = self._target(field)
        if start is None:
            return []
        size = _number("I", self.data, start) * struct.calcsize("<" + codes)
        return list(struct.iter_unpack("<" + codes, self.data[start + 4 : start + 4 + size]))


class _Message(NamedTuple):
    metadata: _Table
    body: int  # the offset of its body in the file

    @property
    def kind(self) -> int:
        return self.metadata.number(_MESSAGE_KIND, "B")


def _number(code: str, data: bytes, at: int) -> int:
    return struct.unpack_from("<" + code, data, at)[0]


def batch_layouts(stream: pa.NativeFile) -> list[BatchLayout] | None:
    """The layout of each record batch. None for a big-endian file, or one from before Arrow 1.0."""
    try:
        schema, messages = _file_messages(stream) if stream.read_at(6, 0) == FILE_MARK else _stream_messages(stream)
        if schema is None or schema.number(_SCHEMA_ENDIANNESS, "h") != 0:
            return None
        layouts = []
        for message in messages:
            if message.metadata.number(_MESSAGE_VERSION, "h") != _VERSION_5:
                return None
            if message.kind == _RECORD_BATCH and (batch := message.metadata.table(_MESSAGE_HEADER)):
                compression = batch.table(_BATCH_COMPRESSION)
                layouts.append(
                    BatchLayout(
                        rows=batch.number(_BATCH_ROWS, "q"),
                        arrays=[(length, nulls) for length, nulls in batch.records(_BATCH_ARRAYS, "qq")],
                        buffers=[(message.body + offset, size) for offset, size in batch.records(_BATCH_BUFFERS, "qq")],
                        codec=None if compression is None else _CODECS[compression.number(_COMPRESSION_CODEC, "b")],
                        view_buffers=[count for (count,) in batch.records(_BATCH_VIEW_BUFFERS, "q")],
                    )
                )
    except (struct.error, KeyError, OverflowError):
        raise pa.ArrowInvalid("The description of a record batch is damaged.") from None
    return layouts


def _read(stream: pa.NativeFile, start: int, size: int) -> bytes:
    if not 0 <= start <= start + size <= stream.size():
        raise pa.ArrowInvalid("A message lies outside the file.")
    return stream.read_at(size, start)


def _read_message(stream: pa.NativeFile, start: int) -> _Message | None:
    """The message that starts at this offset, or None at the end of a stream."""
    size = _number("i", _read(stream, start, 4), 0)
    if size == -1:  # a marker, which the size follows
        start += 4
        size = _number("i", _read(stream, start, 4), 0)
    return _Message(_Table.root(_read(stream, start + 4, size)), start + 4 + size) if size else None


def _file_messages(stream: pa.NativeFile) -> tuple[_Table | None, Iterator[_Message]]:
    """A file's schema, and the messages of the record batches that its footer lists."""
    end = stream.size() - len(FILE_MARK) - 4
    size = _number("i", _read(stream, end, 4), 0)
    footer = _Table.root(_read(stream, end - size, size))

    def messages() -> Iterator[_Message]:
        for start, head_size, _ in footer.records(_FOOTER_BATCHES, "qi4xq"):
            message = _read_message(stream, start)
            if message is None or message.kind != _RECORD_BATCH:
                raise pa.ArrowInvalid("A record batch is not where the footer says.")
            yield _Message(message.metadata, start + head_size)

    return footer.table(_FOOTER_SCHEMA), messages()


def _stream_messages(stream: pa.NativeFile) -> tuple[_Table | None, Iterator[_Message]]:
    """A stream's schema, and the messages after it."""

    def messages() -> Iterator[_Message]:
        start = 0
        while message := _read_message(stream, start):
            yield message
            start = message.body + message.metadata.number(_MESSAGE_BODY_SIZE, "Q")

    rest = messages()
    first = next(rest, None)
    if first is None or first.kind != _SCHEMA:
        return None, rest
    return first.metadata.table(_MESSAGE_HEADER), rest
