import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastroc import InputError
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
    ("group", "batch_rows", "pieces"), [(1000, 2**16, 2), (100_000, 2**16, 2), (150_000, 40_000, 1)]
)
def test_row_groups(tmp_path, group, batch_rows, pieces):
    rng = np.random.default_rng(0)
    y, s = rng.choice(["no", "yes"], 150_000), rng.random(150_000)
    log = read(write(tmp_path / "a.parquet", pa.table({"y": y, "s": s}), row_group_size=group), batch_rows=batch_rows)
    assert log.label == y.tolist() and log.scores == [s.tolist()]
    assert len(log.source.pieces) == pieces and sum(piece.rows for piece in log.source.pieces) == len(y)
    assert max(len(batch.label.codes) for batch in log.batches) <= 2 * batch_rows
    s[140_000] = np.nan
    with pytest.raises(InputError, match=r"'s' has a missing.*index 140000\) of .*a\.parquet"):
        read(write(tmp_path / "a.parquet", pa.table({"y": y, "s": s}), row_group_size=group), batch_rows=batch_rows)


def test_a_piece_travels(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "a.parquet").parent)
    (piece,) = read("a.parquet").source.pieces
    monkeypatch.chdir(tmp_path.parent)
    packed = pickle.dumps(piece)
    (loader,) = pickle.loads(packed).loaders(100)
    assert len(packed) < 2000 and piece.portable and loader.repeatable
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
    assert {batch.scores[0].dtype for batch in log.batches} == {np.dtype(widest)}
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
