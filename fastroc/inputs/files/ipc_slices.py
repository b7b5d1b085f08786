"""Columns of one large Arrow IPC record batch, read some rows at a time.

PyArrow reads a record batch whole, and a map of the file into memory would not survive its truncation.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fastroc.inputs.files.ipc_layout import BatchLayout

_TEXTS = {pa.string(): np.int32, pa.binary(): np.int32, pa.large_string(): np.int64, pa.large_binary(): np.int64}
_VIEWS = (pa.string_view(), pa.binary_view())


def can_slice(kind: pa.DataType) -> bool:
    """Whether the rows of this type can be read from front to back. Dictionaries and views cannot."""
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.StructType):
        return all(map(can_slice, _children(kind)))
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return numeric or pa.types.is_boolean(kind) or pa.types.is_temporal(kind) or kind in _TEXTS


def _children(kind: pa.DataType) -> list[pa.DataType]:
    return [kind.field(place).type for place in range(kind.num_fields)]


def _damaged() -> pa.ArrowInvalid:
    return pa.ArrowInvalid("A record batch does not hold what its description says.")


class _BufferReader:
    """Reads one buffer from front to back, and decompresses it on the way."""

    def __init__(self, stream: pa.NativeFile, start: int, size: int, codec: str | None) -> None:
        if not 0 <= start <= start + size <= stream.size():
            raise _damaged()
        self._source, self._left = stream.get_stream(start, size), size
        self._bits = np.empty(0, np.uint8)  # of the last byte read, those not yet handed out
        if codec and size:
            full_size = int.from_bytes(self.read(8).to_pybytes(), "little", signed=True)
            if full_size != -1:  # which stands for a buffer that was left uncompressed
                self._source, self._left = pa.CompressedInputStream(self._source, codec), full_size

    def read(self, size: int) -> pa.Buffer:
        if not 0 <= size <= self._left:
            raise _damaged()
        self._left -= size
        data = self._source.read_buffer(size)
        if len(data) != size:
            raise _damaged()
        return data

    def read_bits(self, count: int) -> pa.Buffer:
        fresh = np.frombuffer(self.read((count - len(self._bits) + 7) // 8), np.uint8)
        bits = np.concatenate([self._bits, np.unpackbits(fresh, bitorder="little")])
        self._bits = bits[count:]
        return pa.py_buffer(np.packbits(bits[:count], bitorder="little"))


class _LayoutCursor:
    """Hands out a batch's arrays and buffers in the order in which they are listed."""

    def __init__(self, stream: pa.NativeFile, layout: BatchLayout) -> None:
        self._stream, self._codec = stream, layout.codec
        self._arrays, self._buffers = iter(layout.arrays), iter(layout.buffers)
        self._view_buffers = iter(layout.view_buffers)

    def array(self) -> tuple[int, int]:
        return next(self._arrays)

    def buffer(self) -> _BufferReader:
        return _BufferReader(self._stream, *next(self._buffers), self._codec)

    def skip(self, kind: pa.DataType) -> None:
        """Pass over a column that is not read here."""
        if isinstance(kind, pa.BaseExtensionType):
            return self.skip(kind.storage_type)
        self.array()
        count = kind.num_buffers
        if kind in _VIEWS:
            count = 2 + next(self._view_buffers)
        elif pa.types.is_null(kind) or pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind):
            count -= 1  # their buffer of validity is not written
        for _ in range(count):
            next(self._buffers)
        for child in _children(kind):
            self.skip(child)

    def all_taken(self) -> bool:
        return next(self._arrays, None) is None and next(self._buffers, None) is None


class _ArrayReader:
    """Reads one array, with its children, from front to back."""

    def __init__(self, kind: pa.DataType, cursor: _LayoutCursor) -> None:
        self._kind = kind
        self._left, self._nulls = cursor.array()
        self._validity, *self._buffers = [cursor.buffer() for _ in range(kind.num_buffers)]
        self._children = [_ArrayReader(child, cursor) for child in _children(kind)]
        self._last_offset: np.ndarray | None = None

    def read(self, rows: int) -> pa.Array:
        """The next rows."""
        if not 0 <= rows <= self._left:
            raise _damaged()
        self._left -= rows
        kind, children = self._kind, None
        if not rows:  # the buffers of an empty array may be left out
            return pa.nulls(0, kind)
        buffers = [self._validity.read_bits(rows) if self._nulls else None]
        if kind in _TEXTS:
            offsets, skipped, size = self._offsets(rows, _TEXTS[kind])
            buffers += [offsets, self._buffers[1].read(skipped + size)[skipped:]]
        elif isinstance(kind, pa.FixedSizeListType):
            children = [self._children[0].read(rows * kind.list_size)]
        elif isinstance(kind, pa.ListType | pa.LargeListType):
            offsets, skipped, size = self._offsets(rows, np.int64 if pa.types.is_large_list(kind) else np.int32)
            buffers.append(offsets)
            children = [self._children[0].read(skipped + size)[skipped:]]
        elif isinstance(kind, pa.StructType):
            children = [child.read(rows) for child in self._children]
        elif pa.types.is_boolean(kind):
            buffers.append(self._buffers[0].read_bits(rows))
        else:
            buffers.append(self._buffers[0].read(rows * kind.byte_width))
        return pa.Array.from_buffers(kind, rows, buffers, children=children)

    def _offsets(self, rows: int, dtype: type) -> tuple[pa.Buffer, int, int]:
        """Read the offsets of the next rows of text or lists.

        Returns them counted from 0, the number of unused values before these rows, and the number of values in them.
        """
        width, skipped = np.dtype(dtype).itemsize, 0
        if self._last_offset is None:
            self._last_offset = np.frombuffer(self._buffers[0].read(width), dtype)
            skipped = int(self._last_offset[0])
        offsets = np.concatenate([self._last_offset, np.frombuffer(self._buffers[0].read(rows * width), dtype)])
        if offsets[0] < 0 or (offsets[1:] < offsets[:-1]).any():
            raise _damaged()
        self._last_offset = offsets[-1:]
        return pa.py_buffer(offsets - offsets[0]), skipped, int(offsets[-1] - offsets[0])


def slices(
    stream: pa.NativeFile, schema: pa.Schema, layout: BatchLayout, names: list[str], rows: int
) -> Iterator[dict[str, pa.Array]]:
    """These columns of a record batch, whose types `can_slice`, in slices of `rows` rows."""
    cursor, readers = _LayoutCursor(stream, layout), {}
    try:
        for field in schema:
            if field.name in names:
                readers[field.name] = _ArrayReader(field.type, cursor)
            else:
                cursor.skip(field.type)
    except StopIteration:
        raise _damaged() from None
    if not cursor.all_taken():
        raise _damaged()
    for start in range(0, layout.rows, rows):
        yield {name: reader.read(min(rows, layout.rows - start)) for name, reader in readers.items()}
