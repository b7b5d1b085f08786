"""A text file as blocks of whole lines of UTF-8, which threads can parse side by side."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastroc.errors import InputError
from fastroc.inputs.files.file import File
from fastroc.kernels.columns import CR, LF

LONGEST_LINE = 16 * 2**20
ROW_BYTES = 4  # the shortest row of two fields, which turns a limit on rows into one on bytes
_LEAST_BYTES = 2**12  # of a block
_MOST_BYTES = 2**22  # a block larger than this no longer fits the CPU's cache while it is parsed


class Block(NamedTuple):
    """Whole lines of a file."""

    file: File
    text: memoryview | bytes
    line: int  # the number of the first of them, from 1
    offset: int = 0  # of its first byte in the file's text, as UTF-8 without a byte-order mark

    def where(self, offset: int) -> str:
        """The line that holds this byte, for a message."""
        return f"line {self.line + count_lines(self.text[:offset])} of {self.file}"

    def check_encoding(self) -> None:
        """Refuse bytes that are not UTF-8, as those of a file that needed no decoding may be."""
        if np.frombuffer(self.text, np.uint8).max(initial=0) >= 128:
            try:
                str(self.text, "utf-8")
            except UnicodeDecodeError as error:
                raise wrong_encoding(self.where(error.start), "utf-8") from None


def wrong_encoding(where: str, encoding: str) -> InputError:
    """The error for bytes that are not text in this encoding."""
    return InputError(
        f"Cannot read {where} as {encoding} text. Name the file's encoding with the encoding option, "
        "such as utf-16, cp1252 or cp949."
    )


def count_lines(text: bytes | memoryview) -> int:
    """How many lines end in this text, in LF, CRLF or CR."""
    data = np.frombuffer(text, np.uint8)
    feeds, returns = data == LF, data == CR
    lone = np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:]) if returns.any() else 0
    return int(np.count_nonzero(feeds) + lone)


def last_line_end(text: bytes) -> int:
    """The offset past the last whole line. A CR at the very end may be half of a CRLF."""
    feed = text.rfind(b"\n")
    return max(feed, text.rfind(b"\r", feed + 1, len(text) - 1)) + 1


class BlockReader:
    """Reads a file from front to back and hands it out as blocks of UTF-8.

    `pending` is the text that has been read but not yet handed out, and `line` and `offset` tell where it starts. If
    `text` is given, it is read in place of the file's own bytes, as for a workbook.
    """

    def __init__(self, file: File, encoding: str, batch_rows: int, text: bytes | None = None) -> None:
        self.file, self.line, self.offset, self.pending = file, 1, 0, b""
        size = block_bytes(batch_rows)
        if text is None:
            self._chunks = _utf8_chunks(file, encoding, size)
        else:
            self._chunks = (text[start : start + size] for start in range(0, len(text), size))
        self._ended = False

    def _read_more(self) -> bool:
        """Add to the pending text, and tell whether there was more. The file's last line gets an end if it has none."""
        if self._ended:
            return False
        chunk = self._next_chunks()
        if not chunk:
            self._ended = True
            if self.pending and not self.pending.endswith(b"\n"):
                chunk = b"\n"
        unfinished = last_line_end(self.pending)
        if len(self.pending) - unfinished + len(chunk) > LONGEST_LINE:
            line = (self.pending[unfinished:] + chunk)[: LONGEST_LINE + 1]
            if b"\n" not in line and b"\r" not in line:
                raise self._too_long(unfinished, "Is it a text file with a row on each line?")
        self.pending += chunk
        return True

    def _next_chunks(self) -> bytes:
        """More text: at least as much as is pending, so that a very long row is not copied and scanned too often."""
        chunks, size = [], 0
        for chunk in self._chunks:
            chunks.append(chunk)
            size += len(chunk)
            if size > min(len(self.pending), _MOST_BYTES):
                break
        return b"".join(chunks)

    def _too_long(self, offset: int, question: str) -> InputError:
        where = Block(self.file, memoryview(self.pending), self.line).where(offset)
        return InputError(f"The row at {where} is longer than the limit of {LONGEST_LINE >> 20} MiB. {question}")

    def head(self, lines: int) -> list[bytes]:
        """The first lines of the pending text, with their ends. They are not handed out yet."""
        while count_lines(self.pending) <= lines and len(self.pending) <= 2 * LONGEST_LINE and self._read_more():
            pass
        text, size = self.pending[: last_line_end(self.pending)], _LEAST_BYTES
        while size < len(text) and count_lines(text[:size]) <= lines:
            size *= 4
        return text[:size].splitlines(keepends=True)[:lines]

    def take(self, size: int) -> Block:
        """Hand out the first `size` pending bytes, which must end at the end of a line."""
        block = Block(self.file, memoryview(self.pending)[:size], self.line, self.offset)
        self.offset += size
        self.line += count_lines(block.text)
        self.pending = self.pending[size:]
        return block

    def blocks(self, last_row_end: Callable[[bytes], int] = last_line_end) -> Iterator[Block]:
        """The rest of the file, in blocks of whole rows.

        `last_row_end` finds where the last whole row of a text ends.
        """
        while True:
            if end := last_row_end(self.pending):
                yield self.take(end)
            if len(self.pending) > LONGEST_LINE + 1:
                raise self._too_long(0, "Does it open a quote that is never closed?")
            if not self._read_more():
                break
        if self.pending:
            raise InputError(f"The row at line {self.line} of {self.file} opens a quote that is never closed.")


def is_utf8(encoding: str) -> bool:
    """Whether text in this encoding is read as it is."""
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def block_bytes(batch_rows: int) -> int:
    """How many bytes to read at a time, for blocks of at most about this many rows."""
    return min(max(batch_rows * ROW_BYTES, _LEAST_BYTES), _MOST_BYTES)


def _utf8_chunks(file: File, encoding: str, size: int) -> Iterator[bytes]:
    chunks = file.chunks(size)
    if not is_utf8(encoding):
        chunks = _transcoded(chunks, file, encoding)
    yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _transcoded(chunks: Iterator[bytes], file: File, encoding: str) -> Iterator[bytes]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError:
        raise wrong_encoding(str(file), encoding) from None
