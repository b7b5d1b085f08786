"""Writes a report to a file in the format of its extension, whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fastroc.errors import InputError, quoted
from fastroc.report import columns, records, tables
from fastroc.results import Results

_FULL = (errno.ENOSPC, errno.EDQUOT)


def _json(results: Results, file: BinaryIO) -> None:
    from fastroc.report.json_document import json_pieces  # it imports PyArrow

    file.writelines(piece.encode() for piece in json_pieces(results))


def _html(results: Results, file: BinaryIO) -> None:
    from fastroc.report import page

    file.write(page.whole_page(results).encode())


def _markdown(results: Results, file: BinaryIO) -> None:
    from fastroc.report import text

    file.write(text.markdown(results).encode())


def _csv(results: Results, file: BinaryIO) -> None:
    file.write(records.metrics_csv(results))


def _parquet(results: Results, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    pq.write_table(columns.to_arrow(tables.build(results, "metrics")), file)


def _plots(image_format: str, results: Results, file: BinaryIO) -> None:
    from fastroc.report import plots

    file.write(plots.sheet(results, image_format))


WRITERS: dict[str, Callable[[Results, BinaryIO], None]] = {
    ".json": _json,
    ".html": _html,
    ".md": _markdown,
    ".csv": _csv,
    ".parquet": _parquet,
    **{f".{image_format}": partial(_plots, image_format) for image_format in ("png", "svg", "pdf")},
}


def destination(path: str | os.PathLike[str]) -> Path:
    """The file that saving to `path` would replace, once it is known to be a place for a report."""
    name = os.fspath(path)
    if Path(name).suffix.lower() not in WRITERS:
        raise InputError(f"Cannot tell a format from {quoted(name)}. End the name in one of: {', '.join(WRITERS)}.")
    target = Path(os.path.realpath(os.path.expanduser(name)))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot save to {quoted(name)}: it is {'a folder' if target.is_dir() else 'not a file'}.")
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Cannot save the report: its folder does not exist", name)
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "Cannot save the report: no permission to write", name)
    return target


def save(results: Results, path: str | os.PathLike[str]) -> None:
    """Write a draft beside the file, and put it in the file's place only when it is complete."""
    target = destination(path)
    draft = target.with_name(f".fastroc-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            WRITERS[Path(path).suffix.lower()](results, file)
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only now
        os.replace(draft, target)
    except OSError as error:
        cause = "the disk is full" if error.errno in _FULL else error.strerror or error
        raise OSError(error.errno, f"Cannot save the report: {cause}", os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
