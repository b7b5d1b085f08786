"""One file: its format, its partition keys and its bytes, which must stay the same for the whole run."""

import codecs
import contextlib
import functools
import io
import os
import platform
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fastroc.errors import InputError
from fastroc.inputs.faults import reading

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

FileFormat = Literal["parquet", "ipc", "json", "json_array", "text", "workbook", "numpy"]  # "json" is JSON Lines

STDIN = "-"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
_FORMATS: dict[str, FileFormat] = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "ipc"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
}
# The first bytes of each format, since Hive and Athena name files without extensions.
_SIGNATURES: dict[bytes, FileFormat] = {
    b"PAR1": "parquet",
    b"ARRO": "ipc",
    b"\xff\xff\xff\xff": "ipc",
    b"\x93NUM": "numpy",
}
_JSON_START = re.compile(rb'(\[\s*)?\{\s*["}]|\[\s*\]')
_UNSUPPORTED = (".zip", ".tar", ".orc", ".avro", ".pkl", ".h5")
_START_BYTES = 1024  # the first bytes, which tell a format. A larger file is never taken for a blank one


class Version(NamedTuple):
    """What changes when a file is written to or replaced. Times are in nanoseconds."""

    size: int
    modified: int | None
    status_changed: int | None = None  # unlike `modified`, a program that copies over the file cannot set it back
    host: str | None = None

    @staticmethod
    def of_path(path: str) -> "Version":
        status = os.stat(path)
        return Version(status.st_size, status.st_mtime_ns, status.st_ctime_ns, platform.node())

    @staticmethod
    def of_info(info: "FileInfo") -> "Version":
        return Version(info.size, info.mtime_ns)

    def matches(self, other: "Version") -> bool:
        """Whether both are one version. Another host may hold a copy, which keeps only the size and `modified`."""
        if self.host == other.host:
            return self == other
        return (self.size, self.modified) == (other.size, other.modified)


class File(NamedTuple):
    """A file as it was when it was listed, on this machine or in one of PyArrow's file systems."""

    path: str  # absolute; links keep their names, which may hold an extension or partition keys
    target: str  # the path with its links resolved, which is the one that is read
    version: Version | None = None  # None for a pipe
    filesystem: "FileSystem | None" = None
    display_name: str | None = None  # what messages call it in place of its path, if it is a temporary copy

    def __str__(self) -> str:
        if self.display_name is not None:
            return self.display_name
        return "standard input" if self.path == STDIN else repr(self.path)

    @property
    def is_pipe(self) -> bool:
        """Whether only this process can read it, and only once."""
        return self.version is None

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its `key=value` folders give."""
        pairs = [folder.split("=", 1) for folder in self.path.replace(os.sep, "/").split("/")[:-1] if "=" in folder]
        return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}

    @property
    def compression(self) -> str | None:
        """The codec that its extension names."""
        return COMPRESSIONS.get(os.path.splitext(self.path)[1].lower())

    def format(self) -> FileFormat:
        """Its format, by its extension or else by its first bytes."""
        stem = os.path.splitext(self.path)[0] if self.compression else self.path
        extension = os.path.splitext(stem)[1].lower()
        if extension in _UNSUPPORTED:
            raise InputError(f"Cannot read {self}: {extension} files are not supported. Save it as Parquet or CSV.")
        if self.is_pipe:
            return "json" if _FORMATS.get(extension) == "json" else "text"
        named = _FORMATS.get(extension)
        if named not in (None, "json"):
            return named
        start = next(self.chunks(_START_BYTES), b"")
        text = start.replace(b"\0", b"").lstrip(
            b"\xef\xbb\xbf\xff\xfe \t\r\n"
        )  # without the NULs of UTF-16 and any BOM
        if named is None and start[:4] in _SIGNATURES:
            return _SIGNATURES[start[:4]]
        if named or _JSON_START.match(text):
            return "json_array" if text.startswith(b"[") else "json"
        return "text"

    def is_blank(self) -> bool:
        """Whether it is a text file with nothing but white space, as exports leave for an empty part or a folder."""
        if self.version is None or self.version.size > _START_BYTES or self.format() not in ("text", "json"):
            return False
        return not any(chunk.removeprefix(codecs.BOM_UTF8).strip() for chunk in self.chunks(_START_BYTES))

    def check_size(self, size: int, limit: int) -> None:
        """Refuse a file that must be read whole, if it holds more than `limit` bytes."""
        if size > limit:
            raise InputError(
                f"Cannot read {self}: its format is read whole, and it holds more than the limit of "
                f"{limit >> 20:,} MiB. Save it as Parquet, CSV or JSON Lines, which have no limit."
            )

    def read_whole(self, limit: int) -> bytes:
        """All its bytes, decompressed, unless they are more than `limit`."""
        self.check_size(self.version.size if self.version else 0, limit)
        content = io.BytesIO()
        for chunk in self.chunks(2**20):
            content.write(chunk)
            self.check_size(content.tell(), limit)
        return content.getvalue()

    def check_unchanged(self) -> None:
        """Raise an `InputError` if the file was written to, replaced or removed since it was listed."""
        if self.version is None:
            return
        try:
            if self.filesystem is None:
                unchanged = self.version.matches(Version.of_path(self.target))
            else:
                unchanged = self.version.matches(Version.of_info(self.filesystem.get_file_info(self.target)))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{self} was removed while it was being read, or a worker does not see it at that path."
            ) from None
        if not unchanged:
            raise InputError(f"{self} changed while it was being read. Try again once it is complete, or on a copy.")

    @contextlib.contextmanager
    def open(self) -> Iterator[pa.NativeFile | BinaryIO]:
        """Its bytes, with random access unless it is a pipe. A failure to read them becomes an `InputError`.

        The file is checked for changes on entry and on exit. Code that hands out rows in between calls
        `check_unchanged` first. It is never mapped into memory, where truncating it would end the process.
        """
        with reading(str(self)):
            self.check_unchanged()
            try:
                with self._stream() as stream:
                    yield stream
            except Exception:
                self.check_unchanged()  # a change explains any failure, and is the one to report
                raise
            self.check_unchanged()

    def _stream(self) -> contextlib.AbstractContextManager[pa.NativeFile | BinaryIO]:
        if self.path == STDIN:
            if sys.stdin is None:
                raise InputError("Standard input is closed. Pipe the rows in, or name a file.")
            return contextlib.nullcontext(sys.stdin.buffer)
        if self.is_pipe:
            return open(self.path, "rb")
        if self.filesystem is None:
            return pa.OSFile(os.fsencode(self.target))
        return self.filesystem.open_input_file(self.target)

    def chunks(self, size: int) -> Iterator[bytes]:
        """Its bytes in order, decompressed."""
        with self.open() as raw:
            if self.compression == "xz":
                chunks = _xz_chunks(raw, size)
            else:
                stream = pa.CompressedInputStream(raw, self.compression) if self.compression else raw
                chunks = iter(functools.partial(stream.read, size), b"")
            for chunk in chunks:
                self.check_unchanged()
                yield chunk


def _xz_chunks(raw: BinaryIO, size: int) -> Iterator[bytes]:
    import lzma  # PyArrow has no codec for it

    try:
        with lzma.LZMAFile(raw) as stream:
            yield from iter(functools.partial(stream.read, size), b"")
    except lzma.LZMAError as error:
        raise OSError(str(error)) from error
