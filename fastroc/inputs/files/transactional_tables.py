"""Refuses folders in which a transaction log says which files count, such as those of Delta and Iceberg tables.

Read as plain files, they would give deleted and uncommitted rows.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from fastroc.errors import InputError
from fastroc.inputs.files.file import File


class TableFormat(NamedTuple):
    """How to know a kind of table by the names in its folder, and how to evaluate it instead."""

    description: str
    way_out: str
    marker: str  # a regular expression for a name in the table's folder
    inner_marker: str | None = None  # one for a name inside the marker, where the marker is a common word


_EXPORT = "Read it with {}, and pass the rows as an Arrow table, or copy the current rows into a plain folder."

TABLE_FORMATS = (
    TableFormat(
        "a Delta table",
        "Pass the table's Arrow reader, such as DeltaTable(path).to_pyarrow_dataset().scanner().to_reader().",
        r"_delta_log",
    ),
    TableFormat(
        "an Iceberg table",
        "Pass the table's Arrow reader, such as PyIceberg's table.scan().to_arrow_batch_reader().",
        r"metadata",
        r"(v\d+|\d{5,}-.+?)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text",
    ),
    TableFormat("a Hudi table", _EXPORT.format("Hudi or Spark"), r"\.hoodie"),
    TableFormat(
        "a Hive ACID table",
        _EXPORT.format("Hive"),
        r"(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?|_orc_acid_version",  # a date has 8 digits
    ),
    TableFormat("the output of a Spark stream", _EXPORT.format("Spark"), r"_spark_metadata"),
    TableFormat(
        "written with Databricks' commit protocol",
        _EXPORT.format("Spark on Databricks"),
        r"_(started|committed)_(vacuum)?\d+",
    ),
)


def refuse_transactional_tables(files: Iterable[File]) -> None:
    """Raise an `InputError` if a file lies anywhere inside such a table, by its own path or by a link's target."""
    checked: set[tuple[int, str]] = set()
    for file in files:
        for folder in map(os.path.dirname, (file.path, file.target)):
            while folder and not file.is_pipe and (id(file.filesystem), folder) not in checked:
                checked.add((id(file.filesystem), folder))
                _check_folder(folder, file)
                folder = os.path.dirname(folder)


def _check_folder(folder: str, file: File) -> None:
    names = _names_in(folder, file)
    for table in TABLE_FORMATS:
        for name in filter(re.compile(table.marker).fullmatch, names):
            if table.inner_marker is None or any(
                re.fullmatch(table.inner_marker, inner) for inner in _names_in(f"{folder}/{name}", file)
            ):
                raise InputError(
                    f"{folder!r} is {table.description}, as {name!r} in it shows, so its files may include deleted "
                    f"or uncommitted rows. {table.way_out}"
                )


def _names_in(folder: str, file: File) -> list[str]:
    """The names in a folder of this file's file system; or none if it cannot be listed, as is common near the root."""
    try:
        if file.filesystem is None:
            return os.listdir(folder)
        from pyarrow import fs

        return [info.base_name for info in file.filesystem.get_file_info(fs.FileSelector(folder))]
    except OSError:
        return []
