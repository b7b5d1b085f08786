"""The same report in memory, past the limit, on Dask and in pieces."""

import errno
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastroc as fr
from fastroc.engine import spill
from tests import naive

JOBS = {
    "standard": {"score": "a"},
    "blocks": {"score": "a", "ci": "bootstrap", "resamples": 100, "metrics": "auc,average_precision,pauc@0.1,ece,f1"},
    "skewed": {"score": ["lumpy", "sorted", "few"], "weight": {0: 3}},
    "rule": {"score": "lumpy", "cutoff": "youden", "count": "count", "ci": None, "metrics": "ks,tp,cutoff"},
    "slices": {"score": ["lumpy", "b"], "weight": "w", "by": ["site", "day"]},
    "clusters": {"score": ["a", "b"], "cluster": "user", "by": "site", "metrics": "auc,gauc,kappa,brier"},
    "rows": {"score": ["a", "lumpy"], "weight": "w", "ci": "bootstrap", "resamples": 20, "metrics": "auc,f1"},
    "users": {"score": "a", "cluster": "user", "ci": "bootstrap", "resamples": 20, "metrics": "auc,gauc"},
    "logged folds": {"score": "a", "folds": "day", "by": "site"},
    "random folds": {"score": "b", "folds": 4},
    "classes": {"label": "grade", "proba": "p", "metrics": "auc,auc_ovo,auc_micro,average_precision,f1,log_loss"},
    "points": {
        "score": ["a", "lumpy"],
        "by": "site",
        "metrics": "f1@top=1%,recall@precision=0.5,calibration_slope,ece",
    },
    "samples": {"score": "a", "compare": "day", "by": "site", "cluster": "user", "metrics": "auc,f1,psi"},
    "labels": {"label": {"x": "y", "z": "flag"}, "proba": {"x": "a", "z": "b"}, "by": "site", "also": ["auc_micro"]},
    "no ranking": {"label": "grade", "pred": {"one": "y", "two": "guess"}, "cluster": "user", "by": "site"},
}


def part(index, rows=70_000):
    rng, (y, a) = np.random.default_rng(index), naive.log(rows, seed=index + 50, rate=0.2 * (index % 3))
    grade, p = naive.class_log(rows, 3, seed=index)
    columns = {
        "y": y,
        "a": a,
        "b": (0.8 * a + 0.2 * rng.random(rows)).astype(np.float32),
        "lumpy": np.where(a < 0.6, 0, a),
        "sorted": index + np.sort(a),
        "few": a.round(2),
        "w": rng.exponential(10.0**index, rows),
        "count": rng.integers(3, size=rows),
        "site": rng.choice(["x", "y", f"only {index}"], rows),
        "day": rng.integers(index, index + 3, rows),
        "user": np.char.add("u", rng.integers(3_000 * index, 3_000 * index + 6_000, rows).astype(str)),
        "flag": grade == 1,
        "grade": grade,
        "guess": p.argmax(axis=1),
        "p": pa.FixedSizeListArray.from_arrays(p.ravel(), 3),
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("log")
    for index in range(5):
        pq.write_table(part(index), path / f"{index}.parquet", row_group_size=35_000)
    return path


@pytest.fixture(scope="module")
def expected(folder):
    table = pa.concat_tables(pq.read_table(path) for path in sorted(folder.iterdir()))
    return {name: fr.evaluate(table, **{"label": "y", **job}) for name, job in JOBS.items()}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_past_the_limit(job, folder, expected, scratch):
    naive.assert_same_reports(
        fr.evaluate(folder, **{"label": "y", **JOBS[job]}, memory_limit="2MB"), expected[job], 1e-7
    )
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("job", JOBS)
def test_on_dask(job, folder, expected, client):
    naive.assert_same_reports(fr.evaluate(folder, **{"label": "y", **JOBS[job]}, client=client), expected[job], 1e-7)


@pytest.mark.parametrize("job", JOBS)
def test_in_pieces(job, folder, expected):
    left, right = (fr.Accumulator(**{"label": "y", **JOBS[job]}) for _ in range(2))
    for index in range(5):
        (left if index < 2 else right).update(pq.read_table(folder / f"{index}.parquet"))
    left.merge(pickle.loads(pickle.dumps(right)))
    naive.assert_same_reports(left.report(), expected[job], 1e-7)


def test_a_reader_is_read_once(folder, expected):
    reader = pa.concat_tables(pq.read_table(path) for path in sorted(folder.iterdir())).to_reader(9_000)
    naive.assert_same_reports(
        fr.evaluate(reader, label="y", memory_limit="2MB", **JOBS["clusters"]), expected["clusters"], 1e-7
    )


def test_the_order_of_the_files_does_not_matter(folder, expected):
    report = fr.evaluate(sorted(folder.iterdir(), reverse=True), label="y", **JOBS["slices"])
    naive.assert_same_reports(report, expected["slices"], 1e-7)


def test_a_lost_worker_costs_time_and_not_the_answer(folder, expected, client):
    pid, first = (
        next(iter(client.run(os.getpid).values())),
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks),
    )

    def kill_midway():
        deadline = time.monotonic() + 60
        while (
            client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) < first + 60
            and time.monotonic() < deadline
        ):
            time.sleep(0.005)
        os.kill(pid, signal.SIGKILL)
        killed.append(time.monotonic())

    killed, killer = [], threading.Thread(target=kill_midway)
    killer.start()
    report = fr.evaluate(folder, label="y", client=client, **JOBS["slices"])
    ended = time.monotonic()
    killer.join()
    assert killed[0] < ended
    naive.assert_same_reports(report, expected["slices"], 1e-7)


def test_without_dask_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(fr.InputError, match=r"pip install .*\[dask\]"):
        fr.evaluate(label=[0, 1], score=[0, 1], client=object())


def test_a_full_disk_says_so_and_leaves_nothing(folder, scratch, monkeypatch):
    def full_after_one(path, mode):
        if mode == "xb" and not path.endswith("0"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open(path, mode)

    monkeypatch.setattr(spill, "open", full_after_one, raising=False)
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        fr.evaluate(folder, label="y", score="a", memory_limit="2MB")
    assert not list(scratch.iterdir())


def test_ctrl_c_ends_a_long_job_and_leaves_nothing(folder, tmp_path):
    options = {"label": "y", "score": "a", "weight": "w", "ci": "bootstrap", "memory_limit": "2MB"}
    fr.evaluate(folder, **options, resamples=2)  # compiles
    program = f"import fastroc as fr; fr.evaluate({str(folder)!r}, **{options}, resamples=10**6)"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], env=environment, stderr=subprocess.PIPE) as child:
        while not any(files for _, _, files in os.walk(tmp_path)) and child.poll() is None:
            time.sleep(0.01)
        assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.iterdir())
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
    assert not list(tmp_path.iterdir())


def test_an_accumulator_without_a_ranking_keeps_only_counts():
    total, (y, s) = fr.Accumulator(label="y", score="s", metrics="f1,log_loss"), naive.log(100_000)
    for _ in range(5):
        total.update({"y": y, "s": s})
    assert len(pickle.dumps(total)) < 20_000 and total.report().rows == 500_000


@pytest.mark.parametrize(
    "bad", [{"y": [0, 2]}, {"s": [0.5, np.nan]}, {"site": [1, 2]}, {"y": ["no", "yes"]}, {"s": [0.5]}], ids=str
)
def test_a_refused_batch_leaves_an_accumulator_as_it_was(bad):
    good = {"y": np.array([0, 1]), "s": np.array([0.2, 0.7]), "site": ["a", "b"]}
    total = fr.Accumulator(label="y", score="s", by="site")
    total.update(good)
    with pytest.raises(fr.InputError):
        total.update({**good, **bad})
    good["s"][:] = 0
    assert (total.report().rows, total.report()["auc"].value) == (2, 1)


def test_accumulators_merge_only_with_their_like():
    with pytest.raises(fr.InputError, match="cutoff"):
        fr.Accumulator(label="y", score="s").merge(fr.Accumulator(label="y", score="s", cutoff=0.3))


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (np.array([2**60, 2**60 + 1]), np.array([0.5, 0.25]), "do not all fit"),
        (np.array([-1, 1]), np.uint64([2**63, 1]), "do not all fit"),
        (pd.Categorical(["A", "B"], ["A", "B"], True), pd.Categorical(["A", "B"], ["B", "A"], True), "same ordered"),
    ],
)
def test_scores_that_cannot_be_ranked_together_are_refused(first, second, cause):
    total = fr.Accumulator(label="y", score="s")
    total.update({"y": [0, 1], "s": first})
    with pytest.raises(fr.InputError, match=cause):
        total.update({"y": [0, 1], "s": second})


def test_scores_of_several_types_are_widened():
    total = fr.Accumulator(label="y", score="s")
    for y, s in [(0, np.float32(0.5)), (1, 0.5 + 2**-30), (0, 0), (1, 1)]:
        total.update({"y": [y], "s": np.array([s])})
    assert total.report()["auc"].value == 1
