"""The accumulator past its limit, its merges, and parts that differ in type."""

import gc
import pickle
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from tests import naive


def table(rows):
    (y, a), rng = naive.log(rows), np.random.default_rng(1)
    b = (0.7 * a + 0.3 * rng.random(rows)).round(3)
    return pa.table({"y": y, "a": a, "b": b, "site": rng.integers(3, size=rows), "user": rng.integers(900, size=rows)})


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "job", [{"score": ["a", "b"], "by": "site"}, {"score": "a", "cluster": "user", "cutoff": "youden", "ci": None}]
)
def test_past_its_limit_it_reports_as_evaluate_does(job, scratch):
    log, total = table(200_000), fr.Accumulator(label="y", **job, memory_limit="1MB")
    for start, stop in [(0, 7), (7, 90_000), (90_000, 90_100), (90_100, 200_000)]:
        total.update(log[start:stop])
        if stop > 90_000:
            naive.assert_same_reports(total.report(), fr.evaluate(log[:stop], label="y", **job), 1e-7)
    assert list(scratch.glob("*/*"))
    del total
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_pickle_carries_the_rows_on_disk(scratch):
    log, total = table(200_000), fr.Accumulator(label="y", score="a", memory_limit="1MB")
    for start in range(0, 150_000, 30_000):
        total.update(log[start : start + 30_000])
    assert list(scratch.glob("*/*"))
    pickled = pickle.dumps(total)
    del total
    gc.collect()
    assert not list(scratch.iterdir())
    restored = pickle.loads(pickled)
    restored.update(log[150_000:])
    naive.assert_same_reports(restored.report(), fr.evaluate(log, label="y", score="a"))


def test_a_refused_batch_is_taken_back_from_the_disk():
    log, total = table(300_000), fr.Accumulator(label="y", score="a", memory_limit="1MB")
    total.update(log[:50_000])
    with pytest.raises(fr.InputError):
        total.update({"y": log["y"], "a": np.r_[log["a"].to_numpy()[:-1], np.nan]})
    total.update(log[50_000:60_000])
    naive.assert_same_reports(total.report(), fr.evaluate(log[:60_000], label="y", score="a"))


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"cutoff": 1}, {"cutoff": 1.0}),
        ({"cutoff": 0.25}, {"cutoff": "0.25"}),
        ({"cutoff": "recall>=75%", "ci": None}, {"cutoff": "sensitivity >= 0.75", "ci": None}),
        ({"cutoff": {"a": 0.3, "b": 0.4}}, {"cutoff": {"b": 0.4, "a": 0.3}}),
        ({"score": ["a", "b"]}, {"score": ("a", "b")}),
        ({"score": "a"}, {"score": ["a"]}),
        ({"by": "site"}, {"by": ("site",)}),
        ({"metrics": "auc,recall"}, {"metrics": ["AUC", "sensitivity"]}),
        ({"weight": {0: 2, 1: 3}}, {"weight": {1: 3.0, 0: 2.0}}),
        ({"classes": [0, 1], "positive": 1}, {"classes": np.arange(2), "positive": np.int8(1)}),
        ({}, {"level": 0.95, "threads": 1, "memory_limit": "1GB", "progress": False}),
    ],
    ids=str,
)
def test_options_that_mean_the_same_merge(mine, theirs):
    log, job = table(400), {"label": "y", "score": ["a", "b"]}
    left, right = fr.Accumulator(**job | mine), fr.Accumulator(**job | theirs)
    left.update(log[:150])
    right.update(log[150:])
    left.merge(right)
    naive.assert_same_reports(left.report(), fr.evaluate(log, **job | mine))
    assert right.report().rows == 250


@pytest.mark.parametrize(
    ("name", "mine", "theirs"),
    [
        ("score", ["a", "b"], ["b", "a"]),
        ("score", {"old": "a", "new": "b"}, {"new": "b", "old": "a"}),  # the first model is the baseline
        ("cutoff", {"a": 0.3, "b": 0.4}, {"a": 0.4, "b": 0.3}),
        ("cutoff", "recall>=0.75", "precision>=0.75"),
        ("cutoff", "f1", "f2"),
        ("weight", {0: 2}, {1: 2}),
        ("metrics", "auc", "auc,f1"),
        ("positive", 0, 1),
        ("direction", "higher", "lower"),
        ("cluster", "user", "site"),
        ("missing", "error", "drop"),
        ("seed", 0, 1),
    ],
    ids=str,
)
def test_options_that_differ_do_not_merge(name, mine, theirs):
    left, right = (fr.Accumulator(**{"label": "y", "score": ["a", "b"], name: value}) for value in (mine, theirs))
    with pytest.raises(fr.InputError, match=f"differ in {name}"):
        left.merge(right)


def test_the_scores_of_a_class_of_weight_zero_do_not_count_as_outside_0_to_1():
    y, s = naive.log(300)
    log, job = pa.table({"y": np.r_[y, 2, 2], "s": np.r_[s, -5, 7]}), {"label": "y", "score": "s", "weight": {2: 0}}
    total = fr.Accumulator(**job)
    total.update(log[:301])
    total.update(log[301:])
    for report in (fr.evaluate(log, **job), total.report()):
        assert report.rows == 300
        assert report["brier"].value == pytest.approx(np.mean((s - y) ** 2))


@pytest.mark.parametrize("metrics", ["tp,fp", "tp,fp,auc"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cutoff", [0.1, 0.7])  # as float32, the first is rounded up and the second down
def test_float32_and_float64_parts_meet_a_cutoff_alike_in_files_and_in_pieces(cutoff, order, metrics, tmp_path):
    parts = [pa.table({"y": [1, 1, 0, 0], "s": np.array([cutoff, 0.9, cutoff, 0], dtype)}) for dtype in ("f4", "f8")]
    job = {"label": "y", "score": "s", "cutoff": cutoff, "metrics": metrics}
    total = fr.Accumulator(**job)
    for index, part in enumerate(parts[::order]):
        pq.write_table(part, tmp_path / f"{index}.parquet")
        total.update(part)
    alone = np.sum([[fr.evaluate(part, **job)[name].value for name in ("tp", "fp")] for part in parts], axis=0)
    for report in (fr.evaluate(tmp_path, **job), total.report()):
        assert [report["tp"].value, report["fp"].value] == alone.tolist()
