"""What delimited text and JSON Lines share: they are parsed a block at a time, and can be divided by byte range."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from fastroc.errors import InputError
from fastroc.inputs.batch import Batch, Fragment, Loader
from fastroc.inputs.files.file_fragment import FileFragment
from fastroc.inputs.files.line_blocks import Block, block_bytes, count_lines, is_utf8
from fastroc.inputs.fragments import BaseFragment
from fastroc.inputs.request import Request


@dataclass(frozen=True)
class BlockLoader(ABC):
    """The loader of one block of text."""

    request: Request
    block: Block
    repeatable: ClassVar[bool] = False

    @abstractmethod
    def __call__(self) -> Batch: ...

    @abstractmethod
    def row_texts(self) -> list[bytes]:
        """Each row as it was typed, with its line end. Empty rows are left out."""


@dataclass
class TextFile(FileFragment):
    """The fragment of a whole text file, which is read from its top."""

    encoding: str

    @abstractmethod
    def loaders(self, batch_rows: int) -> Iterator[BlockLoader]: ...

    def divided(self, batch_rows: int) -> Sequence[Fragment]:
        """A fragment for each block, by its range of bytes.

        The file is scanned from the top for this, since nothing else tells the end of a row from a line break within
        quotes. A workbook, or a file that is compressed or must be decoded, has no byte ranges. A short file needs
        none.
        """
        version = self.file.version
        if version is None or self.file.compression or not is_utf8(self.encoding):
            return [self]
        if version.size <= block_bytes(batch_rows) or self.file.format() == "workbook":
            return [self]
        bom_bytes = len(codecs.BOM_UTF8) if next(self.file.chunks(3)) == codecs.BOM_UTF8 else 0
        ranges = []
        try:
            for loader in self.loaders(batch_rows):
                block = loader.block
                emptied = replace(loader, block=block._replace(text=b""))
                ranges.append(
                    ByteRange(self.request, emptied, bom_bytes + block.offset, len(block.text), count_lines(block.text))
                )
        except InputError:
            return [self]  # reading it raises the same error, unless an earlier row has one
        return ranges


@dataclass
class ByteRange(BaseFragment):
    """The fragment of one block of a text file, and its loader."""

    parser: BlockLoader  # the block's loader, without its text
    start: int
    size: int
    lines: int
    repeatable: ClassVar[bool] = True

    @property
    def rows(self) -> int:
        return self.lines

    @property
    def portable(self) -> bool:
        return True

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        yield self

    def __call__(self) -> Batch:
        block = self.parser.block
        with block.file.open() as stream:
            stream.seek(self.start)
            text = stream.read(self.size)
        if len(text) < self.size:  # the file's last line has no end of its own
            text += b"\n"
        return replace(self.parser, block=block._replace(text=text))()
