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


class BatchLayout(NamedTuple):
    """One record batch. Its arrays and their buffers are listed column by column, each array before its children."""

    rows: int
    arrays: list[tuple[int, int]]  # each one's length and number of nulls
    buffers: list[tuple[int, int]]  # each one's offset in the file, and its size
    codec: str | None
    view_buffers: list[int]  # how many buffers of text each array of views has


class _Table(NamedTuple):
    """A FlatBuffers table, whose fields are known by number."""

    data: bytes
    start: int

    @staticmethod
    def root(data: bytes) -> "_Table":
        return _Table(data, _number("I", data, 0))

    def _place(self, field: int) -> int | None:
        index = self.start - _number("i", self.data, self.start)
        entry = 4 + 2 * field
        offset = _number("H", self.data, index + entry) if entry < _number("H", self.data, index) else 0
        return self.start + offset if offset else None

    def _target(self, field: int) -> int | None:
        place = self._place(field)
        return None if place is None else place + _number("I", self.data, place)

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return 0 if place is None else _number(code, self.data, place)

    def table(self, field: int) -> "_Table | None":
        start = self._target(field)
        return None if start is None else _Table(self.data, start)

    def records(self, field: int, codes: str) -> list[tuple[int, ...]]:
        start = self._target(field)
        if start is None:
            return []
        size = _number("I", self.data, start) * struct.calcsize("<" + codes)
        return list(struct.iter_unpack("<" + codes, self.data[start + 4 : start + 4 + size]))


def _number(code: str, data: bytes, at: int) -> int:
    return struct.unpack_from("<" + code, data, at)[0]


def batch_layouts(stream: pa.NativeFile) -> list[BatchLayout] | None:
    """The layout of each record batch. None for a big-endian file, or one from before Arrow 1.0."""
    try:
        schema, messages = _file_messages(stream) if stream.read_at(6, 0) == FILE_MARK else _stream_messages(stream)
        if schema is None or schema.number(0, "h") != 0:
            return None
        layouts = []
        for message, body in messages:
            if message.number(0, "h") != _VERSION_5:
                return None
            if message.number(1, "B") == _RECORD_BATCH and (batch := message.table(2)):
                compression = batch.table(3)
                layouts.append(
                    BatchLayout(
                        rows=batch.number(0, "q"),
                        arrays=[(length, nulls) for length, nulls in batch.records(1, "qq")],
                        buffers=[(body + offset, size) for offset, size in batch.records(2, "qq")],
                        codec=None if compression is None else _CODECS[compression.number(0, "b")],
                        view_buffers=[count for (count,) in batch.records(4, "q")],
                    )
                )
    except (struct.error, KeyError, OverflowError):
        raise pa.ArrowInvalid("The description of a record batch is damaged.") from None
    return layouts


def _read(stream: pa.NativeFile, start: int, size: int) -> bytes:
    if not 0 <= start <= start + size <= stream.size():
        raise pa.ArrowInvalid("A message lies outside the file.")
    return stream.read_at(size, start)


def _message(stream: pa.NativeFile, start: int) -> tuple[_Table, int] | None:
    """The message that starts here, and the offset of its body; None at the end of a stream."""
    size = _number("i", _read(stream, start, 4), 0)
    if size == -1:  # a marker, which the size follows
        start += 4
        size = _number("i", _read(stream, start, 4), 0)
    return (_Table.root(_read(stream, start + 4, size)), start + 4 + size) if size else None


def _file_messages(stream: pa.NativeFile) -> tuple[_Table | None, Iterator[tuple[_Table, int]]]:
    """A file's schema, and the messages of the record batches that its footer lists."""
    end = stream.size() - len(FILE_MARK) - 4
    size = _number("i", _read(stream, end, 4), 0)
    footer = _Table.root(_read(stream, end - size, size))

    def messages() -> Iterator[tuple[_Table, int]]:
        for start, head_size, _ in footer.records(3, "qi4xq"):
            message = _message(stream, start)
            if message is None or message[0].number(1, "B") != _RECORD_BATCH:
                raise pa.ArrowInvalid("A record batch is not where the footer says.")
            yield message[0], start + head_size

    return footer.table(1), messages()


def _stream_messages(stream: pa.NativeFile) -> tuple[_Table | None, Iterator[tuple[_Table, int]]]:
    """A stream's schema, and the messages after it."""

    def messages() -> Iterator[tuple[_Table, int]]:
        start = 0
        while message := _message(stream, start):
            yield message
            start = message[1] + message[0].number(3, "Q")

    rest = messages()
    first = next(rest, None)
    return (first[0].table(2) if first and first[0].number(1, "B") == _SCHEMA else None), rest
