"""Paths, folders, globs and URIs, turned into a list of distinct files."""

import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from urllib.parse import urlsplit

import pyarrow as pa

from fastroc.errors import InputError
from fastroc.inputs.faults import reading
from fastroc.inputs.files.file import STDIN, File, Version
from fastroc.inputs.files.transactional_tables import refuse_transactional_tables

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[*?[]")


def find_files(data: Paths) -> list[File]:
    """The files that a path, or each of a list, names: each once, however it is reached. A folder's are sorted."""
    paths = [os.fsdecode(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    if not paths:
        raise InputError("The list of files is empty.")
    if paths.count(STDIN) > 1:
        raise InputError("Standard input can be read only once.")
    reached: list[File] = []  # those that must not lie in a transactional table
    distinct: dict[tuple[str, str, str], File] = {}
    for path in paths:
        files, is_one_file = _files_at_uri(path) if _URI.match(path) else _files_at_path(path)
        if len(paths) > 1 or not is_one_file:  # one file that is asked for by name is just that file
            reached += files
        for file in files:
            # Two stores may each have a file of one path.
            store = urlsplit(path) if file.filesystem is not None else urlsplit("")
            key = (store.scheme, store.netloc + store.query, file.target)
            distinct[key] = max(distinct.get(key, file), file, key=_preference)
    refuse_transactional_tables(reached)
    return list(distinct.values())


def _preference(file: File) -> tuple[int, bool]:
    """Ranks several paths to one file: the best has the most partition keys, and then is the one without links."""
    return len(file.partition), file.path == file.target


def _skipped(name: str) -> bool:
    return name.startswith(("_", "."))


def _not_found(path: str) -> FileNotFoundError:
    problem = "No file matches" if _WILDCARD.search(path) else "No such file or folder"
    return FileNotFoundError(errno.ENOENT, problem, path)


def _no_files(path: str) -> InputError:
    return InputError(f"There are no files to read in {path!r}. Names that start with _ or . are skipped.")


def _files_at_path(given: str) -> tuple[list[File], bool]:
    """The files of a local path, and whether it is the name of one file."""
    if given == STDIN:
        return [File(STDIN, STDIN)], True
    if not given or "\0" in given:
        raise _not_found(given)
    path = given if os.path.exists(given) else os.path.expanduser(given)
    if os.path.exists(path):
        matches = [path]
    else:
        pattern = PurePath(path).parts
        matches = [match for match in glob.glob(path, recursive=True) if _matches_glob(PurePath(match).parts, pattern)]
    if not matches:
        raise _not_found(given)
    with reading(repr(given)):
        paths = {file for match in matches for file in _walk(_absolute(match), ())}
        files = list(map(_local_file, sorted(paths)))
    if not files:
        raise _no_files(given)
    return files, os.path.isfile(path)


def _local_file(path: str) -> File:
    if not os.path.exists(path):  # a link that leads nowhere
        raise _not_found(path)
    if path.startswith(("/dev/fd/", "/dev/stdin")) or not os.path.isfile(path):
        return File(path, path)
    target = os.path.realpath(path)
    return File(path, target, Version.of_path(target))


def _absolute(path: str) -> str:
    # Links keep their names, which may hold partition keys; but `..` after a link must be followed to be right.
    return os.path.realpath(path) if ".." in PurePath(path).parts else os.path.abspath(path)


def _walk(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """The files at or below a path. `above` has the real paths of the folders on the way there."""
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in above:  # a link may lead back up
        for name in os.listdir(path):
            if not _skipped(name):
                yield from _walk(os.path.join(path, name), (*above, real))


def _matches_glob(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a glob, without a wildcard standing for the start of a skipped name."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return _matches_glob(parts, pattern[1:]) or (
            bool(parts) and not _skipped(parts[0]) and _matches_glob(parts[1:], pattern)
        )
    if not parts or (_skipped(parts[0]) and not _skipped(pattern[0])):
        return False
    return fnmatchcase(os.path.normcase(parts[0]), os.path.normcase(pattern[0])) and _matches_glob(
        parts[1:], pattern[1:]
    )


def _files_at_uri(uri: str) -> tuple[list[File], bool]:
    """The files of a URI, and whether it is the name of one file."""
    from pyarrow import fs

    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open the URI {uri.partition('://')[0]}://...: {error}") from error
    if isinstance(filesystem, fs.LocalFileSystem):
        return _files_at_path(path)
    parts = path.rstrip("/").split("/")
    fixed = next((place for place, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    with reading(repr(path)):
        if (info := filesystem.get_file_info(path)).is_file:
            return [File(path, path, Version.of_info(info), filesystem)], True
        listed = filesystem.get_file_info(fs.FileSelector("/".join(parts[:fixed]), recursive=True))
        paths = sorted(
            info.path for info in listed if info.is_file and _matches_glob(info.path.split("/"), [*parts, "**"])
        )
        if not paths:
            raise _not_found(path) if fixed < len(parts) else _no_files(path)
        # Asked for again, as later checks ask: a store's listing may give times to another precision.
        infos = filesystem.get_file_info(paths)
    return [File(path, path, Version.of_info(info), filesystem) for path, info in zip(paths, infos, strict=True)], False
