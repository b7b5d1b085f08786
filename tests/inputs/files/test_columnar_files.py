import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastroc import InputError
from fastroc.inputs.numbers import widest_type
from fastroc.inputs.source import column_names
from tests.inputs.loading import load

Y, S = ["b", "a", "b"], [0.5, 0.25, 0.75]
TABLE = pa.table({"junk": [[1], [2], None], "s": S, "y": Y})


def write(path, table=TABLE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def read(data, **options):
    return load(data, **{"label": "y", "score": "s", **options})


@pytest.mark.parametrize(
    ("group", "batch_rows", "fragments"), [(1000, 2**16, 2), (100_000, 2**16, 2), (150_000, 40_000, 1)]
)
def test_row_groups(tmp_path, monkeypatch, group, batch_rows, fragments):
    monkeypatch.setattr("fastroc.inputs.files.parquet.FRAGMENT_ROWS", 2**17)
    rng = np.random.default_rng(0)
    y, s = rng.choice(["no", "yes"], 150_000), rng.random(150_000)
    log = read(write(tmp_path / "a.parquet", pa.table({"y": y, "s": s}), row_group_size=group), batch_rows=batch_rows)
    assert log.label == y.tolist() and log.scores == [s.tolist()]
    assert len(log.source.fragments) == fragments and sum(fragment.rows for fragment in log.source.fragments) == len(y)
    assert max(len(batch.label.codes) for batch in log.batches) <= 2 * batch_rows
    s[140_000] = np.nan
    with pytest.raises(InputError, match=r"'s' has a missing.*index 140000\) of .*a\.parquet"):
        read(write(tmp_path / "a.parquet", pa.table({"y": y, "s": s}), row_group_size=group), batch_rows=batch_rows)


def test_a_fragment_can_be_pickled_and_read_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "a.parquet").parent)
    (fragment,) = read("a.parquet").source.fragments
    monkeypatch.chdir(tmp_path.parent)
    packed = pickle.dumps(fragment)
    (loader,) = pickle.loads(packed).loaders(100)
    assert len(packed) < 2000 and fragment.portable and loader.repeatable
    assert loader().scores[0].tolist() == loader().scores[0].tolist() == S


def test_partitions(tmp_path):
    folders = ["day=007/c=1", "day=__HIVE_DEFAULT_PARTITION__/c=0", "day=a%2Fb/c=1"]
    paths = [write(tmp_path / folder / "000000_0") for folder in folders]
    write(tmp_path / "day=007" / "c=1" / "empty.PARQUET", TABLE[:0])
    for name in ("_temporary/c=1/0", "day=007/.hidden/0", "day=007/c=1/_SUCCESS"):
        write(tmp_path / name)
    for data in (tmp_path, paths, f"{tmp_path}/**", f"{tmp_path}/*/*/*", tmp_path.as_uri(), f"file://{tmp_path}/*/c=*"):
        assert read(data, by="day").by == [["007"] * 3 + [None] * 3 + ["a/b"] * 3]
    assert read(f"{tmp_path}/*/c=0", by="day").by == [[None] * 3]
    log = read(tmp_path, label="c", count="c")
    assert log.named() == [1] * 6
    assert column_names(tmp_path) == {"junk": "list", "s": "number", "y": "text", "day": "text", "c": "text"}
    assert read(write(tmp_path / "y=folder" / "a.parquet")).label == Y


@pytest.mark.parametrize(
    ("first", "second", "widest"),
    [(np.float32([0.1]), [0.1], "f8"), (np.int8([1]), np.float32([0.5]), "f8"), ([1], np.uint64([2**64 - 1]), "u8")],
)
def test_types_are_widened(tmp_path, first, second, widest):
    write(tmp_path / "a.parquet", pa.table({"y": np.int8([1]), "s": first}))
    write(tmp_path / "b.parquet", pa.table({"s": second, "y": [False]}))
    log = read(tmp_path)
    assert widest_type([batch.scores[0].dtype for batch in log.batches]) == np.dtype(widest)
    assert log.scores == [np.array(first).tolist() + np.array(second).tolist()] and log.named() == [1, 0]


def test_widening_never_rounds(tmp_path):
    write(tmp_path / "a.parquet", pa.table({"y": [1], "s": [2**60 + 1]}))
    write(tmp_path / "b.parquet", pa.table({"y": [1], "s": [0.5]}))
    with pytest.raises(InputError, match=r"does not fit.*a\.parquet"):
        read(tmp_path)


def test_grades_keep_their_order(tmp_path):
    order, grades, path = ["low", "mid", "top", "unused"], ["top", "low", "mid"], tmp_path / "a.parquet"
    table = pa.table(pd.DataFrame({"y": Y, "s": pd.Categorical(grades, order, ordered=True)}))
    assert read(write(path, table, row_group_size=2)).scores == [[2, 0, 1]]
    with pytest.raises(InputError, match="order"):
        read(write(path, table, use_dictionary=False))
    pl.DataFrame({"y": Y, "s": pl.Series(grades, dtype=pl.Enum(order))}).write_parquet(path)
    assert read(path).scores == [[2, 0, 1]]


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_string(), pa.binary()])
def test_text_types(tmp_path, kind):
    if kind == pa.string_view() and int(pa.__version__.split(".")[0]) < 21:
        pytest.skip("this PyArrow cannot write views to Parquet")
    assert read(write(tmp_path / "a.parquet", pa.table({"y": pa.array(Y, kind), "s": S}))).label == Y


@pytest.mark.parametrize("opener", [pa.ipc.new_file, pa.ipc.new_stream])
def test_ipc(tmp_path, opener):
    path = tmp_path / "a.arrow"
    with opener(path, TABLE.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(TABLE, 2)
    log = read(path)
    assert (log.label, log.scores) == (Y, [S])
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match=r"a\.arrow.*truncated"):
        read(path)


def test_damage_names_the_file(tmp_path):
    write(tmp_path / "a.parquet")
    path = write(tmp_path / "b.parquet", compression=None, write_page_checksum=True, write_statistics=False)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-9], whole.replace(np.float64(0.75).tobytes(), np.float64(0.76).tobytes())):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"b\.parquet"):
            read(tmp_path)
    write(path, TABLE.rename_columns(["junk", "ss", "y"]))
    with pytest.raises(InputError, match=r"b\.parquet.*Did you mean 'ss'"):
        read(tmp_path)


def test_what_is_not_there_or_not_read(tmp_path):
    for name in ("a.parquet", "*.csv"):
        with pytest.raises(FileNotFoundError, match=name[1:]):
            read(tmp_path / name)
    with pytest.raises(InputError, match="no files"):
        read(tmp_path)
    (tmp_path / "a.xlsx").touch()
    with pytest.raises(InputError, match="CSV"):
        read(tmp_path / "a.xlsx")
    write(tmp_path / "table" / "k=1" / "a.parquet")
    (tmp_path / "table" / "_delta_log").mkdir()
    for data in ("table", "table/k=1", "table/*/*.parquet"):
        with pytest.raises(InputError, match="Delta"):
            read(tmp_path / data)


def test_formats_mix(tmp_path):
    write(tmp_path / "a.parquet", pa.table({"y": [True], "s": [0.5]}))
    (tmp_path / "b.csv").write_text("s,y\n0.25,0\n")
    log = read(tmp_path)
    assert (log.named(), log.scores) == ([1, 0], [[0.5, 0.25]])


def test_an_order_of_numbers_is_not_silently_lost(tmp_path):
    table = pa.table(pd.DataFrame({"y": Y, "s": pd.Categorical([1, 3, 2], [3, 2, 1], ordered=True)}))
    for stored in (table, table.replace_schema_metadata()):
        with pytest.raises(InputError, match="order of the categories of 's'"):
            read(write(tmp_path / "a.parquet", stored))
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(table.schema.metadata)
    with pytest.raises(InputError, match="order of the categories of 's'"):
        read(tmp_path / "a.parquet")
    unordered = pa.table(pd.DataFrame({"y": Y, "s": pd.Categorical([1, 3, 2], [3, 2, 1])}))
    assert read(write(tmp_path / "a.parquet", unordered)).scores == [[1, 3, 2]]


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("batch_rows", [1, 100])
def test_delta_encoded_text(tmp_path, encoding, batch_rows):
    path = write(tmp_path / "a.parquet", use_dictionary=False, column_encoding={"y": encoding})
    assert read(path, batch_rows=batch_rows).label == Y


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_keeps_far_dates_and_nanoseconds(tmp_path, batch_rows, store_schema):
    far = [datetime(9999, 12, 31, 23, 59, 59, 999_999), None, datetime(1, 1, 1)]
    table = TABLE.append_column("far", pa.array(far)).append_column("fine", pa.array([0, 1, 2], pa.timestamp("ns")))
    path = write(tmp_path / "a.parquet", table, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    log = read(path, by=["far", "fine"], batch_rows=batch_rows)
    assert log.by[0] == far and [pd.Timestamp(time).value for time in log.by[1]] == [0, 1, 2]


@pytest.mark.parametrize("index", [-1, 2, 2**30])
@pytest.mark.parametrize("role", ["label", "score", "by"])
def test_a_bad_dictionary_index_is_refused(tmp_path, index, role):
    bad = pa.DictionaryArray.from_arrays(pa.array([0, 1, index], pa.int32()), pa.array([0, 1]), safe=False)
    table = TABLE.append_column("bad", bad)
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    for data in (table, table.to_reader(), tmp_path / "a.arrow"):
        with pytest.raises(InputError, match="corrupt"):
            read(data, **{role: "bad"})


def test_a_bad_dictionary_index_in_parquet_is_refused(tmp_path):
    table = pa.table({"y": ["a", "b", "c"] + ["c"] * 5, "s": [0.5] * 8})
    path = write(tmp_path / "a.parquet", table, compression=None)
    indices = bytes([0b10_10_01_00, 0b10_10_10_10])
    assert path.read_bytes().count(indices) == 1
    path.write_bytes(path.read_bytes().replace(indices, b"\xff\xff"))
    with pytest.raises(InputError, match="corrupt"):
        read(path)


@pytest.mark.parametrize(("role", "kind"), [("by", pa.string()), ("proba", pa.list_(pa.float64()))])
def test_bad_offsets_are_refused(tmp_path, role, kind):
    offsets = np.int32([0, 2, 4, 6])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"aabbcc")][: kind.num_buffers]
    bad = pa.Array.from_buffers(kind, 3, buffers, children=[pa.array([0.5] * 6)] if role == "proba" else None)
    table = TABLE.append_column("bad", bad)
    offsets[1] = 2**30
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    for data in (table, table.to_reader(), tmp_path / "a.arrow"):
        with pytest.raises(InputError, match="corrupt"):
            read(data, **{"score": None if role == "proba" else "s", role: "bad"})


def test_text_that_is_not_utf8_is_refused(tmp_path):
    table = pa.table({"y": pa.array([b"a", b"\xff", b"a"]).view(pa.string()), "s": S})
    delta = write(tmp_path / "b.parquet", table, use_dictionary=False, column_encoding={"y": "DELTA_BYTE_ARRAY"})
    for data in (table, write(tmp_path / "a.parquet", table), delta):
        with pytest.raises(InputError, match="corrupt"):
            read(data)
