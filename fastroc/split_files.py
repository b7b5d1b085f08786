"""Split a file into one file per part, in its own format. One pass counts the classes, and a second copies the rows."""

import codecs
import contextlib
import errno
import lzma
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastroc.engine import dealing
from fastroc.engine.merging import Merger
from fastroc.errors import InputError, quoted
from fastroc.inputs import arrow
from fastroc.inputs.batch import FEW_ROWS, Batch
from fastroc.inputs.categorical import Categorical, cross, locate, recode, unify
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.files import ipc, parquet
from fastroc.inputs.files.columnar import DecodedRows
from fastroc.inputs.files.delimited import DelimitedBlock
from fastroc.inputs.files.file import File
from fastroc.inputs.files.line_blocks import BlockReader
from fastroc.inputs.files.opening import open_files
from fastroc.inputs.files.parquet_reader import ParquetReader
from fastroc.inputs.files.paths import find_files
from fastroc.inputs.files.text_fragments import TextFile
from fastroc.inputs.fragments import Source, all_loaders
from fastroc.inputs.request import named_uses
from fastroc.inputs.request_builder import RequestBuilder
from fastroc.options import whole_number
from fastroc.splits import DEFAULT_SHARES, checked_shares, filled_quotas, fold_shares
from fastroc.threads import imap, usable_cores

BATCH_ROWS = 2**18
BATCH_BYTES = 2**26  # of a Parquet file with wide rows
PART_NAMES = {2: ("train", "test"), 3: ("train", "validation", "test")}


def split_file(
    path: str | os.PathLike[str],
    *,
    label: str,
    out: str | os.PathLike[str],
    shares: Iterable[float] | None = None,
    folds: int | None = None,
    group: str | None = None,
    stratify: bool = True,
    seed: int = 0,
    header: bool = True,
    encoding: str = "utf-8",
) -> dict[Path, int]:
    """Write the parts of a file into the folder `out`, and return each new file's rows.

    Give `shares` (by default 2/3 and 1/3) or a number of `folds`. Rows keep their order, columns and text, and a
    group is never divided. No file is overwritten, and after an error none is left.
    """
    if shares is not None and folds is not None:
        raise InputError("Shares and folds cannot be used together: give one of them.")
    fractions = checked_shares(DEFAULT_SHARES if shares is None else shares)
    if folds is not None:
        folds = whole_number("folds", folds, 2)
    seed = whole_number("seed", seed, 0)
    file = _one_file(path)
    uses = named_uses({"label": label} if group is None else {"label": label, "group": group})
    # A split keeps every row, so it has no option to drop those with missing values.
    builder = RequestBuilder(
        uses, ClassRules(), drop_missing=False, header=header, missing_remedy="Fill it in, or remove the row."
    )
    source = open_files(builder, [file], encoding=encoding)
    counts = _count_rows(source)
    if folds is not None:
        fractions = fold_shares(folds, int(counts.rows.sum()))
    assigner = _PartAssigner(source, counts, fractions, stratify, seed)
    targets = [Path(out, name + _extension(file)) for name in _part_names(len(fractions), folds is not None)]
    with _written_atomically(targets) as temporaries, contextlib.ExitStack() as writers:
        fragment = source.fragments[0]
        if isinstance(fragment, TextFile):
            _copy_lines(
                fragment, assigner, [writers.enter_context(_open_text_output(path, file)) for path in temporaries]
            )
        elif isinstance(fragment, parquet.RowGroups):
            _copy_parquet(fragment, assigner, temporaries, writers)
        elif isinstance(fragment, ipc.IpcFile):
            _copy_ipc(fragment, assigner, temporaries, writers)
        file.check_unchanged()
        if assigner.sizes.sum() != counts.rows.sum():
            raise _file_changed()
    return dict(zip(targets, assigner.sizes.tolist(), strict=True))


def _one_file(path: str | os.PathLike[str]) -> File:
    file, *others = find_files(path)
    if others:
        raise InputError(f"{quoted(os.fspath(path))} names {len(others) + 1:,} files, but one is split at a time.")
    if file.format() in ("json_array", "workbook", "numpy"):
        raise InputError(f"Cannot split {file} in its own format. Save it as Parquet, CSV or JSON Lines first.")
    if file.is_pipe:
        raise InputError(f"Cannot split {file}, which can be read only once. Save it as a file first.")
    return file


def _part_names(parts: int, are_folds: bool) -> Sequence[str]:
    """The new files' names without their extension. Numbers are padded with zeros, so that they sort in order."""
    if parts in PART_NAMES and not are_folds:
        return PART_NAMES[parts]
    prefix, digits = "fold" if are_folds else "part", len(str(parts))
    return [f"{prefix}-{number:0{digits}}" for number in range(1, parts + 1)]


def _extension(file: File) -> str:
    """The file's extension, with that of its compression: `.csv.gz`."""
    return "".join(Path(file.path).suffixes[-2 if file.compression else -1 :])


def _file_changed() -> InputError:
    return InputError("The file changed while it was being split. Try again once it is complete.")


class _Counts(NamedTuple):
    """How many rows have each label, or each pair of label and group."""

    keys: list[Categorical]  # each entry's label, and its group if there are groups
    rows: np.ndarray


def _count_rows(source: Source) -> _Counts:
    def count(load: Callable[[], Batch]) -> _Counts:
        batch = load()
        keys = [key for key in (batch.label, batch.fold) if key is not None]
        return _merged([_Counts(keys, np.ones(len(batch.label.codes)))])

    merger = Merger(_merged, lambda counts: len(counts.rows))
    loaders = all_loaders(source.fragments, BATCH_ROWS)
    for counts in imap(count, loaders, usable_cores()):
        if len(counts.rows):
            merger.add(counts)
    if not merger.parts:
        raise InputError("There are no rows to split.")
    return merger.merged()


def _merged(tables: Sequence[_Counts]) -> _Counts:
    """Several tables of counts as one, with an entry for each distinct key and the keys' values sorted."""
    codes, values = [], []
    for columns in zip(*(table.keys for table in tables), strict=True):
        distinct, places = unify([column.values for column in columns], sort=True)
        codes.append(np.concatenate([place[column.codes] for place, column in zip(places, columns, strict=True)]))
        values.append(distinct)
    entries, keys = cross(codes, [max(len(column), 1) for column in values])
    rows = np.bincount(entries, np.concatenate([table.rows for table in tables]))
    return _Counts(list(map(Categorical, keys, values)), rows)


class _PartAssigner:
    """Assigns rows to parts, batch after batch in the file's order. `sizes` counts each part's rows so far.

    With groups, every group gets its part beforehand. Without them, each stratum has a quota of rows in each part.
    """

    def __init__(self, source: Source, counts: _Counts, shares: Sequence[float], stratify: bool, seed: int) -> None:
        labels, *groups = counts.keys
        self.classes = ClassRules().settle(labels.values, [], source.layout, None) if stratify else None
        self.seed, self.sizes = seed, np.zeros(len(shares), np.int64)
        strata = self._strata(labels)[labels.codes]
        if groups:
            pairs, table = cross([groups[0].codes, strata], [len(groups[0].values), int(strata.max()) + 1])
            self.groups = groups[0].values
            self.group_parts = dealing.deal_groups([*table, np.bincount(pairs, counts.rows)], shares, seed)
        else:
            rows = np.bincount(strata, counts.rows, len(self.classes.names) if self.classes else 1)
            self.quotas, self.assigned = filled_quotas(rows, shares, seed), np.zeros(len(rows), np.int64)

    def _strata(self, labels: Categorical) -> np.ndarray:
        """The stratum of each distinct label: its class, or 0 if the split is not stratified."""
        return self.classes.index(labels.values) if self.classes else np.zeros(len(labels.values), np.int64)

    def assign(self, batch: Batch) -> np.ndarray:
        """The part of each row of the next batch."""
        if batch.fold is None:
            strata = recode(batch.label.codes, self._strata(batch.label), len(self.assigned))
            parts = dealing.deal(strata, self.assigned, self.quotas, self.seed, usable_cores())
            self.assigned += np.bincount(strata, minlength=len(self.assigned))
        else:
            (places,) = locate([batch.fold.values], self.groups)
            if (places < 0).any():
                raise _file_changed()
            parts = self.group_parts[places][batch.fold.codes]
        self.sizes += np.bincount(parts, minlength=len(self.sizes))
        return parts


@contextlib.contextmanager
def _written_atomically(targets: list[Path]) -> Iterator[list[str]]:
    """Yields a temporary path for each target. They become the targets once all are written; an error leaves none."""
    folder = targets[0].parent
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Cannot write into {quoted(str(folder))}: it is not a folder.")
    for target in targets:
        if os.path.lexists(target):
            raise InputError(f"{str(target)!r} exists already, and is never overwritten. Choose another folder.")
    with contextlib.ExitStack() as undo:
        for absent in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            absent.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, absent)
        try:
            with tempfile.TemporaryDirectory(prefix=".fastroc-", dir=folder) as hidden:
                temporaries = [os.path.join(hidden, target.name) for target in targets]
                yield temporaries
                for temporary, target in zip(temporaries, targets, strict=True):
                    target.touch(exist_ok=False)  # claims the name, which may have been taken meanwhile
                    undo.callback(target.unlink)
                    os.replace(temporary, target)
        except OSError as error:
            cause = "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror or error
            raise OSError(error.errno, f"Cannot write the parts: {cause}", str(folder)) from error
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _open_text_output(path: str, like: File) -> BinaryIO | pa.NativeFile:
    """A new file that is compressed in the same way as the file `like`."""
    if like.compression == "xz":
        return lzma.open(path, "wb")
    if like.compression:
        return pa.CompressedOutputStream(pa.OSFile(path, "wb"), like.compression)
    return open(path, "wb")


def _copy_lines(fragment: TextFile, assigner: _PartAssigner, outputs: list[BinaryIO]) -> None:
    """Copy rows of delimited text or JSON Lines as they are, under the same header. Empty rows are left out."""
    encoders = [codecs.getincrementalencoder(fragment.encoding)() for _ in outputs]
    for number, loader in enumerate(fragment.loaders(BATCH_ROWS)):
        rows = loader.row_texts()
        header_lines = loader.header.end if isinstance(loader, DelimitedBlock) else 0
        head = b"" if number else _header_text(fragment.file, fragment.encoding, header_lines)
        parts = assigner.assign(loader())
        if len(parts) != len(rows):
            raise InputError(f"Cannot tell the rows apart after {loader.block.where(0)}. Give each a line of its own.")
        for part, (output, encoder) in enumerate(zip(outputs, encoders, strict=True)):
            text = head + b"".join([rows[row] for row in np.flatnonzero(parts == part).tolist()])
            output.write(encoder.encode(text.decode()))


def _header_text(file: File, encoding: str, lines: int) -> bytes:
    """The first lines as UTF-8, after the byte-order mark if the file has one that its codec does not write."""
    start = codecs.getincrementaldecoder(encoding)("ignore").decode(next(file.chunks(4)))
    mark = codecs.BOM_UTF8 if start.startswith("\ufeff") else b""
    return mark + b"".join(BlockReader(file, encoding, 0).head(lines))


def _copy_parquet(
    fragment: parquet.RowGroups, assigner: _PartAssigner, temporaries: list[str], stack: contextlib.ExitStack
) -> None:
    """Copy the rows of a Parquet file, with its schema and codec. INT96 becomes a standard timestamp."""
    with fragment.file.open() as stream:
        reader = ParquetReader(fragment.file, stream)
        metadata, groups = reader.metadata, range(reader.metadata.num_row_groups)
        size = sum(metadata.row_group(group).total_byte_size for group in groups)
        rows = min(BATCH_ROWS, BATCH_BYTES * metadata.num_rows // max(size, 1) + 1)
        schema = reader.exact_schema(rows)
        codec = metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE").split("_")[0]

    def batches() -> Iterator[pa.RecordBatch]:
        with fragment.file.open() as stream:
            for batch in ParquetReader(fragment.file, stream, metadata).batches(rows, groups, None):
                batch.validate(full=True)
                yield batch

    writers = []
    for temporary in temporaries:
        # The source's metadata is copied, since it records ordered categories that reading does not restore.
        writers.append(stack.enter_context(pq.ParquetWriter(temporary, schema, compression=codec, store_schema=False)))
        if metadata.metadata:
            writers[-1].add_key_value_metadata(metadata.metadata)
    _copy_tables(fragment, assigner, arrow.rebatched(batches(), min(FEW_ROWS, rows)), schema, writers)


def _copy_ipc(
    fragment: ipc.IpcFile, assigner: _PartAssigner, temporaries: list[str], stack: contextlib.ExitStack
) -> None:
    """Copy the rows of an Arrow IPC file or stream, with its schema."""
    with fragment.file.open() as stream:
        reader = ipc.open_reader(stream)
        schema = reader.schema
        new = pa.ipc.new_file if isinstance(reader, pa.ipc.RecordBatchFileReader) else pa.ipc.new_stream

    def batches() -> Iterator[pa.RecordBatch]:
        with fragment.file.open() as stream:
            yield from ipc.record_batches(ipc.open_reader(stream))

    writers = [
        stack.enter_context(new(stack.enter_context(pa.OSFile(temporary, "wb")), schema)) for temporary in temporaries
    ]
    _copy_tables(fragment, assigner, arrow.rebatched(batches(), min(FEW_ROWS, BATCH_ROWS)), schema, writers)


def _copy_tables(
    fragment: parquet.RowGroups | ipc.IpcFile,
    assigner: _PartAssigner,
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    writers: Sequence[pq.ParquetWriter | pa.ipc.RecordBatchStreamWriter],
) -> None:
    """Write each row of the file's `tables` with the writer of its part."""
    for table in tables:
        fragment.file.check_unchanged()
        parts = assigner.assign(DecodedRows(fragment.request, fragment.file, table, int(assigner.sizes.sum()))())
        plain = table.cast(pa.schema(map(_without_views, schema)))
        for part, writer in enumerate(writers):
            if (chosen := parts == part).any():
                writer.write_table(plain.filter(arrow.from_numpy(chosen)).cast(schema))


def _without_views(field: pa.Field) -> pa.Field:
    """The field with plain strings in place of string views, whose filtered copies would keep all rows' text."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        list_of = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(list_of(_without_views(kind.field(0))))
    return field.with_type({pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind))
