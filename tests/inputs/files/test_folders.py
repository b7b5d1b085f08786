import os
import types

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import fastroc as fr


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pq.write_table(pa.table({"y": [0, 1], "s": [0.25, 0.75]}), file)
    return path


def mark(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")


def rows(data, **options):
    return fr.evaluate(data, label="y", score="s", metrics=["auc"], ci=None, **options).rows


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Makes mock://NAME a file system that is not the local one, and holds the files of `tmp_path`."""
    filesystem = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    opener = types.SimpleNamespace(from_uri=lambda uri: (filesystem, uri.removeprefix("mock://")))
    monkeypatch.setattr(fs, "FileSystem", opener)


MARKERS = {
    "_delta_log/0.json": "Delta",
    "metadata/00001-a.metadata.json": "Iceberg",
    "metadata/v2.gz.metadata.json": "Iceberg",
    ".hoodie/hoodie.properties": "Hudi",
    "_spark_metadata/0": "Spark stream",
    "_committed_1234": "Databricks",
    "_started_1234": "Databricks",
    "delta_0000002_0000002_0000/000000_0": "Hive",
    "base_0000005_v0000012/000000_0": "Hive",
}


@pytest.mark.parametrize("marker", MARKERS)
def test_a_table_format_is_refused_however_it_is_reached(tmp_path, marker):
    files = [write(tmp_path / "table/data/k=1" / name) for name in ("a.parquet", "b.parquet")]
    mark(tmp_path / "table" / marker)
    (tmp_path / "link").symlink_to("table/data/k=1")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(files[0])
    ways = [tmp_path / way for way in ("table", "table/data/k=1", "table/**/a.parquet", "link", "links")]
    for data in (*ways, files, (tmp_path / "table/data").as_uri(), (tmp_path / "link").as_uri()):
        with pytest.raises(fr.InputError, match=f"{MARKERS[marker]}.*Arrow"):
            rows(data)
    assert rows(files[0]) == 2


def test_a_store_is_checked_as_a_folder_is(tmp_path, store):
    write(tmp_path / "bucket/table/data/k=1/a.parquet")
    assert rows(["mock://bucket/table", "mock://bucket/table/data/*/a.parquet"]) == 2
    mark(tmp_path / "bucket/table/metadata/v1.metadata.json")
    with pytest.raises(fr.InputError, match="Iceberg"):
        rows("mock://bucket/table/data/k=1")


def test_innocent_folders_are_read(tmp_path):
    for folder in ("base_20260101", "delta_20260101_20260102", "delta_1_2", "metadata"):
        write(tmp_path / "logs" / folder / "a.parquet")
    for name in ("metadata/model.metadata.json", "logs/_SUCCESS", "logs/_metadata", "other/_delta_log/0.json"):
        mark(tmp_path / name)
    assert rows(tmp_path / "logs") == 8


def test_a_file_counts_once_and_a_hard_link_is_another(tmp_path):
    path = write(tmp_path / "day=1/a.parquet")
    (tmp_path / "current").symlink_to("day=1")
    for data in (tmp_path, [path, path], [tmp_path / "current", path.as_uri(), tmp_path / "*/*.parquet"]):
        assert rows(data, by="day") == 2
    os.link(path, path.with_name("b.parquet"))
    assert rows(tmp_path) == 4
