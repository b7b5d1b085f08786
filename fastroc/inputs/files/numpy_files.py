"""NumPy's `.npz` and `.npy`. The arrays in use are read whole, and nothing is ever unpickled."""

import contextlib
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow, arrow_keys, fields
from fastroc.inputs.batch import Loader
from fastroc.inputs.faults import naming_column
from fastroc.inputs.files.columnar import decoded_loaders, stored_types
from fastroc.inputs.files.file import File
from fastroc.inputs.files.file_fragment import FileFragment
from fastroc.inputs.files.partitions import check_columns_exist
from fastroc.inputs.memory.arrays import as_columns

MOST_BYTES = 2**30  # of an .npy file, or of the unpacked arrays in use of an .npz
_ZIP_START = b"PK\x03\x04"


class _Arrays(NamedTuple):
    """The columns of an open file."""

    sizes: dict[str, int]  # the bytes that reading each would add
    read: Callable[[str], np.ndarray]
    named: bool  # or else they are the columns of one plain array, numbered from 1


@contextlib.contextmanager
def _opened(file: File) -> Iterator[_Arrays]:
    """The file's arrays. NumPy's many errors for a damaged file become the `OSError` that `File.open` explains."""
    with file.open() as stream:
        try:
            is_archive = stream.read(4) == _ZIP_START
            stream.seek(0)
            if is_archive:
                with zipfile.ZipFile(stream) as archive:
                    yield _arrays_of_archive(file, archive)
            else:
                file.check_size(file.version.size if file.version else 0, MOST_BYTES)
                yield _columns_of_array(_read_array(file, stream))
        except InputError:
            raise
        except (ValueError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise OSError(str(error)) from error


def _arrays_of_archive(file: File, archive: zipfile.ZipFile) -> _Arrays:
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def read(name: str) -> np.ndarray:
        with archive.open(members[name]) as stream:
            return _read_array(file, stream)

    return _Arrays({name: member.file_size for name, member in members.items()}, read, named=True)


def _columns_of_array(array: np.ndarray) -> _Arrays:
    """The fields of a structured array, or else the columns of a plain one, named "1", "2" and so on."""
    if array.dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
    else:
        matrix = array if array.ndim > 1 else array.reshape(-1, 1)
        columns = {str(place + 1): matrix[:, place] for place in range(matrix.shape[1])}
    return _Arrays(dict.fromkeys(columns, 0), columns.__getitem__, named=bool(array.dtype.names))


def _read_array(file: File, stream: IO[bytes]) -> np.ndarray:
    """The array in a stream of the `.npy` format. If NumPy refuses it, its header tells whether it holds pickles."""
    try:
        return npy.read_array(stream, allow_pickle=False)
    except ValueError:
        stream.seek(0)
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        _shape, _order, dtype = read_header(stream)
        if not dtype.hasobject:
            raise
        raise InputError(
            f"{file} holds Python objects, which are never unpickled, since that can run any code. Save numbers "
            "or text, as with astype(float) or astype(str)."
        ) from None


def _read(file: File, arrays: _Arrays, names: list[str], most_rows: int | None = None) -> pa.Table:
    """These arrays as a table, of at most `most_rows` rows. A 2-D array becomes a column of lists."""
    file.check_size(sum(arrays.sizes[name] for name in names), MOST_BYTES)
    given = {f"{quoted(name)} of {file}": arrays.read(name) for name in names}
    columns = {}
    for name, (shown, column) in zip(names, as_columns(given).items(), strict=True):
        column = column[:most_rows]
        if column.dtype.kind in "biuf":
            flat = arrow.from_numpy(column.ravel())
        else:
            with naming_column(shown):
                flat = arrow_keys.from_objects(column.ravel())
        columns[name] = flat if column.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, column.shape[1])
    return pa.table(columns)


def _in_use(file: File, arrays: _Arrays, wanted: list[str]) -> list[str]:
    """The names of the arrays that hold the wanted columns. Any other wanted name must be a key of the folders."""
    known = list(arrays.sizes)
    check_columns_exist(file, [name for name in wanted if not fields.locate(name, known, str(file))], known)
    return fields.columns_to_read(wanted, known, str(file)) or known


def read_types(file: File, wanted: list[str]) -> tuple[dict[str, pa.DataType], bool]:
    """The types of the wanted columns that no folder supplies, and whether columns have names and not just numbers."""
    with _opened(file) as arrays:
        return stored_types(file, wanted, _read(file, arrays, _in_use(file, arrays, wanted), 1).schema), arrays.named


def first_rows(file: File, rows: int) -> dict[str, arrow.Column]:
    """The first rows of each array. An array that cannot be a column is given as an empty one."""
    columns = {}
    with _opened(file) as arrays:
        for name in arrays.sizes:
            try:
                columns[name] = _read(file, arrays, [name], rows)[name]
            except ValueError:  # such as pickled objects, or a single number
                columns[name] = pa.nulls(0)
    return columns


def read_schema(file: File) -> pa.Schema:
    """The names and types of all the file's columns."""
    return pa.schema((name, column.type) for name, column in first_rows(file, 1).items())


@dataclass
class NumpyFile(FileFragment):
    """The fragment of an `.npz` or `.npy` file."""

    def loaders(self, batch_rows: int) -> Iterator[Loader]:
        with _opened(self.file) as arrays:
            table = _read(self.file, arrays, _in_use(self.file, arrays, self.request.columns))
        return decoded_loaders(self.request, self.file, table.to_batches(), batch_rows, 0)
