import errno
import json
import lzma
import os
from datetime import datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastroc import InputError, KFold, evaluate, split, split_files
from fastroc.split_files import split_file

ROWS = 900
Y = np.random.default_rng(0).choice(["yes", "no", "maybe"], ROWS)
USERS = np.array([f"{row % 70:03}" for row in range(ROWS)])
HEAD = "Exported on Monday\r\nid;y;user;note\r\n"
LINES = [f'{row:05};{Y[row]};{USERS[row]};"café; ""{row}""\n1,50"\r\n' for row in range(ROWS)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(split_files, "BATCH_ROWS", 100)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_bytes((HEAD + "".join(LINES)).encode())
    return tmp_path / "log.csv"


def opened(path, mode):
    if path.suffix == ".xz":
        return lzma.open(path, mode)
    return pa.input_stream(path) if mode == "rb" else pa.output_stream(path)


@pytest.mark.parametrize(
    ("extension", "encoding", "mark"),
    [
        (".csv", "utf-8", "\ufeff"),
        (".TSV", "cp1252", ""),
        (".txt", "utf-16", ""),
        *((f".csv.{codec}", "utf-8", "") for codec in ("gz", "bz2", "zst", "xz")),
    ],
)
def test_text_is_copied_as_typed(tmp_path, extension, encoding, mark):
    path = tmp_path / f"log.2024{extension}"
    with opened(path, "wb") as file:
        file.write((mark + HEAD + "".join(LINES[:5]) + ";;;\r\n\r\n" + "".join(LINES[5:])).encode(encoding))
    written = split_file(path, label="y", out=tmp_path / "a" / "b", shares=(0.5, 0.25, 0.25), seed=3, encoding=encoding)
    assert [part.name for part in written] == [name + extension for name in ("train", "validation", "test")]
    assert sorted((tmp_path / "a" / "b").iterdir()) == sorted(written)
    for (part, count), rows in zip(written.items(), split(Y, (0.5, 0.25, 0.25), seed=3), strict=True):
        with opened(part, "rb") as file:
            assert file.read() == (mark + HEAD + "".join(LINES[row] for row in rows)).encode(encoding)
        assert count == len(rows)


@pytest.mark.parametrize("stratify", [True, False])
@pytest.mark.parametrize("grouped", [True, False])
def test_json_lines_fall_into_the_folds_of_kfold(tmp_path, stratify, grouped):
    lines = [json.dumps({"y": Y[row], "user": USERS[row], "row": row}) for row in range(ROWS)]
    (tmp_path / "log.jsonl").write_text("\n\n".join(lines))
    group = "user" if grouped else None
    written = split_file(tmp_path / "log.jsonl", label="y", out=tmp_path, folds=10, group=group, stratify=stratify)
    fold = KFold(10, stratify=stratify).assign(Y, USERS if grouped else None)
    assert [part.name for part in written][::9] == ["fold-01.jsonl", "fold-10.jsonl"]
    for at, part in enumerate(written):
        assert part.read_text().splitlines() == [lines[row] for row in np.flatnonzero(fold == at)]


def test_spellings_of_a_class_are_one_stratum_and_a_header_is_optional(tmp_path):
    (tmp_path / "log.csv").write_text("1,a\n1.0,b\n0,c\n 0,d")
    for seed in range(5):
        for part in split_file(
            tmp_path / "log.csv", label="1", out=tmp_path / str(seed), folds=2, header=False, seed=seed
        ):
            assert [float(line[:-2]) for line in part.read_text().splitlines()] == [1, 0]


def write_stream(frame, path):
    with pa.ipc.new_stream(path, frame.to_arrow().schema) as writer:
        writer.write_table(frame.to_arrow(), max_chunksize=70)


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("log.parquet", lambda frame, path: frame.write_parquet(path, row_group_size=250), pq.read_table),
        ("log.arrow", pl.DataFrame.write_ipc, lambda path: pa.ipc.open_file(path).read_all()),
        ("log.arrows", write_stream, lambda path: pa.ipc.open_stream(path).read_all()),
    ],
)
def test_columnar_files_keep_their_schema(tmp_path, name, write, read):
    notes = [f"a note that is long, on row {row}." for row in range(ROWS)]
    columns = {"user": USERS, "note": notes, "tags": [[note] for note in notes], "p": np.float32(np.arange(ROWS))}
    write(pl.DataFrame({"y": pl.Series(Y, dtype=pl.Categorical), **columns}), tmp_path / name)
    whole = read(tmp_path / name)
    written = split_file(tmp_path / name, label="y", group="user", out=tmp_path / "parts")
    records, parts = whole.to_pylist(), split(Y, groups=USERS)
    for part, rows, others in zip(written, parts, parts[::-1], strict=True):
        assert read(part).schema.equals(whole.schema) and read(part).to_pylist() == [records[row] for row in rows]
        assert notes[others[0]].encode() not in part.read_bytes()


def test_nothing_is_overwritten(log, tmp_path):
    (tmp_path / "test.csv").write_text("mine")
    with pytest.raises(InputError, match=r"test\.csv' exists"):
        split_file(log, label="y", out=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["log.csv", "test.csv"] and (tmp_path / "test.csv").read_text() == "mine"


def test_a_failure_leaves_nothing(log, tmp_path, monkeypatch):
    def replace(draft, target, replace=os.replace):
        if target.name == "test.csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(draft, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(OSError, match="disk is full"):
        split_file(log, label="y", out=tmp_path / "new" / "parts")
    assert os.listdir(tmp_path) == ["log.csv"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,a\n2,\n", {}, "missing value .* line 3 .* remove the row"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n,\n", {}, "no rows"),
        ("x,z\n1,a\n", {}, "no column 'y'"),
        ("x,y\n1,a\n2,b\n", {"folds": 3}, "3 folds of 2 rows"),
        ("x,y\n1,a\n1,b\n", {"group": "x"}, "2 parts of 1 groups"),
        ("x,y\n1,a\n2,b\n", {"folds": 2, "shares": (0.5, 0.5)}, "together"),
    ],
)
def test_refusals(tmp_path, text, options, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        split_file(tmp_path / "log.csv", label="y", out=tmp_path / "parts", **options)
    assert os.listdir(tmp_path) == ["log.csv"]


def test_int96_times_are_copied_exactly(tmp_path):
    far = [datetime(9999, 12, 31) if row % 400 == 399 else datetime(2026, 1, 1) for row in range(ROWS)]
    fine = pa.array([1 if row == 700 else 0 for row in range(ROWS)], pa.timestamp("ns"))
    table = pa.table({"y": Y, "row": range(ROWS), "far": far, "fine": fine, "nested": [[{"at": at}] for at in far]})
    pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    split_file(tmp_path / "log.parquet", label="y", out=tmp_path / "parts")
    assert pq.read_table(tmp_path / "parts").sort_by("row").to_pydict() == table.to_pydict()


def test_the_parts_do_not_hide_that_an_order_is_lost(tmp_path):
    grades = pa.DictionaryArray.from_arrays(np.arange(ROWS) % 2, [2, 1], ordered=True)
    pq.write_table(pa.table({"y": Y == "yes", "s": grades}), tmp_path / "log.parquet")
    split_file(tmp_path / "log.parquet", label="y", out=tmp_path / "parts")
    with pytest.raises(InputError, match="order of the categories"):
        evaluate(tmp_path / "parts", label="y", score="s")
