"""JSON arrays, numbers as JSON text, and folders of exported parts."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastroc import InputError
from fastroc.inputs.source import column_names
from tests.inputs.loading import load

ROWS = [{"y": 1, "s": 0.5}, {"y": 0, "s": -0.25}]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.json", json.dumps(ROWS), {}),
        ("a.jsonl", "\ufeff\n" + json.dumps(ROWS, indent=2), {}),
        ("a.json", json.dumps(ROWS).encode("utf-16"), {"encoding": "utf-16"}),
        ("a.json.gz", gzip.compress(json.dumps(ROWS).encode()), {}),
        ("00001_abcde.gz", gzip.compress(lines(ROWS).encode()), {}),
        ("000000_0", lines(ROWS), {}),
        ("a.json", lines({key: str(value) for key, value in row.items()} for row in ROWS), {}),
        ("a.json", json.dumps([{"y": "1", "s": 0.5}, {"y": 0, "s": "-0.25"}]), {}),
    ],
)
def test_forms(read, name, content, options):
    log = read(content, name, **options)
    assert (log.named(), log.scores) == ([1, 0], [[0.5, -0.25]])


def test_text_that_starts_with_a_bracket_is_no_json(read):
    assert read("[id],y,s\n7,1,0.5\n", "part-0").scores == [[0.5]]


@pytest.mark.parametrize("batch_rows", [1, 2**16])
def test_numbers_as_text(read, batch_rows):
    rows = [{"y": 1, "s": 0.5}] * 999 + [{"y": 0, "s": "NaN"}, {"y": 0, "s": "Infinity"}, {"y": 0, "s": "1.250"}]
    log = read(lines(rows), "a.json", missing="drop", batch_rows=batch_rows)
    assert (log.dropped, log.scores[0][-3:]) == (1, [0.5, float("inf"), 1.25])
    assert read(lines([{"y": 1, "s": str(2**60 + 1)}]), "a.json").scores == [[2**60 + 1]]
    for vector in (["0.25", "0.75"], "[0.25, 0.75]"):
        log = read(lines([{"y": 1, "p": vector}, {"y": 0}]), "a.json", score=None, proba="p", missing="drop")
        assert log.probas == [[[0.25, 0.75]]]


@pytest.mark.parametrize("write", [lines, json.dumps])
def test_text_in_a_row_that_fails_the_filter(read, write):
    rows = [{"y": 1, "s": "high"}, {"y": 1, "s": "0.5", "k": "a"}]
    assert read(write(rows), "a.json", filter="k=a").scores == [[0.5]]


def test_words_stay_as_typed(read):
    assert read(lines({"y": y, "s": 1} for y in ("a", "A", "NA")), "a.json").label == ["a", "A", "NA"]
    assert read(lines({"y": 1, "s": 1, "k": key} for key in ("KR", " KR")), "a.json", by="k").by == [["KR", " KR"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(ROWS)[:-3], "truncated"),
        ("[[1, 0.5]]", "row 1 .* not a JSON object"),
        ("[]", "no rows"),
        (json.dumps([*ROWS, {"y": 1}]), "missing .* row 3"),
        (json.dumps([{"y": 1, "score": 1}]), "no column 's'.*'score'"),
        (json.dumps([{"y": 1, "s": "1,250"}]), "not a number"),
    ],
)
def test_refusals(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, "a.json")


def test_the_limit_on_an_array(read, monkeypatch):
    monkeypatch.setattr("fastroc.inputs.files.json_files.MOST_ARRAY_BYTES", 2**20)
    text = json.dumps(ROWS * 40_000).encode()
    for name, content in {"a.json": text, "a.json.gz": gzip.compress(text)}.items():
        with pytest.raises(InputError, match="limit of 1 MiB"):
            read(content, name)


def test_a_key_that_a_whole_part_lacks(tmp_path):
    (tmp_path / "0.json").write_text(lines([{"y": 1}]))
    (tmp_path / "1.json").write_text(json.dumps(ROWS))
    (tmp_path / "2.json").write_text(lines([{"y": 1, "s": 3, "k": "a"}]))
    log = load(tmp_path, label="y", score="s", by="k", missing="drop")
    assert (log.dropped, log.by) == (1, [[None, None, "a"]])
    with pytest.raises(InputError, match="no column 'z'"):
        load(tmp_path, label="y", score="s", by="z", missing="drop")


@pytest.mark.parametrize("name", ["part.json", "part.csv", "part.parquet"])
def test_empty_parts_and_folder_markers(tmp_path, name):
    (tmp_path / "day=1").mkdir()
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "day=1" / name)
    else:
        (tmp_path / "day=1" / name).write_text(lines(ROWS) if name.endswith("json") else "y,s\n1,0.5\n0,-0.25\n")
    empty = {"day=0_$folder$": b"", "day=1/0.json": b"\n", "day=1/0.csv": b"", "day=1/0.gz": gzip.compress(b"")}
    for path, content in empty.items():
        (tmp_path / path).write_bytes(content)
    log = load(tmp_path, label="y", score="s", by="day")
    assert (log.named(), log.by, log.layout.from_text) == ([1, 0], [["1", "1"]], name.endswith("csv"))
    assert list(column_names(tmp_path)) == ["y", "s", "day"]
    (tmp_path / "day=1" / "cut.parquet").touch()
    with pytest.raises(InputError, match=r"cut\.parquet"):
        load(tmp_path, label="y", score="s")
