"""Dotted paths and positions reach the same values in every kind of source."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from fastroc import InputError
from fastroc.inputs.files.parquet_reader import ParquetReader
from fastroc.inputs.source import column_names
from tests.inputs.loading import load

ROWS = [
    {"y": 1, "judge": {"why": "...", "p": 0.5, "a.b": 1}, "rounds": [{"pick": "a"}, {"pick": "b"}], "v": [0.25, 0.75]},
    {"y": 0, "judge": {"why": "...", "p": 0.25, "a.b": 2}, "rounds": [{"pick": "c"}], "v": [1.0, 0.0]},
    {"y": 0, "judge": None, "rounds": None, "v": None},
    {"y": 1, "judge": {"why": None, "p": 0.75, "a.b": 3}, "rounds": [], "v": [0.5, 0.5]},
] * 60
TABLE = pa.Table.from_pylist(ROWS)


def saved(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=100)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    else:
        rows = table.to_pylist()
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))
    return path


IN_MEMORY = {
    "records": lambda table: table.to_pylist(),
    "dict": lambda table: table.to_pydict(),
    "arrow": lambda table: pa.concat_tables([table[:7], table[7:]]),
    "reader": lambda table: table.to_reader(7),
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": duckdb.from_arrow,
    "dataset": ds.dataset,
    "scanner": lambda table: ds.dataset(table).scanner(),
}


@pytest.fixture(params=[*IN_MEMORY, "a.parquet", "a.arrow", "a.json", "a.jsonl"])
def source(request, tmp_path):
    return IN_MEMORY.get(request.param, lambda table: saved(table, tmp_path / request.param))


@pytest.mark.parametrize("batch_rows", [8, 2**16])
def test_nested_fields(source, batch_rows):
    options = {"score": ["judge.p", "judge.a.b", "v.1"], "by": ["rounds.0.pick", "rounds.1.pick", "judge.why"]}
    log = load(source(TABLE), label="y", missing="drop", batch_rows=batch_rows, **options)
    assert (log.dropped, log.scores) == (60, [[0.5, 0.25, 0.75] * 60, [1, 2, 3] * 60, [0.75, 0, 0.5] * 60])
    assert log.by == [["a", "c", None] * 60, ["b", None, None] * 60, ["...", "...", None] * 60]


def test_a_filter_and_bins_on_nested_fields(source):
    log = load(source(TABLE), label="y", score="judge.p", by="v.1:0.6", filter="judge.a.b!=2")
    assert log.scores == [[0.5, 0.75] * 60] and len(set(log.by[0])) == 2


def test_a_nested_list_of_probabilities(source):
    table = pa.Table.from_pylist([{"out": {"y": 1, "p": [0.25, 0.75]}}])
    assert load(source(table), label="out.y", proba="out.p").probas == [[[0.25, 0.75]]]


def test_a_column_of_that_very_name_wins(source):
    table = TABLE[:2].append_column("judge.p", [[7, 8]])
    assert load(source(table), label="y", score=["judge.p", "judge.a.b"]).scores == [[7, 8], [1, 2]]


@pytest.mark.parametrize("name", ["judge.q", "y.0", "rounds.first.pick", "judge.", "z", "1"])
def test_a_path_that_leads_nowhere(source, name):
    with pytest.raises(InputError, match=f"no column '{name}'"):
        load(source(TABLE), label="y", score=name, missing="drop")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.json", "a.jsonl"])
def test_nested_fields_are_listed(tmp_path, name):
    assert column_names(saved(TABLE, tmp_path / name))["judge.p"] == "number"


def test_a_field_that_first_occurs_late(tmp_path):
    rows = [{"y": 0, "judge": {}}] * 500 + [{"y": 1, "judge": {"p": 0.5}}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert load(path, label="y", score="judge.p", missing="drop").scores == [[0.5]]


def test_parquet_reads_only_the_fields_in_use(tmp_path, monkeypatch):
    asked, read = [], ParquetReader.read
    monkeypatch.setattr(ParquetReader, "read", lambda *arguments: asked.append(arguments[2]) or read(*arguments))
    load(saved(TABLE[:2], tmp_path / "a.parquet"), label="y", score="judge.p")
    assert asked == [["y", "judge.p"]]


def test_maps_matrices_and_spark_vectors():
    scores = pa.array([[("ham", 0.75), ("spam", 0.25)], [("ham", 1.0)]], pa.map_(pa.string(), pa.float64()))
    assert load(pa.table({"y": [1, 0], "m": scores}), label="y", score="m.spam", missing="drop").scores == [[0.25]]
    assert load({"y": [1, 0], "p": np.eye(2)}, label="y", score="p.1").scores == [[0, 1]]
    sparse = pa.table({"y": [1], "v": [{"type": 0, "size": 2, "indices": [1], "values": [1.0]}]})
    with pytest.raises(InputError, match="no column"):
        load(sparse, label="y", score="v.values.0")


@pytest.mark.parametrize("kind", ["arrow", "reader", "pandas", "a.parquet", "a.arrow"])
def test_positions_reach_empty_and_repeated_names(tmp_path, kind):
    def source():
        names = ["x", "s", "", "s"]
        if kind == "pandas":
            return pd.DataFrame([[9, 0.5, 1, 0.25]], columns=names)
        table = pa.table([[9], [0.5], [1], [0.25]], names=names)
        return IN_MEMORY[kind](table) if kind in IN_MEMORY else saved(table, tmp_path / kind)

    log = load(source(), label="3", score=["4", "2"])
    assert (log.label, log.scores) == ([1], [[0.25], [0.5]])
    assert list(column_names(source())) == ["x", "2", "3", "4"]
    with pytest.raises(InputError, match="position: 2 or 4"):
        load(source(), label="3", score="s")


def test_a_dataset_of_files_with_a_filter(tmp_path):
    ds.write_dataset(TABLE, tmp_path, format="parquet", partitioning=["y"], partitioning_flavor="hive")
    dataset = ds.dataset(tmp_path, partitioning="hive")
    for data in (dataset.filter(ds.field("y") == 1), dataset.scanner(filter=ds.field("y") == 1)):
        assert load(data, label="y", score="judge.p").scores == [[0.5, 0.75] * 60]
