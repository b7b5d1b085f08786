"""Paths, folders, globs and URIs, turned into a list of files with their formats and partition keys."""

import errno
import functools
import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fastroc.errors import InputError
from fastroc.inputs.faults import reading

STDIN = "-"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "ipc"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "text"),
}
_SIGNATURES = {b"PAR1": "parquet", b"ARRO": "ipc", b"\xff\xff\xff\xff": "ipc"}  # Hive names files without extensions
_UNREAD = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".orc", ".avro", ".npy", ".npz", ".pkl", ".h5")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[*?[]")


class File(NamedTuple):
    """A file, by its absolute path, on this machine or in one of PyArrow's file systems."""

    path: str
    filesystem: Any = None

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else repr(self.path)

    @property
    def once(self) -> bool:
        """Whether it is a pipe, which only this process can read, and only once."""
        if self.filesystem is not None:
            return False
        return self.path == STDIN or self.path.startswith(("/dev/fd/", "/dev/stdin")) or not os.path.isfile(self.path)

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its `key=value` folders give."""
        pairs = [folder.split("=", 1) for folder in self.path.replace(os.sep, "/").split("/")[:-1] if "=" in folder]
        return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}

    @property
    def compression(self) -> str | None:
        """The codec that its extension names."""
        return COMPRESSIONS.get(os.path.splitext(self.path)[1].lower())

    def format(self) -> str:
        """One of "parquet", "ipc", "json" and "text": by its extension, or else by its first bytes."""
        stem = os.path.splitext(self.path)[0] if self.compression else self.path
        extension = os.path.splitext(stem)[1].lower()
        if extension in _UNREAD:
            raise InputError(f"Cannot read {self}: {extension} files are not supported. Save it as Parquet or CSV.")
        if self.once:
            if not (self.path == STDIN or os.path.exists(self.path)):  # a link that leads nowhere
                raise _absent(self.path)
            return "json" if _FORMATS.get(extension) == "json" else "text"
        if extension in _FORMATS:
            return _FORMATS[extension]
        with reading(str(self)), self.open() as stream:
            return _SIGNATURES.get(stream.read(4), "text")

    def open(self) -> Any:
        """Its bytes, with random access unless it is a pipe."""
        if self.once:
            return open(self.path, "rb")
        return (
            pa.OSFile(os.fsencode(self.path)) if self.filesystem is None else self.filesystem.open_input_file(self.path)
        )

    def chunks(self, size: int) -> Iterator[bytes]:
        """Its bytes in order, decompressed."""
        with reading(str(self)):
            if self.path == STDIN:
                yield from iter(functools.partial(sys.stdin.buffer.read, size), b"")
                return
            with self.open() as raw:
                if self.compression == "xz":
                    yield from self._xz_chunks(raw, size)
                    return
                stream = pa.CompressedInputStream(raw, self.compression) if self.compression else raw
                yield from iter(functools.partial(stream.read, size), b"")

    def _xz_chunks(self, raw: Any, size: int) -> Iterator[bytes]:
        import lzma  # PyArrow has no codec for it

        try:
            with lzma.LZMAFile(raw) as stream:
                yield from iter(functools.partial(stream.read, size), b"")
        except lzma.LZMAError as error:
            raise OSError(str(error)) from error


def find_files(data: Any) -> list[File]:
    """The files that a path, or each of a list, names. A folder's and a glob's are sorted."""
    paths = [os.fsdecode(path) for path in (data if isinstance(data, list | tuple) else [data])]
    if not paths:
        raise InputError("The list of files is empty.")
    if paths.count(STDIN) > 1:
        raise InputError("Standard input can be read only once.")
    files = []
    for path in paths:
        files += [File(path)] if path == STDIN else _in_uri(path) if _URI.match(path) else _in_path(path)
    if len(files) > 1 or not os.path.isfile(paths[0]):  # one file that is asked for by name is just that file
        _refuse_delta(files)
    return files


def _skipped(name: str) -> bool:
    return name.startswith(("_", "."))


def _absent(path: str) -> FileNotFoundError:
    problem = "No file matches" if _WILDCARD.search(path) else "No such file or folder"
    return FileNotFoundError(errno.ENOENT, problem, path)


def _no_files(path: str) -> InputError:
    return InputError(f"There are no files to read in {path!r}. Names that start with _ or . are skipped.")


def _in_path(given: str) -> list[File]:
    if not given or "\0" in given:
        raise _absent(given)
    path = given if os.path.exists(given) else os.path.expanduser(given)
    if os.path.exists(path):
        found = [path]
    else:
        pattern = PurePath(path).parts
        found = [match for match in glob.glob(path, recursive=True) if _matches(PurePath(match).parts, pattern)]
    if not found:
        raise _absent(given)
    with reading(repr(given)):
        paths = {file for match in found for file in _walk(_absolute(match), ())}
    if not paths:
        raise _no_files(given)
    return [File(path) for path in sorted(paths)]


def _absolute(path: str) -> str:
    # Links keep their names, which may hold partition keys; but `..` after a link must be followed to be right.
    return os.path.realpath(path) if ".." in PurePath(path).parts else os.path.abspath(path)


def _walk(path: str, above: tuple[str, ...]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in above:  # a link may lead back up
        for name in os.listdir(path):
            if not _skipped(name):
                yield from _walk(os.path.join(path, name), (*above, real))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a glob, without a wildcard standing for the start of a skipped name."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or (bool(parts) and not _skipped(parts[0]) and _matches(parts[1:], pattern))
    if not parts or (_skipped(parts[0]) and not _skipped(pattern[0])):
        return False
    return fnmatchcase(os.path.normcase(parts[0]), os.path.normcase(pattern[0])) and _matches(parts[1:], pattern[1:])


def _in_uri(uri: str) -> list[File]:
    from pyarrow import fs

    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open the URI {uri.partition('://')[0]}://...: {error}") from error
    parts = path.rstrip("/").split("/")
    fixed = next((place for place, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    with reading(repr(path)):
        if filesystem.get_file_info(path).is_file:
            return [File(path, filesystem)]
        listed = filesystem.get_file_info(fs.FileSelector("/".join(parts[:fixed]), recursive=True))
    paths = sorted(info.path for info in listed if info.is_file and _matches(info.path.split("/"), [*parts, "**"]))
    if not paths:
        raise _absent(path) if fixed < len(parts) else _no_files(path)
    return [File(path, filesystem) for path in paths]


def _refuse_delta(files: list[File]) -> None:
    checked = set()
    for file in files:
        folder = os.path.dirname(file.path)
        while folder and folder not in checked:
            checked.add(folder)
            log = f"{folder}/_delta_log"
            with reading(repr(folder)):
                found = os.path.isdir(log) if file.filesystem is None else _is_folder(file.filesystem, log)
            if found:
                raise InputError(
                    f"{folder!r} is a Delta table, whose files include deleted rows. Pass the table's Arrow reader, "
                    "such as DeltaTable(path).to_pyarrow_dataset().scanner().to_reader()."
                )
            if file.filesystem is not None and "=" not in os.path.basename(folder):
                break  # access to a store often ends above the table
            folder = os.path.dirname(folder)


def _is_folder(filesystem: Any, path: str) -> bool:
    from pyarrow import fs

    return filesystem.get_file_info(path).type == fs.FileType.Directory
